import { useLayoutEffect, useRef } from "preact/hooks";
import type { Task, TaskDetail } from "../../api/types";
import { here, setFilter, useParams } from "../../router";
import { Empty } from "../../ui/layout";
import { State } from "../../ui/state";
import { Table } from "../../ui/table";
import { Duration, Time } from "../../ui/time";

/** The try that the address names, or else the latest. */
export function useChosenTry(task: Task) {
  const chosen = Number(useParams().try);
  return Number.isInteger(chosen) && chosen >= 1 && chosen <= task.try ? chosen : task.try;
}

/** Drops the chosen try and the log's search when a new try begins, so that neither hides its result. */
export function useFollowNewTry(latest?: number) {
  const seen = useRef(latest);
  useLayoutEffect(() => {
    if (latest === undefined) return;
    if (seen.current !== undefined && latest > seen.current) setFilter({ try: null, find: null });
    seen.current = latest;
  }, [latest]);
}

export function TryPicker({ task }: { task: Task }) {
  const chosen = useChosenTry(task);
  if (task.try < 2) return null;
  return (
    <select aria-label="Try" value={chosen} onChange={(event) => setFilter({ try: event.currentTarget.value })}>
      {Array.from({ length: task.try }, (_, at) => (
        <option key={at} value={at + 1}>
          Try {at + 1} of {task.try}
        </option>
      ))}
    </select>
  );
}

/** Whether the instance's own times are those of a try that is not among the past ones. */
export const hasOwnTry = (task: { try: number }, past: { try: number }[]) => task.try > (past.at(-1)?.try ?? 0);

export const Tries = ({ task }: { task: TaskDetail }) => (
  <Table
    rows={[...task.past_tries, ...(task.started_at && hasOwnTry(task, task.past_tries) ? [task] : [])].toReversed()}
    id={(_, index) => index}
    columns={[
      ["Try", (one) => <a href={here({ pane: "logs", try: one.try, find: null })}>Try {one.try}</a>, "nowrap"],
      ["State", ({ state }) => <State state={state} />],
      ["Started", ({ started_at }) => <Time at={started_at} />],
      ["Took", ({ started_at, ended_at }) => <Duration from={started_at} to={ended_at} />],
      [
        "Note",
        ({ note, worker }) => (
          <>
            {note}
            {worker && <small title={worker}>on worker {worker.slice(0, 12)}</small>}
          </>
        ),
        "text",
      ],
    ]}
    empty={<Empty title="It has had no tries" />}
  />
);
