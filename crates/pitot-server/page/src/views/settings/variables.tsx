import { Field, useFields } from "../../actions/fields";
import { Action, at, type Terms } from "../../actions/form";
import { body, client } from "../../api/client";
import { useQuery } from "../../api/query";
import * as read from "../../api/reads";
import type { Variable } from "../../api/types";
import { Search, Toolbar } from "../../ui/filters";
import { Card, Empty, Header } from "../../ui/layout";
import { PagedTable, usePagedHere } from "../../ui/table";
import { Delete } from "./delete";
import { SettingDialog } from "./setting-dialog";

const SHOWN_CHARACTERS = 300;

function VariableDialog({ variable }: { variable?: Variable }) {
  const isSecret = variable?.secret;
  const [{ key, value }, bind] = useFields({
    key: variable?.key ?? "",
    value: isSecret ? "" : (variable?.value ?? ""),
  });
  const save = async (terms: Terms) =>
    (await body(client.PUT("/variables/{key}", { ...at({ key }, terms), body: { value } }))).message;
  const about = variable?.value.includes("***")
    ? `Secrets cannot be read back. ${isSecret ? "Give the new value." : "Each *** that you leave keeps its secret."}`
    : "A key that holds a word such as password, secret or token makes the value a secret.";
  return (
    <SettingDialog
      kind="variable"
      name={key}
      opened={variable}
      list={read.variables}
      nameOf={(one) => one.key}
      contentOf={(one) => one.error ?? one.value}
      {...{ about, save }}
    >
      {!variable && <Field label="Key" required {...bind("key")} />}
      <Field label="Value" rows={5} required={isSecret} {...bind("value")} />
    </SettingDialog>
  );
}

const Actions = ({ variable }: { variable: Variable }) =>
  variable.source === "environment" ? (
    <span class="muted">set in the environment</span>
  ) : (
    <span class="row">
      <Delete
        what={`variable ${variable.key}`}
        effect="Templates that read it without a default will fail. Its value cannot be brought back."
        request={() => client.DELETE("/variables/{key}", { params: { path: { key: variable.key } } })}
      />
      <Action needs="admin" kind="small" act={() => <VariableDialog variable={variable} />}>
        Edit
      </Action>
    </span>
  );

const Shown = ({ variable: { value, error } }: { variable: Variable }) =>
  error ? (
    <span class="bad-text">Error: {error}</span>
  ) : (
    <code>{value.length > SHOWN_CHARACTERS ? `${value.slice(0, SHOWN_CHARACTERS)}…` : value}</code>
  );

export const Variables = () => (
  <>
    <Header title="Variables" about="Named texts for templates. Secrets can be written, but not read back.">
      <Action needs="admin" kind="primary" act={() => <VariableDialog />}>
        Add variable
      </Action>
    </Header>
    <Card>
      <Toolbar>
        <Search label="Search by key" />
      </Toolbar>
      <PagedTable
        query={usePagedHere(useQuery(read.variables), ({ key }) => key)}
        id={({ key }) => key}
        columns={[
          ["Key", ({ key }) => <strong>{key}</strong>],
          ["Value", (variable) => <Shown variable={variable} />, "text"],
          ["", (variable) => <Actions variable={variable} />, "end"],
        ]}
        empty={
          <Empty title="No variables here">
            Add one, or bring Airflow's with <code>pitot variables import FILE</code>.
          </Empty>
        }
      />
    </Card>
  </>
);
