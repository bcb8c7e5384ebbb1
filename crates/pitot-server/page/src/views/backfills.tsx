import { CancelBackfillDialog } from "../actions/backfill";
import { Action } from "../actions/form";
import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Backfill } from "../api/types";
import { date, number } from "../format";
import { href } from "../router";
import { Card, Empty, Header } from "../ui/layout";
import { DagLink } from "../ui/links";
import { Counts, State } from "../ui/state";
import { PagedTable, usePagedHere } from "../ui/table";

const Cancel = ({ backfill }: { backfill: Backfill }) =>
  backfill.state === "running" ? (
    <Action dag={backfill.dag} kind="small" act={() => <CancelBackfillDialog backfill={backfill} />}>
      Cancel
    </Action>
  ) : null;

const Dates = ({ backfill: { from, to, timezone } }: { backfill: Backfill }) => (
  <>
    {date(from, timezone)} to {date(to, timezone)}
    <small>{timezone}</small>
  </>
);

const Runs = ({ backfill: { runs, cancelled } }: { backfill: Backfill }) => (
  <span class="row">
    {cancelled > 0 && <State state="dropped" text={`${number(cancelled)} cancelled`} />}
    <Counts counts={{ ...runs, failed: (runs.failed ?? 0) - cancelled }} />
  </span>
);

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
          ["Logical dates", (backfill) => <Dates backfill={backfill} />, "minor"],
          ["Runs", (backfill) => <Runs backfill={backfill} />],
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
