import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Run, Schemas } from "../api/types";
import { here, href, to, useParams } from "../router";
import { Applied, Search, Toolbar } from "../ui/filters";
import { Card, Empty, Header } from "../ui/layout";
import { type Column, PAGE_SIZE, PagedTable, Table } from "../ui/table";
import { Time } from "../ui/time";

type Entry = Schemas["AuditEntry"];

const WHEN: Column<Entry> = ["When", ({ time }) => <Time at={time} />];
const NOTE: Column<Entry> = ["Note", ({ note }) => note, "text"];

const What = ({ entry: { action, detail } }: { entry: Entry }) => (
  <>
    {action.replaceAll("_", " ")}
    <small>{detail}</small>
  </>
);

function Target({ entry: { action, target, dag, run_id } }: { entry: Entry }) {
  if (!dag || action.startsWith("delete")) return <>{target}</>;
  return <a href={run_id ? to.run(dag, run_id) : to.dag(dag)}>{target}</a>;
}

export function Audit() {
  const { q, actor, dag, run_id, cursor } = useParams();
  return (
    <>
      <Header
        title="Audit trail"
        about="Who has changed what, newest first. An entry outlasts the run that it names."
      />
      <Card>
        <Toolbar>
          <Search label="Search the trail" />
          <Applied param="actor" label="By" />
          <Applied param="dag" label="DAG" />
          <Applied param="run_id" label="Run" />
        </Toolbar>
        <PagedTable<Entry>
          query={useQuery(read.audit, { q, actor, dag, run_id, cursor, limit: PAGE_SIZE })}
          id={(_, index) => index}
          columns={[
            WHEN,
            ["Who", ({ actor }) => <a href={here({ actor, cursor: null })}>{actor}</a>, "text under"],
            ["What", (entry) => <What entry={entry} />, "text"],
            ["Target", (entry) => <Target entry={entry} />, "text under"],
            NOTE,
          ]}
          empty={<Empty title="No such change is on record" />}
        />
      </Card>
    </>
  );
}

/** Who has triggered, cleared, marked or approved a run. */
export const RunHistory = ({ run: { dag, audit } }: { run: Run }) =>
  !audit?.length ? null : (
    <Card title="Who did what" aside={<a href={href(["audit"], { dag })}>The DAG's trail</a>}>
      <Table<Entry>
        rows={audit}
        id={(_, index) => index}
        columns={[
          WHEN,
          ["Who", ({ actor }) => actor, "text under"],
          ["What", (entry) => <What entry={entry} />, "text"],
          NOTE,
        ]}
      />
    </Card>
  );
