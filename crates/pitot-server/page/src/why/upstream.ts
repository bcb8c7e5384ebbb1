import type { Lineage } from "../api/types";
import { to } from "../router";
import { holdOf, type StateName } from "../ui/state";

/** Something upstream of a DAG that may be holding it up. */
export interface Suspect {
  state: StateName;
  /** A whole clause, as `load_orders failed`. */
  text: string;
  href: string;
  at?: string | null;
  detail?: string | null;
  run?: { dag: string; run_id: string };
}

const RUN_VERBS = { failed: "failed", running: "is still running", queued: "is queued" };

/** Walks upstream from a DAG's inputs, nearest first, and gives what is broken, late, paused or unfinished there. */
export function suspects({ dags, datasets, edges, links }: Lineage, dag: string): Suspect[] {
  const found: Suspect[] = [];
  const [seenDags, seenDatasets] = [new Set([dag]), new Set<string>()];
  // A Set is iterated in order, and also over what is added meanwhile.
  for (const current of seenDags) {
    const record = dags.find((other) => other.dag === current);
    const [hold, run] = [record && holdOf(record), record?.latest_runs[0]];
    if (current !== dag && hold) {
      found.push({ state: hold, text: `${current} is ${hold}`, href: to.dag(current) });
    } else if (current !== dag && run && run.state !== "success") {
      const [text, href] = [`${current} ${RUN_VERBS[run.state]}`, to.run(current, run.run_id)];
      found.push({ state: run.state, text, href, at: run.ended_at, run: { dag: current, run_id: run.run_id } });
    }
    // An input with a pending event has arrived, so nothing behind it is to blame.
    const inputs = edges.filter((edge) => edge.dag === current && edge.kind !== "produces" && edge.pending === 0);
    for (const { dataset: name } of inputs) {
      if (seenDatasets.has(name)) continue;
      seenDatasets.add(name);
      const [dataset, href] = [datasets.find(({ dataset }) => dataset === name), to.dataset(name)];
      if (dataset?.watch?.state === "broken") {
        found.push({ state: "broken", text: `the watcher of ${name} is broken`, href, detail: dataset.watch.error });
      } else if (dataset?.late) {
        found.push({ state: "late", text: `${name} is late`, href, detail: `due every ${dataset.freshness}` });
      }
      for (const edge of edges) if (edge.kind === "produces" && edge.dataset === name) seenDags.add(edge.dag);
    }
    for (const link of links) if (link.to === current) seenDags.add(link.from);
  }
  return found;
}
