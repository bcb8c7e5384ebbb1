import { Check, Field, parseObject, useFields } from "../../actions/fields";
import { at, type Terms } from "../../actions/form";
import { body, client } from "../../api/client";
import * as read from "../../api/reads";
import type { Connection } from "../../api/types";
import { SettingDialog } from "./setting-dialog";

const MASK = "***";

function initial(connection?: Connection) {
  const extra = JSON.stringify(connection?.extra ?? {}, null, 2);
  return {
    id: connection?.id ?? "",
    conn_type: connection?.conn_type ?? "",
    host: connection?.host ?? "",
    port: String(connection?.port ?? ""),
    schema: connection?.schema ?? "",
    login: connection?.login ?? "",
    password: "",
    description: connection?.description ?? "",
    extra: extra === "{}" ? "" : extra,
    dropPassword: false,
  };
}

export function ConnectionDialog({ connection }: { connection?: Connection }) {
  const [values, bind] = useFields(initial(connection));
  const hadPassword = Boolean(connection?.password);
  async function save(terms: Terms) {
    const { id, port, extra, dropPassword, password, ...texts } = values;
    if (!/^\d*$/.test(port)) throw new Error("Port must be a whole number.");
    // The server keeps each secret whose mask comes back.
    const kept = password || (hadPassword ? MASK : "");
    const given = Object.entries({ ...texts, password: dropPassword ? "" : kept }).filter(([, text]) => text);
    const fields = {
      ...Object.fromEntries(given),
      port: Number(port) || undefined,
      extra: parseObject("Extra", extra),
    };
    return (await body(client.PUT("/connections/{id}", { ...at({ id }, terms), body: fields }))).message;
  }
  return (
    <SettingDialog
      kind="connection"
      name={values.id}
      opened={connection}
      about={connection && `Secrets cannot be read back. Each ${MASK} that you leave keeps its secret.`}
      list={read.connections}
      nameOf={({ id }) => id}
      save={save}
    >
      <div class="fields">
        {!connection && <Field label="Id" required {...bind("id")} />}
        <Field label="Type" hint="postgres, aws, http…" required {...bind("conn_type")} />
      </div>
      <div class="fields">
        <Field label="Host" {...bind("host")} />
        <Field label="Port" {...bind("port")} />
        <Field label="Schema" {...bind("schema")} />
      </div>
      <div class="fields">
        <Field label="Login" {...bind("login")} />
        <Field label="Password" secret hint={hadPassword ? "unchanged" : undefined} {...bind("password")} />
      </div>
      {hadPassword && <Check label="It no longer has a password" {...bind("dropPassword")} />}
      <Field label="Extra" rows={3} hint="{}" {...bind("extra")} />
      <Field label="Description" {...bind("description")} />
    </SettingDialog>
  );
}
