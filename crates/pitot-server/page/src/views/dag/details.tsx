import type { DagDetail } from "../../api/types";
import { Facts, valueIfAny } from "../../ui/layout";
import { DatasetLinks } from "../../ui/links";
import { LogicalDate, Time } from "../../ui/time";

const links = (datasets: string[]) => datasets.length > 0 && <DatasetLinks datasets={datasets} />;

const NextRuns = ({ dag }: { dag: DagDetail }) => (
  <ul>
    {dag.next_runs.map(({ run_after, logical_date }) => (
      <li key={run_after}>
        <Time at={run_after} />
        <span class="muted">
          , for <LogicalDate at={logical_date} />
        </span>
      </li>
    ))}
  </ul>
);

export const Details = ({ dag }: { dag: DagDetail }) => (
  <Facts
    facts={[
      ["File", dag.file],
      ["Version", dag.version.slice(0, 12)],
      ["Owner", dag.owner],
      ["Runs at once", dag.max_active_runs ?? "unlimited"],
      ["Schedule", dag.schedule],
      ["Time zone", dag.timezone],
      ["Next runs", dag.next_runs.length > 0 && <NextRuns dag={dag} />],
      ["Triggered by", dag.triggered_by],
      ["Rollup", dag.rollup && `one run for each whole ${dag.rollup}`],
      ["Inputs", links(dag.inputs)],
      ["Requires", links(dag.requires)],
      ["Produces", links([...new Set(dag.tasks.flatMap(({ outlets }) => outlets))].slice(0, 200))],
      ["Params", valueIfAny(dag.params)],
    ]}
  />
);
