import { Check, Field, parseObject, useFields } from "../../actions/fields";
import { FormDialog } from "../../actions/form";
import { body, client } from "../../api/client";
import type { Connection } from "../../api/types";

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
  async function submit() {
    const { id, port, extra, dropPassword, password, ...texts } = values;
    // The server replaces a connection whole, so a secret that is not given again would be lost.
    if ([extra, ...Object.values(texts)].some((text) => text.includes(MASK))) {
      throw new Error(`Replace each ${MASK} with its secret, which cannot be read back.`);
    }
    if (!/^\d*$/.test(port)) throw new Error("Port must be a whole number.");
    const given = Object.entries({ ...texts, password: dropPassword ? "" : password }).filter(([, text]) => text);
    const fields = {
      ...Object.fromEntries(given),
      port: Number(port) || undefined,
      extra: parseObject("Extra", extra),
    };
    return (await body(client.PUT("/connections/{id}", { params: { path: { id } }, body: fields }))).message;
  }
  const hadPassword = Boolean(connection?.password);
  return (
    <FormDialog
      title={connection ? `Edit connection ${connection.id}` : "Add a connection"}
      about={connection && "Saving replaces all of it. Secrets cannot be read back, so give them again."}
      verb="Save"
      submit={submit}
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
        <Field label="Password" secret required={hadPassword && !values.dropPassword} {...bind("password")} />
      </div>
      {hadPassword && <Check label="It no longer has a password" {...bind("dropPassword")} />}
      <Field label="Extra" rows={3} hint="{}" {...bind("extra")} />
      <Field label="Description" {...bind("description")} />
    </FormDialog>
  );
}
