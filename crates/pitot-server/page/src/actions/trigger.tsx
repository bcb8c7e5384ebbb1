import { body, client } from "../api/client";
import { parseJson } from "../api/json";
import type { DagDetail } from "../api/types";
import { to } from "../router";
import { Check, Field, parseObject, Select, useFields } from "./fields";
import { at, FormDialog, type Outcome, type Terms } from "./form";

const MASK = "***";
const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[+-]?\d+)?$/i;

/** The parts of a JSON Schema that choose a param's field. The server checks the whole schema. */
interface Schema {
  type?: string | string[];
  enum?: unknown[];
  anyOf?: unknown[];
  oneOf?: unknown[];
  format?: string;
  description?: string;
}

interface Param {
  name: string;
  schema: Schema;
  /** Whether its field holds the value itself, and not its JSON. */
  isText: boolean;
  /** What its field holds for the default. */
  initial: string;
}

function paramsOf({ params, param_schemas }: DagDetail): Param[] {
  return Object.keys({ ...params, ...param_schemas }).map((name) => {
    const value = params[name] ?? null;
    const schema = (param_schemas[name] ?? {}) as Schema;
    const mayBeText = value === null && [schema.type].flat().includes("string");
    const isText = !schema.enum && (typeof value === "string" || mayBeText);
    return { name, schema, isText, initial: isText ? String(value ?? "") : JSON.stringify(value) };
  });
}

function ParamField({ param, value, set }: { param: Param; value: string; set: (value: string) => void }) {
  const { name, schema, isText, initial } = param;
  const field = { label: name, value, set };
  if (schema.enum) {
    const choices = new Set([initial, ...schema.enum.map((choice) => JSON.stringify(choice))]);
    return <Select {...field} options={[...choices].map((json) => [json, json.replace(/^"(.*)"$/, "$1")])} />;
  }
  if (!isText && ["true", "false"].includes(initial)) {
    return <Check label={name} value={value === "true"} set={(isOn) => set(String(isOn))} />;
  }
  const isLong = isText ? initial.includes("\n") : /^[[{]/.test(initial);
  const hint = schema.description ?? schema.format ?? [schema.type ?? []].flat().join(" or ");
  return <Field {...field} hint={hint} rows={isLong ? 3 : undefined} />;
}

/** Whether only a number will do. The schema decides, or the default if the schema names no types. */
function needsNumber({ schema, isText, initial }: Param) {
  if (isText || schema.enum || schema.anyOf || schema.oneOf) return false;
  if (!schema.type) return JSON_NUMBER.test(initial);
  return [schema.type].flat().every((type) => type === "number" || type === "integer");
}

function readParam(param: Param, text: string) {
  const { name, isText } = param;
  if (needsNumber(param) && !JSON_NUMBER.test(text.trim())) throw new Error(`${name} must be a number, such as 7.`);
  try {
    return isText ? text : parseJson(text);
  } catch {
    throw new Error(`${name} must be JSON, such as 7, "text" or [1, 2].`);
  }
}

/** The keys of a conf that is being typed, once it is JSON. */
function keysOf(conf: string) {
  try {
    return Object.keys(parseObject("Conf", conf));
  } catch {
    return [];
  }
}

export function TriggerDialog({ dag }: { dag: DagDetail }) {
  const params = paramsOf(dag);
  const names = params.map(({ name }) => name);
  const [texts, bindParam] = useFields(Object.fromEntries(params.map(({ name, initial }) => [name, initial])));
  const [values, bind] = useFields({ conf: "", date: "", partition: "", id: "", isMeant: false });
  // A DAG without params may read any key.
  const strangers = names.length > 0 ? keysOf(values.conf).filter((key) => !names.includes(key)) : [];
  async function submit(terms: Terms): Promise<Outcome> {
    // A default that is sent counts as outside text, and a masked one would replace its secret.
    const changed = params.filter(({ name, initial }) => texts[name] !== initial);
    const twice = changed.find(({ name }) => keysOf(values.conf).includes(name));
    if (twice) throw new Error(`${twice.name} is set both in its own field and in Conf. Take it out of Conf.`);
    const given = changed.map((param) => [param.name, readParam(param, texts[param.name] ?? "")]);
    const conf = { ...Object.fromEntries(given), ...parseObject("Conf", values.conf) };
    const masked = params.find(
      ({ name, initial }) => initial.includes(MASK) && JSON.stringify(conf[name])?.includes(MASK),
    );
    if (masked) throw new Error(`${masked.name} holds a secret. Leave it as it was, or replace each ${MASK}.`);
    const wanted = {
      conf: Object.keys(conf).length > 0 ? conf : undefined,
      logical_date: values.date.trim() || null,
      partition: values.partition.trim() || null,
      run_id: values.id.trim() || null,
    };
    const run = await body(client.POST("/dags/{dag}/runs", { ...at({ dag: dag.dag }, terms), body: wanted }));
    return [`Triggered ${run.run_id}`, to.run(run.dag, run.run_id)];
  }
  const about =
    dag.home === "airflow"
      ? "The DAG runs in Airflow, so the run will be executed there."
      : dag.paused && "The DAG is paused, so the run will stay queued until it is unpaused.";
  const disabled = strangers.length > 0 && !values.isMeant;
  return (
    <FormDialog title={`Trigger ${dag.dag}`} verb="Trigger" noted {...{ about, disabled, submit }}>
      {params.map((param) => (
        <ParamField key={param.name} param={param} {...bindParam(param.name)} value={texts[param.name] ?? ""} />
      ))}
      <Field label="Conf" hint={names.length > 0 ? "Other keys, as JSON" : "{}"} rows={2} {...bind("conf")} />
      {strangers.length > 0 && (
        <div class="warning" role="alert">
          This DAG has no param {strangers.join(" or ")}. Its params are {names.join(", ")}.
          <Check label="Send it all the same" {...bind("isMeant")} />
        </div>
      )}
      <div class="fields">
        <Field label="Logical date (UTC)" hint="now" {...bind("date")} />
        <Field label="Partition" hint="none" {...bind("partition")} />
        <Field label="Run id" hint="manual__…" {...bind("id")} />
      </div>
    </FormDialog>
  );
}
