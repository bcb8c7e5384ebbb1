import { Action, at, FormDialog, type Terms } from "../actions/form";
import { body, client } from "../api/client";
import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { StandaloneWait } from "../api/types";
import { count } from "../format";
import { here, useParams } from "../router";
import { Card, Loaded, Note } from "../ui/layout";
import { type Column, Table } from "../ui/table";
import { Since, Time } from "../ui/time";
import { LastSaw, NextCheck } from "../why/reasons";

const SHOWN = 10;
const MOST_SHOWN = 1000;

function CancelDialog({ id }: { id: string }) {
  async function submit(terms: Terms) {
    const { state } = await body(client.POST("/waits/{id}/cancel", at({ id }, terms)));
    return state === "cancelled" ? `Cancelled ${id}` : `${id} had ended already`;
  }
  return (
    <FormDialog title={`Cancel ${id}`} verb="Cancel the wait" danger noted submit={submit}>
      <p>Its creator learns that it was cancelled. A cancelled wait cannot be resumed.</p>
    </FormDialog>
  );
}

const COLUMNS: Column<StandaloneWait>[] = [
  [
    "Wait",
    ({ id, owner }) => (
      <>
        <strong>{id}</strong>
        <small>{owner}</small>
      </>
    ),
  ],
  [
    "Seeks",
    ({ check, kind, shared_by }) => (
      <>
        {check?.seeks}
        <small>
          {kind}
          {shared_by && shared_by > 1 ? ` · shared by ${count(shared_by, "wait")}` : ""}
        </small>
      </>
    ),
    "text",
  ],
  ["Last saw", ({ check }) => check && <LastSaw check={check} />, "text under"],
  [
    "Next",
    ({ check, deadline }) => (
      <>
        {check && <NextCheck check={check} />}
        <small class="nowrap">
          gives up <Time at={deadline} />
        </small>
      </>
    ),
    "minor",
  ],
  ["Waited", ({ created_at }) => <Since at={created_at} />, "end minor"],
  [
    "",
    ({ id }) => (
      <Action kind="small" act={() => <CancelDialog id={id} />}>
        Cancel
      </Action>
    ),
    "end",
  ],
];

/** The waits that clients have created without a DAG, and that have not ended. */
export function StandaloneWaits() {
  const { standalone } = useParams();
  const limit = standalone ? MOST_SHOWN : SHOWN;
  return (
    <Loaded query={useQuery(read.standaloneWaits, { state: "waiting" as const, limit })}>
      {({ items, next }) =>
        items.length > 0 && (
          <Card title="Waits without a DAG">
            <Table rows={items} id={({ id }) => id} columns={COLUMNS} />
            {next && (
              <Note>
                The newest {limit}. {!standalone && <a href={here({ standalone: "all" })}>Show more</a>}
              </Note>
            )}
          </Card>
        )
      }
    </Loaded>
  );
}
