import type { Run, Task } from "../../api/types";

export const PHASES = { work: "working", wait: "waiting", slot: "queued", retry: "earlier tries" };

export interface Phase {
  kind: keyof typeof PHASES;
  from: number;
  to: number;
}

type Instant = string | null | undefined;

function between(kind: Phase["kind"], from: Instant, to: Instant, end: number): Phase[] {
  const phase = { kind, from: from ? Date.parse(from) : Number.NaN, to: to ? Date.parse(to) : end };
  return phase.to >= phase.from ? [phase] : [];
}

export const queueing = (run: Run, end: number) => between("slot", run.created_at, run.started_at, end);

/** What a task spent its time on. `end` closes what is still going on. */
export function phasesOf(task: Task, end: number): Phase[] {
  const { state, ready_at, started_at, ended_at } = task;
  if (!started_at) return state === "scheduled" || state === "queued" ? between("slot", ready_at, null, end) : [];
  const waits = task.waits || state === "deferred" || state === "up_for_reschedule";
  const again = ended_at && ["up_for_retry", "scheduled", "queued"].includes(state);
  return [
    ...between(task.try > 1 ? "retry" : "slot", ready_at, started_at, end),
    ...between(waits ? "wait" : "work", started_at, ended_at, end),
    ...(again ? between("retry", ended_at, null, end) : []),
  ];
}

const STEPS_MS = [1, 2, 5, 10, 20, 50, 100, 200, 500].concat(
  [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200].map((seconds) => seconds * 1000),
);
const DAY_MS = 86_400_000;

/** Round offsets for an axis of this length. */
export function ticks(length: number, most = 5) {
  const step = STEPS_MS.find((step) => length / step <= most) ?? Math.ceil(length / most / DAY_MS) * DAY_MS;
  return Array.from({ length: Math.ceil((0.92 * length) / step) }, (_, at) => at * step);
}
