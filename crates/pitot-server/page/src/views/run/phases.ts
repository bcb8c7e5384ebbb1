import type { Run, Schemas, Task, TaskState } from "../../api/types";
import { hasOwnTry } from "./tries";

export const PHASES = { work: "working", wait: "waiting", slot: "queued", retry: "until a retry" };

export interface Phase {
  kind: keyof typeof PHASES;
  from: number;
  to: number;
  /** The try that a phase of work or waiting stands for. */
  attempt?: { try: number; state: TaskState };
}

type Instant = string | null | undefined;
export type PastTry = Schemas["PastTry"];
/** What the timeline needs of a task. One of which only past tries are left has no times of its own. */
export type TimedTask = Pick<Task, "state" | "try" | "waits"> & Partial<Task>;

function between(kind: Phase["kind"], from: Instant, to: Instant, end: number): Phase[] {
  const phase = { kind, from: from ? Date.parse(from) : Number.NaN, to: to ? Date.parse(to) : end };
  return phase.to >= phase.from ? [phase] : [];
}

/** The run's latest time in the queue. Until a run that was queued again starts, it has the start of its last round. */
export function queueing({ state, created_at, requeued_at, started_at }: Run, end: number) {
  return between("slot", requeued_at ?? created_at, state === "queued" ? null : started_at, end);
}

/** What each try of a task spent its time on. `end` closes what is still going on. */
export function phasesOf(task: TimedTask, past: PastTry[], end: number): Phase[] {
  const tries = hasOwnTry(task, past) ? [...past, task] : past;
  const phases = tries.flatMap((one, at) => {
    const before = tries[at - 1];
    const isRetry = before?.ready_at && before.ready_at === one.ready_at;
    const lead = isRetry
      ? between("retry", before.ended_at, one.started_at ?? one.ended_at, end)
      : between("slot", one.ready_at, one.started_at ?? one.ended_at, end);
    const [own] = between(task.waits ? "wait" : "work", one.started_at, one.ended_at, end);
    return own ? [...lead, { ...own, attempt: one }] : lead;
  });
  return task.state === "up_for_retry" ? [...phases, ...between("retry", task.ended_at, null, end)] : phases;
}
