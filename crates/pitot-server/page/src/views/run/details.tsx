import type { Run } from "../../api/types";
import { number } from "../../format";
import { href, to } from "../../router";
import { Card, Facts, Note, valueIfAny } from "../../ui/layout";
import { Table } from "../../ui/table";
import { LogicalDate, Time } from "../../ui/time";
import { EVENT_COLUMNS } from "../events";

const EVENTS_SHOWN = 50;

const time = (at?: string | null) => at && <Time at={at} />;
const logical = (at: string) => <LogicalDate at={at} />;

export const Details = ({ run }: { run: Run }) => (
  <Facts
    facts={[
      ["Logical date", logical(run.logical_date)],
      ["Interval start", logical(run.data_interval_start)],
      ["Interval end", logical(run.data_interval_end)],
      ["Partition", run.partition],
      ["Made", time(run.created_at)],
      ["Queued again", time(run.requeued_at)],
      ["Started", time(run.started_at)],
      ["Ended", time(run.ended_at)],
      ["Version", run.version.slice(0, 12)],
      ["Commit", run.commit && <code>{run.commit}</code>],
      ["Backfill", run.backfill && <a href={href(["runs"], { backfill: run.backfill })}>#{run.backfill}</a>],
      ["Note", run.note],
      ["Conf", valueIfAny(run.conf)],
    ]}
  />
);

export const Causes = ({ run: { events, event_count } }: { run: Run }) =>
  events.length === 0 ? null : (
    <Card title="Caused by">
      <Table rows={events.slice(0, EVENTS_SHOWN)} id={({ seq }) => seq} columns={EVENT_COLUMNS} />
      {event_count > EVENTS_SHOWN && (
        <Note>
          The first {EVENTS_SHOWN} of {number(event_count)} events.
        </Note>
      )}
    </Card>
  );

export const NeedsMet = ({ run: { needs_met } }: { run: Run }) =>
  !needs_met?.length ? null : (
    <Card title="Waited for">
      <Table
        rows={needs_met.slice(0, EVENTS_SHOWN)}
        id={(_, index) => index}
        columns={[
          ["Event", ({ seq, id }) => <a href={to.event(seq)}>{id}</a>],
          ["Dataset", ({ dataset }) => <a href={to.dataset(dataset)}>{dataset}</a>],
          ["Partition", ({ partition }) => partition],
          ["Met", ({ task }) => task ?? "requires"],
        ]}
      />
    </Card>
  );
