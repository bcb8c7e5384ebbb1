import createClient from "openapi-fetch";
import { recall, remember } from "../storage";
import { store } from "../store";
import { withExactNumbers } from "./json";
import type { Paths } from "./types";

/**
 * Shows the server that a request comes from this page. The session itself is in a cookie that scripts cannot read,
 * and the proof is of no use without it. Null while nobody is signed in.
 */
export const proof = store(recall("proof"));
export const PROOF_HEADER = "Pitot-Proof";

export function setProof(value: string | null) {
  remember("proof", value);
  proof.set(value);
}

// Signing in or out in one tab does so in all.
addEventListener("storage", () => proof.set(recall("proof")));

export class ApiError extends Error {
  /** 0 when nothing answered. */
  readonly status: number;

  constructor(status: number, detail: string) {
    super(detail);
    this.status = status;
  }
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

// Without a limit, a connection that died in silence would stop the updates for good.
const TIMEOUT_MS = 30_000;

async function send(request: Request) {
  const sent = request.headers.has(PROOF_HEADER) ? null : (proof.get() ?? "none");
  if (sent) request.headers.set(PROOF_HEADER, sent);
  const response = await fetch(request, { signal: AbortSignal.timeout(TIMEOUT_MS), cache: "no-store" }).catch(() => {
    throw new ApiError(0, "The server cannot be reached.");
  });
  if (response.ok) return withExactNumbers(response);
  if (response.status === 401 && sent && sent === proof.get()) setProof(null);
  const problem = await response.json().catch(() => null);
  throw new ApiError(response.status, problem?.detail ?? `The server answered ${response.status}.`);
}

export const client = createClient<Paths>({ baseUrl: new URL("api/v1", location.href).href, fetch: send });

/** The body of an answer. Errors have been thrown by then. */
export const body = async <T>(answer: Promise<{ data?: T }>) => (await answer).data as T;
