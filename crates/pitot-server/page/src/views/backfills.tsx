import { CancelBackfillDialog } from "../actions/backfill";
import { Action } from "../actions/form";
import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Backfill } from "../api/types";
import { href } from "../router";
import { Card, Empty, Header } from "../ui/layout";
import { DagLink } from "../ui/links";
import { Counts } from "../ui/state";
import { PagedTable, usePagedHere } from "../ui/table";
import { LogicalDate } from "../ui/time";

const Cancel = ({ backfill }: { backfill: Backfill }) =>
  backfill.runs.queued || backfill.runs.running ? (
    <Action dag={backfill.dag} kind="small" act={() => <CancelBackfillDialog backfill={backfill} />}>
      Cancel
    </Action>
  ) : null;

export const Backfills = () => (
  <>
    <Header title="Backfills" />
    <Card>
      <PagedTable
        query={usePagedHere(useQuery(read.backfills), ({ dag }) => dag)}
        id={({ id }) => id}
        columns={[
          ["Backfill", ({ id }) => <a href={href(["runs"], { backfill: id })}>#{id}</a>],
          ["DAG", ({ dag }) => <DagLink dag={dag} />],
          ["From", ({ from }) => <LogicalDate at={from} />, "minor"],
          ["To", ({ to }) => <LogicalDate at={to} />, "minor"],
          ["Runs", ({ runs }) => <Counts counts={runs} />],
          ["", (backfill) => <Cancel backfill={backfill} />, "end"],
        ]}
        empty={
          <Empty title="No backfills">
            Start one from a scheduled DAG, or with <code>pitot backfill DAG --from DATE --to DATE</code>.
          </Empty>
        }
      />
    </Card>
  </>
);
