import { body, client } from "../api/client";
import type { Dag } from "../api/types";
import { count } from "../format";
import { Action, at } from "./form";
import { CommandDialog } from "./preview";

type Pausable = Pick<Dag, "dag" | "paused" | "home">;

/** A DAG that Airflow runs is paused and unpaused there, so it has no such button. */
export function PauseButton({ dag: { dag, paused, home }, kind }: { dag: Pausable; kind?: "small" }) {
  if (home === "airflow" || home === "adopting") return null;
  async function act() {
    const route = paused ? "/dags/{dag}/unpause" : "/dags/{dag}/pause";
    const { owed_runs } = await body(client.POST(route, { params: { path: { dag } } }));
    return `${paused ? "Unpaused" : "Paused"} ${dag}${owed_runs ? `, which is owed ${count(owed_runs, "run")}` : ""}`;
  }
  return (
    <Action dag={dag} kind={kind} act={act}>
      {paused ? "Unpause" : "Pause"}
    </Action>
  );
}

export const CancelDagDialog = ({ dag }: { dag: string }) => (
  <CommandDialog
    title={`Cancel all of ${dag}`}
    about="Fails every unfinished run, and drops pending events and owed runs. New ones still come unless it is paused."
    verb="Cancel all"
    done="Cancelled"
    request={(dry_run, terms) => body(client.POST("/dags/{dag}/cancel", { ...at({ dag }, terms), body: { dry_run } }))}
  />
);
