import { PauseButton } from "../actions/dag";
import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Dag } from "../api/types";
import { href, useParams } from "../router";
import { type FilterSet, Filters, useFilters } from "../ui/filters";
import { Icon } from "../ui/icon";
import { Card, Empty, Header } from "../ui/layout";
import { DagLink } from "../ui/links";
import { holdOf, RunStrip, State } from "../ui/state";
import { PAGE_SIZE, PagedTable } from "../ui/table";
import { None, Time } from "../ui/time";
import { BY_PROJECT, BY_TAG } from "./dag-filters";

const FILTERS = {
  q: { kind: "search", label: "Search by id, tag or owner" },
  tag: BY_TAG,
  project: BY_PROJECT,
} satisfies FilterSet;

export const Tags = ({ tags }: { tags: string[] }) => (
  <>
    {tags.map((tag) => (
      <a key={tag} class="tag" href={href(["dags"], { tag })}>
        {tag}
      </a>
    ))}
  </>
);

export const Starts = ({
  dag: { schedule, triggered_by },
  timezone,
}: {
  dag: Pick<Dag, "schedule" | "triggered_by">;
  timezone?: string | null;
}) => (
  <span class="row muted">
    {schedule && (
      <span class="with-icon">
        <Icon name="clock" />
        {schedule}
        {timezone && timezone !== "UTC" && ` in ${timezone}`}
      </span>
    )}
    {triggered_by && (
      <span class="with-icon">
        <Icon name="dataset" />
        {triggered_by}
      </span>
    )}
    {!schedule && !triggered_by && "by hand"}
  </span>
);

function Name({ dag }: { dag: Dag }) {
  const hold = holdOf(dag);
  return (
    <span class="row">
      <strong>
        <DagLink dag={dag.dag} />
      </strong>
      {hold && <State state={hold} />}
      <Tags tags={dag.tags} />
    </span>
  );
}

export function Dags() {
  const { cursor } = useParams();
  const filter = useFilters(FILTERS);
  return (
    <>
      <Header title="DAGs" />
      <Card>
        <Filters of={FILTERS} />
        <PagedTable
          query={useQuery(read.dags, { ...filter, cursor, runs: 10, limit: PAGE_SIZE })}
          id={({ dag }) => dag}
          columns={[
            ["DAG", (dag) => <Name dag={dag} />, "text"],
            ["Project", ({ project }) => <a href={href(["dags"], { project })}>{project}</a>, "minor"],
            ["Starts on", (dag) => <Starts dag={dag} />, "minor"],
            ["Owner", ({ owner }) => owner ?? <None />, "minor"],
            ["Latest runs", ({ dag, latest_runs }) => <RunStrip dag={dag} runs={latest_runs} />],
            [
              "Last start",
              ({ latest_runs }) => <Time at={latest_runs.find((run) => run.started_at)?.started_at} />,
              "minor",
            ],
            ["Next", ({ next_run_at }) => <Time at={next_run_at} />, "minor"],
            ["", (dag) => <PauseButton dag={dag} kind="small" />, "end minor"],
          ]}
          empty={
            <Empty title="No DAGs yet">
              If one is missing, <code>pitot check DIR</code> tells what is wrong with its file.
            </Empty>
          }
        />
      </Card>
    </>
  );
}
