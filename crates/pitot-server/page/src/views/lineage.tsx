import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Lineage } from "../api/types";
import { count } from "../format";
import { graphOf, LineageGraph } from "../graph/lineage-graph";
import { reach } from "../graph/reach";
import { href } from "../router";
import { type FilterSet, Filters, useFilters } from "../ui/filters";
import { Icon } from "../ui/icon";
import { Card, Empty, Header, Loaded, Note } from "../ui/layout";
import { Table } from "../ui/table";

const HITS_OF_EACH = 8;

const DEPTHS = [
  ["1", "1 step"],
  ["2", "2"],
  ["4", "4"],
  ["", "All"],
];

const FILTERS = {
  q: { kind: "search", label: "Find a dataset or DAG" },
  dag: { kind: "linked", label: "Around" },
  dataset: { kind: "linked", label: "Around" },
  depth: { kind: "choice", label: "Depth", options: DEPTHS },
} satisfies FilterSet;

/** A link to the lineage around one DAG or dataset. */
const Around = ({ kind, name }: { kind: "dag" | "dataset"; name: string }) => (
  <a class="with-icon" href={href(["lineage"], { [kind]: name })}>
    <Icon name={kind} />
    {name}
  </a>
);

/** Asks the server, since the picture may not hold all DAGs and datasets. */
async function find(q: string) {
  const query = { q, limit: HITS_OF_EACH };
  const [datasets, dags] = await Promise.all([read.datasets(query), read.dags(query)]);
  const hits = [
    ...datasets.items.map(({ dataset }) => ({ kind: "dataset" as const, name: dataset })),
    ...dags.items.map(({ dag }) => ({ kind: "dag" as const, name: dag })),
  ];
  return { hits, hasMore: Boolean(datasets.next || dags.next) };
}

const Hits = ({ q }: { q: string }) => (
  <Loaded query={useQuery(find, q)}>
    {({ hits, hasMore }) => (
      <nav class="hits" aria-label="Matches">
        {hits.map((hit) => (
          <Around key={`${hit.kind}:${hit.name}`} {...hit} />
        ))}
        {hits.length === 0 && <span class="muted">No dataset or DAG matches.</span>}
        {hasMore && <span class="muted">There are more. Type more of the name.</span>}
      </nav>
    )}
  </Loaded>
);

/** All that lies on one side of the focus, by its whole name, nearest first. */
function Side({ lineage, focus, side }: { lineage: Lineage; focus: string; side: "upstream" | "downstream" }) {
  const { nodes, edges } = graphOf(lineage);
  const rows = [...reach(edges, focus, side)].flatMap(([id, steps]) => {
    const node = nodes.find((node) => node.id === id);
    return node?.kind === "dag" || node?.kind === "dataset" ? [{ ...node, kind: node.kind, steps }] : [];
  });
  return (
    <Card title={side === "upstream" ? "Upstream" : "Downstream"}>
      <Table
        rows={rows}
        id={({ id }) => id}
        columns={[
          ["Name", ({ kind, name }) => <Around kind={kind} name={name} />, "text"],
          ["Latest", ({ detail }) => <span class="row">{detail}</span>],
          ["Away", ({ steps }) => count(steps, "step"), "end nowrap minor"],
        ]}
        empty={<Note>Nothing lies {side}.</Note>}
      />
    </Card>
  );
}

const Picture = ({ lineage, focus, search }: { lineage: Lineage; focus?: string; search?: string }) =>
  lineage.dags.length + lineage.datasets.length > 0 ? (
    <LineageGraph lineage={lineage} focus={focus} search={search} />
  ) : (
    <Empty title="Nothing to draw yet">
      Give a DAG <code>triggered_by: NAME</code>, or a task <code>outlets: [NAME]</code>.
    </Empty>
  );

export const LineageAround = ({ dag }: { dag: string }) => (
  <Loaded query={useQuery(read.lineage, { dag })}>
    {(lineage) => <Picture lineage={lineage} focus={`dag:${dag}`} />}
  </Loaded>
);

/** Keeps an answer together with what it is about, since the one before stays on show until the next is there. */
async function around(dag?: string, dataset?: string, depth?: string) {
  const focus = dag ? `dag:${dag}` : dataset && `dataset:${dataset}`;
  const lineage = await read.lineage({ dag, dataset, depth: Number(depth) || undefined });
  return { lineage, focus, depth };
}

export function LineageView() {
  const { q, dag, dataset, depth } = useFilters(FILTERS);
  const query = useQuery(around, dag, dataset, depth);
  const shown = query.data;
  return (
    <>
      <Header
        title="Lineage"
        about="Solid lines trigger or produce; dashed ones are waited for. Point at a node to see its path."
      />
      <div class={dag || dataset ? "" : "tall"}>
        <Card>
          <Filters of={{ ...FILTERS, depth: Boolean(dag || dataset) && FILTERS.depth }} />
          {q && <Hits q={q} />}
          <Loaded query={query}>
            {({ lineage, focus, depth }) => (
              <Picture key={`${focus}/${depth}`} lineage={lineage} focus={focus} search={q} />
            )}
          </Loaded>
        </Card>
      </div>
      {shown?.focus && (
        <div class="columns">
          <Side lineage={shown.lineage} focus={shown.focus} side="upstream" />
          <Side lineage={shown.lineage} focus={shown.focus} side="downstream" />
        </div>
      )}
    </>
  );
}
