import { useRunSelection } from "../actions/selection";
import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Run, RunState } from "../api/types";
import { useParams } from "../router";
import { type FilterSet, Filters, useFilters } from "../ui/filters";
import { Card, Empty, Header } from "../ui/layout";
import { DagLink, RunLink } from "../ui/links";
import { StateOfRun } from "../ui/state";
import { PAGE_SIZE, PagedTable } from "../ui/table";
import { Duration, LogicalDate, None, Time } from "../ui/time";
import { BY_DAG, BY_PROJECT, BY_TAG } from "./dag-filters";

const STATES = [
  ["", "All"],
  ["running", "Running"],
  ["queued", "Queued"],
  ["failed", "Failed"],
  ["success", "Succeeded"],
];

const filtersOf = (ofAllDags: boolean) =>
  ({
    q: { kind: "search", label: "Search runs" },
    state: { kind: "choice", label: "State", options: STATES },
    dag: ofAllDags && BY_DAG,
    tag: ofAllDags && BY_TAG,
    project: ofAllDags && BY_PROJECT,
    since: { kind: "first day", label: "From" },
    until: { kind: "last day", label: "To" },
    backfill: { kind: "linked", label: "Backfill", pattern: /^\d{1,15}$/ },
  }) satisfies FilterSet;

/** The time by which runs are filtered. */
function When({ run: { ended_at, started_at, created_at } }: { run: Run }) {
  const at = ended_at ?? started_at ?? created_at;
  return (
    <>
      <span class="minor">
        <LogicalDate at={at} />
      </span>
      <small class="nowrap">
        {ended_at ? "ended" : started_at ? "began" : "queued"} <Time at={at} />
      </small>
    </>
  );
}

export function RunList({ dag }: { dag?: string }) {
  const filters = filtersOf(!dag);
  const { cursor } = useParams();
  const given = useFilters(filters);
  const filter = {
    ...given,
    dag: dag ?? given.dag,
    state: given.state as RunState | undefined,
    backfill: given.backfill ? Number(given.backfill) : undefined,
  };
  const query = useQuery(read.runs, { ...filter, cursor, limit: PAGE_SIZE });
  const selection = useRunSelection(query.data?.items, dag);
  return (
    <>
      <Filters of={filters} />
      {selection.bar}
      <PagedTable
        query={query}
        id={(run) => `${run.dag}/${run.run_id}`}
        columns={[
          selection.column,
          ["State", (run) => <StateOfRun run={run} />, "outcome"],
          !dag && ["DAG", (run) => <DagLink dag={run.dag} />, "id"],
          ["Run", (run) => <RunLink dag={run.dag} run_id={run.run_id} />, dag ? "id" : "id under"],
          ["Logical date", (run) => <LogicalDate at={run.logical_date} />, "minor"],
          ["Partition", (run) => run.partition ?? <None />, "minor"],
          ["When", (run) => <When run={run} />, "under"],
          ["Took", (run) => <Duration from={run.started_at} to={run.ended_at} />, "end minor"],
        ]}
        empty={<NoRuns dag={dag} />}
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
