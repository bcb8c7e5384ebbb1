import { to } from "../router";
import { Icon } from "./icon";

export const DagLink = ({ dag }: { dag: string }) => <a href={to.dag(dag)}>{dag}</a>;

export const DatasetLink = ({ dataset }: { dataset: string }) => <a href={to.dataset(dataset)}>{dataset}</a>;

export const RunLink = ({ dag, run_id }: { dag: string; run_id: string }) => (
  <a class="clip" href={to.run(dag, run_id)} title={run_id}>
    {run_id}
  </a>
);

export const TaskLink = ({ dag, run_id, task }: { dag: string; run_id: string; task: string }) => (
  <a href={to.run(dag, run_id, { task })} title={`In ${run_id}`}>
    {task}
  </a>
);

export const DatasetLinks = ({ datasets }: { datasets: string[] }) => (
  <span class="row">
    {datasets.map((dataset) => (
      <a key={dataset} class="with-icon" href={to.dataset(dataset)}>
        <Icon name="dataset" />
        {dataset}
      </a>
    ))}
  </span>
);
