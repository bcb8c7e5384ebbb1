import { useQuery } from "../api/query";
import * as read from "../api/reads";
import { to, useParams } from "../router";
import { Card, Empty, Header, Value } from "../ui/layout";
import { State } from "../ui/state";
import { PAGE_SIZE, PagedTable } from "../ui/table";
import { Time } from "../ui/time";

export const DeadLetters = () => (
  <>
    <Header title="Dead letters" about="Input that could not become an event, and had nobody to answer to." />
    <Card>
      <PagedTable
        query={useQuery(read.deadLetters, { cursor: useParams().cursor, limit: PAGE_SIZE })}
        id={({ time, excerpt }) => `${time}/${excerpt}`}
        columns={[
          ["When", ({ time }) => <Time at={time} />],
          ["From", ({ origin }) => origin, "minor"],
          [
            "Reason",
            ({ reason, resolved_by }) => (
              <>
                {reason}
                {resolved_by && (
                  <small>
                    <State state="success" text="resolved" /> It became{" "}
                    <a href={to.event(resolved_by)}>event #{resolved_by}</a>.
                  </small>
                )}
              </>
            ),
            "text",
          ],
          ["Start of the input", ({ excerpt }) => <Value value={excerpt} />, "text"],
        ]}
        empty={
          <Empty title="No dead letters">
            A message that cannot be read, or a file that fails its watcher's <code>partition</code>, would be here.
          </Empty>
        }
      />
    </Card>
  </>
);
