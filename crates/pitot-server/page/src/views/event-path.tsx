import type { DatasetEvent, Fate } from "../api/types";
import { to } from "../router";
import { Icon } from "../ui/icon";
import { DagLink, RunLink } from "../ui/links";
import { State } from "../ui/state";

/** The task, watcher or outside source that an event came from. */
export function Origin({ event: { producer, source, dataset } }: { event: DatasetEvent }) {
  if (source === "pitot:replay")
    return (
      <span class="with-icon">
        <Icon name="retry" />a replay
      </span>
    );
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

export function FateLine({ fate }: { fate: Fate }) {
  return (
    <span class="row fate">
      <strong>
        <DagLink dag={fate.dag} />
      </strong>
      {fate.fate === "claimed" || fate.fate === "met" ? (
        <>
          <span class="muted">{fate.fate === "claimed" ? "claimed by" : `met ${fate.task ?? "requires"} in`}</span>
          <RunLink dag={fate.dag} run_id={fate.run_id} />
          <State state={fate.state} />
        </>
      ) : (
        <State state={fate.fate} />
      )}
      {fate.fate === "dropped" && <span class="muted">{fate.reason}</span>}
    </span>
  );
}
