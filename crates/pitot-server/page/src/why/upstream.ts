import * as read from "../api/reads";
import type { Lineage, RunBrief } from "../api/types";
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

/** A run that succeeded, though one of its DAG's outlets has had no event since it began. */
interface Silence {
  dag: string;
  run: RunBrief;
  dataset: string;
}

const SILENCES_CHECKED = 4;

/** Only the task's state tells a skip from, say, a rerun of other tasks. */
async function skippedOutlet({ dag, run: { run_id, ended_at }, dataset }: Silence): Promise<Suspect[]> {
  const task = (await read.dag(dag)).tasks.find(({ outlets }) => outlets.includes(dataset))?.task;
  if (!task || (await read.task({ dag, run_id, task })).state !== "skipped") return [];
  const text = `${dag} skipped ${task}, which produces ${dataset}`;
  return [{ state: "skipped", text, href: to.run(dag, run_id, { task }), at: ended_at }];
}

/** What is broken, late, paused or unfinished upstream of a DAG, nearest first, and then what was skipped there. */
export async function suspects(lineage: Lineage, dag: string): Promise<Suspect[]> {
  const { found, silences } = walk(lineage, dag);
  // A task that is newer than the run is not found in it.
  const skips = silences.slice(0, SILENCES_CHECKED).map((silence) => skippedOutlet(silence).catch(() => []));
  return [...found, ...(await Promise.all(skips)).flat()];
}

function walk({ dags, datasets, edges, links }: Lineage, dag: string) {
  const found: Suspect[] = [];
  const silences: Silence[] = [];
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
      const latest = dataset?.last_event_at ? Date.parse(dataset.last_event_at) : 0;
      for (const { dag: producer } of edges.filter((edge) => edge.kind === "produces" && edge.dataset === name)) {
        seenDags.add(producer);
        const last = dags.find((other) => other.dag === producer)?.latest_runs[0];
        if (producer !== dag && last?.state === "success" && last.started_at && latest < Date.parse(last.started_at)) {
          silences.push({ dag: producer, run: last, dataset: name });
        }
      }
    }
    for (const link of links) if (link.to === current) seenDags.add(link.from);
  }
  return { found, silences };
}
