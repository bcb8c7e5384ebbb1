import type { Dag, Dataset, RunBrief, TaskState } from "../api/types";
import { count, labelledDate, number, words } from "../format";
import { to } from "../router";
import { Icon, type IconName } from "./icon";

export type Tone = "good" | "bad" | "warn" | "busy" | "wait" | "calm";

// Each has a shape as well as a colour. The most urgent come first.
const LOOKS = {
  failed: ["bad", "cross"],
  up_for_retry: ["warn", "retry"],
  running: ["busy", "run"],
  deferred: ["wait", "wait"],
  up_for_reschedule: ["wait", "retry"],
  queued: ["calm", "dots"],
  scheduled: ["calm", "clock"],
  upstream_failed: ["warn", "blocked"],
  none: ["calm", "ring"],
  success: ["good", "check"],
  skipped: ["calm", "skip"],
  removed: ["calm", "minus"],
  paused: ["warn", "pause"],
  missing: ["bad", "alert"],
  in_Airflow: ["calm", "ring"],
  adopting: ["wait", "wait"],
  releasing: ["wait", "wait"],
  late: ["warn", "clock"],
  fresh: ["good", "check"],
  broken: ["bad", "alert"],
  watching: ["good", "watcher"],
  starting: ["calm", "dots"],
  pending: ["wait", "wait"],
  dropped: ["calm", "blocked"],
  error: ["bad", "alert"],
  warning: ["warn", "alert"],
} satisfies Record<TaskState, [Tone, IconName]> & Record<string, [Tone, IconName]>;

export type StateName = keyof typeof LOOKS;

const ORDER = Object.keys(LOOKS) as StateName[];
export const urgency = (state: StateName) => ORDER.indexOf(state);
export const toneOf = (state: StateName) => LOOKS[state][0];
export const nameOf = (state: StateName) => (state === "none" ? "not started" : words(state));

export const State = ({ state, text }: { state: StateName; text?: string }) => (
  <span class={`state ${toneOf(state)}`}>
    <Icon name={LOOKS[state][1]} />
    {text ?? nameOf(state)}
  </span>
);

/** A state where there is no room for its name. */
export const Mark = ({ state, label = nameOf(state) }: { state: StateName; label?: string }) => (
  <span class={`mark ${toneOf(state)}`} role="img" aria-label={label} title={label}>
    <Icon name={LOOKS[state][1]} />
  </span>
);

type RunOutcome = Pick<RunBrief, "state" | "failed_tasks" | "cancelled">;

/** How a run is shown. A cancelled run, and a success in which a task has failed, each have a look of their own. */
export function lookOf({ state, failed_tasks, cancelled }: RunOutcome): { state: StateName; text: string } {
  if (cancelled) return { state: "dropped", text: "cancelled" };
  if (failed_tasks) return { state: "warning", text: `success, but ${count(failed_tasks, "task")} failed` };
  return { state, text: state };
}

export const StateOfRun = ({ run }: { run: RunOutcome }) => <State {...lookOf(run)} />;

export function tally<S extends StateName>(states: S[]) {
  const counts: Partial<Record<S, number>> = {};
  for (const state of states) counts[state] = (counts[state] ?? 0) + 1;
  return counts;
}

export const present = (counts: Partial<Record<StateName, number>>) => ORDER.filter((state) => counts[state]);

export const countsInWords = (counts: Partial<Record<StateName, number>>) =>
  present(counts)
    .map((state) => `${number(counts[state] ?? 0)} ${nameOf(state)}`)
    .join(", ");

export const Counts = ({ counts }: { counts: Partial<Record<StateName, number>> }) => (
  <span class="row">
    {present(counts).map((state) => (
      <State key={state} state={state} text={`${number(counts[state] ?? 0)} ${nameOf(state)}`} />
    ))}
  </span>
);

/** Oldest on the left, as in the grid. Tab passes over them, since the DAG's own view lists the same runs. */
export const RunStrip = ({ dag, runs }: { dag: string; runs: RunBrief[] }) => (
  <span class="strip">
    {runs.toReversed().map((run) => (
      <a key={run.run_id} href={to.run(dag, run.run_id)} tabIndex={-1}>
        <Mark state={lookOf(run).state} label={`${labelledDate(run.logical_date)}: ${lookOf(run).text}`} />
      </a>
    ))}
  </span>
);

export function holdOf({
  home,
  paused,
  missing_since,
}: Pick<Dag, "home" | "paused" | "missing_since">): StateName | undefined {
  if (home && home !== "pitot") return home === "airflow" ? "in_Airflow" : home;
  return missing_since ? "missing" : paused ? "paused" : undefined;
}

export const freshnessOf = (dataset: Dataset): StateName | undefined =>
  dataset.late ? "late" : dataset.freshness && dataset.last_event_at ? "fresh" : undefined;
