import type { Dag, Dataset, Lineage, Watch } from "../api/types";
import { count, includes, number, words } from "../format";
import { to } from "../router";
import { Note } from "../ui/layout";
import { freshnessOf, holdOf, State, toneOf } from "../ui/state";
import { Time } from "../ui/time";
import { Diagram, type Edge, type Node } from "./diagram";
import { shortNames } from "./short-names";

function dagNode(dag: Dag): Node {
  const [hold, run] = [holdOf(dag), dag.latest_runs[0]];
  const state = hold ?? run?.state;
  const detail = state ? (
    <>
      <State state={state} />
      {!hold && run?.ended_at && <Time at={run.ended_at} />}
    </>
  ) : (
    "no runs yet"
  );
  const [name, tone] = [dag.dag, state && toneOf(state)];
  return { id: `dag:${name}`, kind: "dag", icon: "dag", name, href: to.dag(name), hint: dag.description, detail, tone };
}

function datasetNode(dataset: Dataset): Node {
  const [name, state] = [dataset.dataset, freshnessOf(dataset)];
  const detail = (
    <>
      {state && <State state={state} />}
      {dataset.last_event_at ? <Time at={dataset.last_event_at} /> : "no events"}
    </>
  );
  const [href, hint, tone] = [to.dataset(name), dataset.description, state && toneOf(state)];
  return { id: `dataset:${name}`, kind: "dataset", icon: "dataset", name, href, hint, detail, tone };
}

const watcherNode = ({ dataset, source, state, seeks, error }: Watch): Node => ({
  id: `watcher:${dataset}`,
  kind: "watcher",
  name: `${source} watcher`,
  href: to.dataset(dataset),
  hint: error ?? seeks,
  detail: <State state={state} />,
  tone: toneOf(state),
});

function edgeOf({ dag, dataset, kind, pending }: Lineage["edges"][number]): Edge {
  const [from, to] = [`dataset:${dataset}`, `dag:${dag}`];
  if (kind === "produces") return { from: to, to: from };
  if (kind !== "triggers") return { from, to, dashed: true, label: kind };
  return { from, to, strong: pending > 0, label: pending > 0 ? `${number(pending)} pending` : "" };
}

/** A node's id is `dag:ID`, `dataset:NAME` or `watcher:NAME`. */
export function graphOf(lineage: Lineage) {
  const watches = lineage.datasets.flatMap(({ watch }) => watch ?? []);
  const nodes = [...watches.map(watcherNode), ...lineage.datasets.map(datasetNode), ...lineage.dags.map(dagNode)];
  const edges: Edge[] = [
    ...watches.map(({ dataset }) => ({ from: `watcher:${dataset}`, to: `dataset:${dataset}` })),
    ...lineage.edges.map(edgeOf),
    ...lineage.links.map(({ from, to, kind }) => ({
      from: `dag:${from}`,
      to: `dag:${to}`,
      dashed: true,
      label: words(kind),
    })),
  ];
  // The server's order follows lateness, and the layout must not.
  nodes.sort((a, b) => a.id.localeCompare(b.id));
  edges.sort((a, b) => a.from.localeCompare(b.from) || a.to.localeCompare(b.to));
  const known = new Set(nodes.map(({ id }) => id));
  return { nodes, edges: edges.filter(({ from, to }) => known.has(from) && known.has(to)) };
}

/** `focus` is the id of a node. The nodes whose names lack `search` are faded. */
export function LineageGraph({ lineage, focus, search }: { lineage: Lineage; focus?: string; search?: string }) {
  const { nodes, edges } = graphOf(lineage);
  const short = shortNames(nodes.map(({ name }) => name));
  return (
    <>
      <Diagram
        key={focus}
        nodes={nodes.map((node) => ({
          ...node,
          shortName: short.get(node.name),
          current: node.id === focus,
          faded: !includes(node.name, search?.trim()),
        }))}
        edges={edges}
        search={search?.trim()}
        traces
      />
      {lineage.left_out > 0 && (
        <Note>
          {count(lineage.left_out, "more node")} left out. Search for a DAG or dataset to see what lies around it.
        </Note>
      )}
    </>
  );
}
