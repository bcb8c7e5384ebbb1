import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { RunState } from "../api/types";
import { useParams } from "../router";
import { Applied, Choice, Toolbar } from "../ui/filters";
import { Card, Empty, Header } from "../ui/layout";
import { DagLink, RunLink } from "../ui/links";
import { State } from "../ui/state";
import { PAGE_SIZE, PagedTable } from "../ui/table";
import { Duration, LogicalDate, None, Time } from "../ui/time";

const STATES = [
  ["", "All"],
  ["running", "Running"],
  ["queued", "Queued"],
  ["failed", "Failed"],
  ["success", "Succeeded"],
];

export function RunList({ dag }: { dag?: string }) {
  const { state, backfill, cursor } = useParams();
  const filter = { dag, state: state as RunState | undefined, backfill: Number(backfill) || undefined };
  return (
    <>
      <Toolbar>
        <Choice param="state" label="State" options={STATES} />
        <Applied param="backfill" label="Backfill" />
      </Toolbar>
      <PagedTable
        query={useQuery(read.runs, { ...filter, cursor, limit: PAGE_SIZE })}
        id={(run) => `${run.dag}/${run.run_id}`}
        columns={[
          ["State", (run) => <State state={run.state} />],
          !dag && ["DAG", (run) => <DagLink dag={run.dag} />],
          ["Run", (run) => <RunLink dag={run.dag} run_id={run.run_id} />, "id"],
          ["Logical date", (run) => <LogicalDate at={run.logical_date} />, "minor"],
          ["Partition", (run) => run.partition ?? <None />, "minor"],
          ["Started", (run) => <Time at={run.started_at} />, "minor"],
          ["Took", (run) => <Duration from={run.started_at} to={run.ended_at} />, "end minor"],
        ]}
        empty={state || backfill ? <Empty title="No run matches" /> : <NoRuns dag={dag} />}
      />
    </>
  );
}

export const NoRuns = ({ dag = "DAG" }: { dag?: string }) => (
  <Empty title="No runs yet">
    Start one with <code>pitot dags trigger {dag}</code>.
  </Empty>
);

export const Runs = () => (
  <>
    <Header title="Runs" />
    <Card>
      <RunList />
    </Card>
  </>
);
