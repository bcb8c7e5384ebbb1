import { useQuery } from "../api/query";
import * as read from "../api/reads";
import { LineageGraph } from "../graph/lineage-graph";
import { useParams } from "../router";
import { Applied, Choice } from "../ui/filters";
import { Card, Empty, Header, Loaded } from "../ui/layout";

const DEPTHS = [
  ["1", "1 step"],
  ["2", "2"],
  ["4", "4"],
  ["", "All"],
];

interface Focus {
  dag?: string;
  dataset?: string;
  depth?: number;
}

export function LineageAround({ dag, dataset, depth }: Focus) {
  const focus = dag ? `dag:${dag}` : dataset && `dataset:${dataset}`;
  return (
    <Loaded query={useQuery(read.lineage, { dag, dataset, depth })}>
      {(lineage) =>
        lineage.dags.length + lineage.datasets.length > 0 ? (
          <LineageGraph lineage={lineage} focus={focus} />
        ) : (
          <Empty title="Nothing to draw yet">
            Give a DAG <code>triggered_by: NAME</code>, or a task <code>outlets: [NAME]</code>.
          </Empty>
        )
      }
    </Loaded>
  );
}

export function LineageView() {
  const { dag, dataset, depth } = useParams();
  return (
    <>
      <Header
        title="Lineage"
        about="Watchers, datasets and DAGs. Solid lines trigger or produce; dashed ones are waited for."
      >
        <Applied param="dag" label="Around" />
        <Applied param="dataset" label="Around" />
        {(dag || dataset) && <Choice param="depth" label="Depth" options={DEPTHS} />}
      </Header>
      <div class="tall">
        <Card>
          <LineageAround
            key={`${dag}/${dataset}/${depth}`}
            dag={dag}
            dataset={dataset}
            depth={Number(depth) || undefined}
          />
        </Card>
      </div>
    </>
  );
}
