import { Field, useFields } from "../../actions/fields";
import { Action, FormDialog } from "../../actions/form";
import { client } from "../../api/client";
import { useQuery } from "../../api/query";
import * as read from "../../api/reads";
import type { Pool } from "../../api/types";
import { count, number } from "../../format";
import { Card, Header } from "../../ui/layout";
import { PagedTable, usePagedHere } from "../../ui/table";
import { None } from "../../ui/time";
import { Delete } from "./delete";

function PoolDialog({ pool }: { pool?: Pool }) {
  const initial = {
    name: pool?.name ?? "",
    slots: String(pool ? (pool.slots ?? -1) : ""),
    description: pool?.description ?? "",
  };
  const [{ name, slots, description }, bind] = useFields(initial);
  async function submit() {
    if (!/^(-1|\d+)$/.test(slots)) throw new Error("Slots must be a whole number, or -1 for unlimited.");
    const body = { slots: Number(slots), description: description || null };
    await client.PUT("/pools/{name}", { params: { path: { name } }, body });
    return `Stored pool ${name}`;
  }
  const about = "-1 slots are unlimited, and 0 holds its tasks back.";
  return (
    <FormDialog title={pool ? `Edit pool ${pool.name}` : "Add a pool"} about={about} verb="Save" submit={submit}>
      <div class="fields">
        {!pool && <Field label="Name" required {...bind("name")} />}
        <Field label="Slots" required {...bind("slots")} />
      </div>
      <Field label="Description" {...bind("description")} />
    </FormDialog>
  );
}

const Use = ({ pool: { used, slots } }: { pool: Pool }) => (
  <span class="row">
    <progress value={used} max={slots ?? Number.MAX_SAFE_INTEGER} aria-label="Slots in use" />
    {number(used)} of {slots == null ? "unlimited" : number(slots)}
  </span>
);

const Actions = ({ pool }: { pool: Pool }) => (
  <span class="row">
    {pool.name !== "default_pool" && (
      <Delete
        what={`pool ${pool.name}`}
        effect={`It has ${count(pool.used, "slot")} in use. Tasks that name it will not start until it is made again.`}
        request={() => client.DELETE("/pools/{name}", { params: { path: { name: pool.name } } })}
      />
    )}
    <Action needs="admin" kind="small" act={() => <PoolDialog pool={pool} />}>
      Edit
    </Action>
  </span>
);

export const Pools = () => (
  <>
    <Header title="Pools" about="A task holds its pool's slots while it is queued or running.">
      <Action needs="admin" kind="primary" act={() => <PoolDialog />}>
        Add pool
      </Action>
    </Header>
    <Card>
      <PagedTable
        query={usePagedHere(useQuery(read.pools), ({ name }) => name)}
        id={({ name }) => name}
        columns={[
          ["Pool", ({ name }) => <strong>{name}</strong>],
          ["In use", (pool) => <Use pool={pool} />],
          ["Description", ({ description }) => description ?? <None />, "minor text"],
          ["", (pool) => <Actions pool={pool} />, "end"],
        ]}
      />
    </Card>
  </>
);
