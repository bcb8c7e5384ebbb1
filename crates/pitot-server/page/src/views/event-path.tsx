import type { DatasetEvent, Fate, RunState } from "../api/types";
import { to } from "../router";
import { Icon } from "../ui/icon";
import { DagLink, RunLink } from "../ui/links";
import { State, StateOfRun } from "../ui/state";

/** The name of the file or object that an event is about. */
export const fileOf = ({ extra }: DatasetEvent) => (typeof extra.key === "string" ? extra.key : undefined);

/** The task, watcher, original or outside source that an event came from. */
export function Origin({ event: { producer, source, dataset, replay_of } }: { event: DatasetEvent }) {
  if (replay_of) {
    return (
      <a class="with-icon" href={to.event(replay_of)}>
        <Icon name="retry" />a replay of #{replay_of}
      </a>
    );
  }
  if (producer) {
    return (
      <a class="with-icon" href={to.run(producer.dag, producer.run_id, { task: producer.task })}>
        <Icon name="dag" />
        {producer.dag} / {producer.task}
      </a>
    );
  }
  return source === "pitot:watch" ? (
    <a class="with-icon" href={to.dataset(dataset)} title={source}>
      <Icon name="watcher" />
      its watcher
    </a>
  ) : (
    <span class="with-icon">
      <Icon name="event" />
      {source}
    </span>
  );
}

interface RunNowProps {
  dag: string;
  run_id: string;
  state?: RunState | null;
  failed_tasks?: number;
  /** What to say of a run without a state, which has no view. */
  gone: string;
}

export const RunNow = ({ dag, run_id, state, failed_tasks = 0, gone }: RunNowProps) =>
  state ? (
    <>
      <RunLink dag={dag} run_id={run_id} />
      <StateOfRun run={{ state, failed_tasks }} />
    </>
  ) : (
    <span>
      {run_id}, {gone}
    </span>
  );

export function FateLine({ fate }: { fate: Fate }) {
  return (
    <span class="row fate">
      <strong>
        <DagLink dag={fate.dag} />
      </strong>
      {fate.fate === "claimed" || fate.fate === "met" ? (
        <>
          <span class="muted">{fate.fate === "claimed" ? "claimed by" : `met ${fate.task ?? "requires"} in`}</span>
          <RunNow {...fate} gone="since deleted" />
        </>
      ) : (
        <State state={fate.fate} />
      )}
      {fate.fate === "dropped" && <span class="muted">{fate.reason}</span>}
    </span>
  );
}
