import { PauseButton } from "../actions/dag";
import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Dag } from "../api/types";
import { href, useParams } from "../router";
import { Search, Toolbar } from "../ui/filters";
import { Icon } from "../ui/icon";
import { Card, Empty, Header } from "../ui/layout";
import { DagLink } from "../ui/links";
import { holdOf, RunStrip, State } from "../ui/state";
import { PAGE_SIZE, PagedTable } from "../ui/table";
import { None, Time } from "../ui/time";

export const Tags = ({ tags }: { tags: string[] }) => (
  <>
    {tags.map((tag) => (
      <a key={tag} class="tag" href={href(["dags"], { q: tag })}>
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
  const { q, cursor } = useParams();
  return (
    <>
      <Header title="DAGs" />
      <Card>
        <Toolbar>
          <Search label="Search by id, tag or owner" />
        </Toolbar>
        <PagedTable
          query={useQuery(read.dags, { q, cursor, runs: 10, limit: PAGE_SIZE })}
          id={({ dag }) => dag}
          columns={[
            ["DAG", (dag) => <Name dag={dag} />],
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
            <Empty title={q ? "No DAG matches" : "No DAGs yet"}>
              If one is missing, <code>pitot check DIR</code> tells what is wrong with its file.
            </Empty>
          }
        />
      </Card>
    </>
  );
}
