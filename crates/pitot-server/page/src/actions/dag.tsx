import { body, client } from "../api/client";
import type { Dag, DagDetail } from "../api/types";
import { count } from "../format";
import { go, to } from "../router";
import { Field, parseObject, useFields } from "./fields";
import { Action, FormDialog } from "./form";
import { PreviewDialog } from "./preview";

/** Leaves out a param whose number the browser has rounded, since that would replace the true one. */
function prefill(params: object) {
  const rounded = (value: unknown): boolean =>
    typeof value === "object" && value
      ? Object.values(value).some(rounded)
      : Number.isInteger(value) && !Number.isSafeInteger(value);
  return JSON.stringify(Object.fromEntries(Object.entries(params).filter(([, value]) => !rounded(value))), null, 2);
}

export function TriggerDialog({ dag }: { dag: DagDetail }) {
  const [values, bind] = useFields({ conf: prefill(dag.params), date: "", partition: "", id: "" });
  async function submit() {
    const wanted = {
      conf: parseObject("Conf", values.conf),
      logical_date: values.date.trim() || null,
      partition: values.partition.trim() || null,
      run_id: values.id.trim() || null,
    };
    const run = await body(client.POST("/dags/{dag}/runs", { params: { path: { dag: dag.dag } }, body: wanted }));
    go(to.run(run.dag, run.run_id));
    return `Triggered ${run.run_id}`;
  }
  const about = dag.paused && "The DAG is paused, so the run will stay queued until it is unpaused.";
  return (
    <FormDialog title={`Trigger ${dag.dag}`} about={about} verb="Trigger" submit={submit}>
      <Field label="Conf" rows={7} {...bind("conf")} />
      <div class="fields">
        <Field label="Logical date (UTC)" hint="now" {...bind("date")} />
        <Field label="Partition" hint="none" {...bind("partition")} />
        <Field label="Run id" hint="manual__…" {...bind("id")} />
      </div>
    </FormDialog>
  );
}

export function PauseButton({ dag: { dag, paused }, kind }: { dag: Pick<Dag, "dag" | "paused">; kind?: "small" }) {
  async function act() {
    const route = paused ? "/dags/{dag}/unpause" : "/dags/{dag}/pause";
    const { owed_runs } = await body(client.POST(route, { params: { path: { dag } } }));
    return `${paused ? "Unpaused" : "Paused"} ${dag}${owed_runs ? `, which is owed ${count(owed_runs, "run")}` : ""}`;
  }
  return (
    <Action dag={dag} kind={kind} act={act}>
      {paused ? "Unpause" : "Pause"}
    </Action>
  );
}

export const CancelDagDialog = ({ dag }: { dag: string }) => (
  <PreviewDialog
    title={`Cancel all of ${dag}`}
    about="Fails every unfinished run, and drops pending events and owed runs. New ones still come unless it is paused."
    verb="Cancel all"
    done="Cancelled"
    request={(dry_run) => body(client.POST("/dags/{dag}/cancel", { params: { path: { dag } }, body: { dry_run } }))}
  />
);
