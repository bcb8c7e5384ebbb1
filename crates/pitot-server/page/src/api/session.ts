import { useEffect, useState } from "preact/hooks";
import { recall, remember } from "../storage";
import { store } from "../store";
import { ApiError, body, client, PROOF_HEADER, proof, setProof } from "./client";
import type { Schemas, Scope, Session } from "./types";

const RETRY_MS = 1000;

export const session = store<Session | null>(null);

/** `operate`, and `manage` for deleting history, can be held in single projects. The others need all projects. */
export type Need = Scope | "manage";

const includes = (held: Scope, needed: Scope) =>
  held === needed || held === "admin" || (held === "operate" && needed === "read");

const projectsOfDags = new Map<string, Promise<string | undefined>>();

function projectOf(dag: string) {
  const ask = () =>
    body(client.GET("/dags/{dag}", { params: { path: { dag } } })).then(
      ({ project }) => project,
      () => void projectsOfDags.delete(dag),
    );
  const known = projectsOfDags.get(dag) ?? ask();
  projectsOfDags.set(dag, known);
  return known;
}

function useProjectOf(dag?: string) {
  const [found, setFound] = useState<{ dag: string; project?: string }>();
  useEffect(() => {
    if (dag) void projectOf(dag).then((project) => setFound({ dag, project }));
  }, [dag]);
  return found?.dag === dag ? found?.project : undefined;
}

/** Whether the user may do something to this DAG or, without one, in any project. */
export function useCan(need: Need, dag?: string) {
  const who = session.use();
  const scope = need === "manage" ? "admin" : need;
  const isHeldEverywhere = who?.scopes.some((held) => includes(held, scope)) ?? false;
  const roles = Object.entries((need === "operate" || need === "manage" ? who?.projects : null) ?? {});
  const projects = roles.filter(([, held]) => includes(held, scope)).map(([project]) => project);
  // The DAG's project matters only to someone who sees more than they may change.
  const seesMore = Boolean(who?.scopes.length) || projects.length < roles.length;
  const doubtful = !isHeldEverywhere && projects.length > 0 && seesMore ? dag : undefined;
  const project = useProjectOf(doubtful);
  return isHeldEverywhere || (doubtful ? projects.includes(project ?? "") : projects.length > 0);
}

/** The empty header keeps a refusal from ending a session that is already held. */
export async function signIn(credential: Omit<Schemas["SignIn"], "cookie_only">) {
  const request = { body: { ...credential, cookie_only: true }, headers: { [PROOF_HEADER]: "" } };
  setProof((await body(client.POST("/session", request))).proof);
}

/** `stuck` means that the page has left a session, which the server has yet to end. */
export const signingOut = store<"begun" | "stuck" | null>(null);

/** Tries until the server has ended the session. After a reload, `resumeSignOut` goes on with that. */
async function endSession(itsProof: string) {
  remember("ending", itsProof);
  signingOut.set("begun");
  const hasEnded = () =>
    client.DELETE("/session", { headers: { [PROOF_HEADER]: itsProof } }).then(
      () => true,
      (error) => error instanceof ApiError && error.status === 401,
    );
  while (!(await hasEnded())) {
    signingOut.set("stuck");
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
  remember("ending", null);
  signingOut.set(null);
}

export function signOut() {
  const held = proof.get();
  if (held) void endSession(held);
  setProof(null);
}

export function resumeSignOut() {
  const ending = recall("ending");
  if (ending) void endSession(ending);
}
