import type { DagDetail, Lineage, Reason, RunState } from "../api/types";
import type { StateName } from "../ui/state";

export type Verdict = [state: StateName, text: string];

const list = (names: string[]) =>
  names.length > 3 ? `${names.slice(0, 3).join(", ")} and ${names.length - 3} more` : names.join(", ");

export const isFailure = (reason: Reason) => Boolean(reason.task) && reason.text.startsWith("failed");

const tasksOf = (reasons: Reason[]) => list([...new Set(reasons.flatMap(({ task }) => task ?? []))]);

export function runVerdict(state: RunState, reasons: Reason[]): Verdict {
  const failed = tasksOf(reasons.filter(isFailure));
  const saying = (start: string) => tasksOf(reasons.filter(({ text }) => text.startsWith(start)));
  if (state === "success") return ["success", "Succeeded"];
  if (reasons.some(({ text }) => text === "ended as failed: cancelled")) return ["failed", "Cancelled"];
  if (state === "failed") return ["failed", failed ? `Failed in ${failed}` : "Failed"];
  if (state === "queued") return ["queued", "Queued, and has not started"];
  if (failed) return ["failed", `Still running, but ${failed} failed`];
  if (saying("running")) return ["running", `Working on ${saying("running")}`];
  if (saying("tries again")) return ["up_for_retry", `Waiting to retry ${saying("tries again")}`];
  if (saying("scheduled")) return ["scheduled", `Waiting to start ${saying("scheduled")}`];
  const waiting = tasksOf(reasons.filter(({ wait, text }) => wait || text.startsWith("checks again")));
  return waiting ? ["deferred", `Waiting in ${waiting}`] : ["running", "Running"];
}

/** The one line to read first. The reasons below it are the server's, and have the whole of it. */
export function dagVerdict(dag: DagDetail, reasons: Reason[], lineage?: Lineage): Verdict {
  if (dag.missing_since) return ["missing", "No file defines this DAG, so it starts no runs"];
  if (dag.paused) return ["paused", "Paused, so it starts no runs or tasks"];
  const ofRuns = reasons.filter(({ run_id }) => run_id);
  const saysOfRun = (start: string) => ofRuns.find(({ task, text }) => !task && text.startsWith(start))?.run_id;
  const running = saysOfRun("running");
  if (running)
    return runVerdict(
      "running",
      ofRuns.filter(({ run_id }) => run_id === running),
    );
  if (saysOfRun("ended as failed") && !saysOfRun("queued")) {
    const [, ending] = runVerdict("failed", ofRuns);
    return [
      "failed",
      ending.replace(/^Failed/, "The latest run failed").replace(/^Cancelled/, "The latest run was cancelled"),
    ];
  }
  const upstream = lineage?.suspects ?? [];
  const culprit =
    upstream.findLast(({ trouble }) => ["failed", "broken", "paused", "missing"].includes(trouble)) ?? upstream[0];
  if (culprit) return [culprit.trouble, `Upstream, ${culprit.text}`];
  if (saysOfRun("queued")) return ["queued", "A run is queued, and has not started"];
  const inputs = lineage?.edges.filter((edge) => edge.dag === dag.dag && edge.kind === "triggers") ?? [];
  const lacking = inputs.filter(({ pending }) => pending === 0).map(({ dataset }) => dataset);
  if (inputs.length > lacking.length) return ["pending", `Waiting for ${list(lacking) || "the rest of its inputs"}`];
  if (dag.triggered_by) return ["none", "Idle until its next event"];
  return dag.next_run_at ? ["scheduled", "Idle until its next scheduled run"] : ["none", "Idle until it is triggered"];
}
