import { Action } from "../../actions/form";
import { body, client } from "../../api/client";
import { useQuery } from "../../api/query";
import * as read from "../../api/reads";
import type { Connection } from "../../api/types";
import { Search, Toolbar } from "../../ui/filters";
import { Card, Empty, Header } from "../../ui/layout";
import { PagedTable, usePagedHere } from "../../ui/table";
import { None } from "../../ui/time";
import { ConnectionDialog } from "./connection-dialog";
import { Delete } from "./delete";

function Actions({ connection }: { connection: Connection }) {
  const params = { path: { id: connection.id } };
  const test = async () =>
    `${connection.id}: ${(await body(client.POST("/connections/{id}/test", { params }))).message}`;
  return (
    <span class="row">
      {connection.source === "environment" ? (
        <span class="muted">set in the environment</span>
      ) : (
        <>
          <Delete
            what={`connection ${connection.id}`}
            effect="Tasks, waits and watchers that use it will fail. Its secrets cannot be brought back."
            request={() => client.DELETE("/connections/{id}", { params })}
          />
          <Action needs="admin" kind="small" act={() => <ConnectionDialog connection={connection} />}>
            Edit
          </Action>
        </>
      )}
      <Action needs="admin" kind="small" act={test}>
        Test
      </Action>
    </span>
  );
}

function Address({ connection: { host, port, schema, error } }: { connection: Connection }) {
  const address = `${host ?? ""}${port ? `:${port}` : ""}${schema ? `/${schema}` : ""}`;
  if (error) return <span class="bad-text">Error: {error}</span>;
  return address ? <code>{address}</code> : <None />;
}

export const Connections = () => (
  <>
    <Header
      title="Connections"
      about="Where services are, and how to sign in. Secrets can be written, but not read back."
    >
      <Action needs="admin" kind="primary" act={() => <ConnectionDialog />}>
        Add connection
      </Action>
    </Header>
    <Card>
      <Toolbar>
        <Search label="Search by id" />
      </Toolbar>
      <PagedTable
        query={usePagedHere(useQuery(read.connections), ({ id }) => id)}
        id={({ id }) => id}
        columns={[
          [
            "Id",
            ({ id, description }) => (
              <>
                <strong>{id}</strong>
                <small>{description}</small>
              </>
            ),
          ],
          ["Type", ({ conn_type }) => conn_type],
          ["Address", (connection) => <Address connection={connection} />, "text minor"],
          ["Login", ({ login }) => login ?? <None />, "minor"],
          ["Password", ({ password }) => (password ? "set" : <None />), "minor"],
          ["", (connection) => <Actions connection={connection} />, "end"],
        ]}
        empty={
          <Empty title="No connections here">
            Add one, or bring Airflow's with <code>pitot connections import FILE</code>.
          </Empty>
        }
      />
    </Card>
  </>
);
