import { body, client } from "../api/client";
import { lineage } from "../api/reads";
import type { LedgerEntry } from "../api/types";
import { Loaded } from "../ui/layout";
import { Field, parseObject, Select, useFields } from "./fields";
import { Action, FormDialog } from "./form";
import { PreviewDialog, useDryRun } from "./preview";

function PublishDialog({ dataset = "" }: { dataset?: string }) {
  const [values, bind] = useFields({ dataset, partition: "", id: "", extra: "" });
  async function submit() {
    const event = {
      dataset: values.dataset,
      partition: values.partition || undefined,
      id: values.id || undefined,
      extra: parseObject("Extra", values.extra),
    };
    const { accepted } = await body(client.POST("/events", { body: event }));
    return accepted ? `Published to ${event.dataset}` : "An event with that id was there already, so nothing changed";
  }
  const about = "It starts or feeds every DAG that listens to the dataset.";
  return (
    <FormDialog title="Publish an event" about={about} verb="Publish" submit={submit}>
      <Field label="Dataset" required {...bind("dataset")} />
      <div class="fields">
        <Field label="Partition" hint="none" {...bind("partition")} />
        <Field label="Id" hint="a new one" {...bind("id")} />
      </div>
      <Field label="Extra" rows={4} hint="{}" {...bind("extra")} />
    </FormDialog>
  );
}

export const PublishButton = ({ dataset }: { dataset?: string }) => (
  <Action needs="publish" kind="primary" act={() => <PublishDialog dataset={dataset} />}>
    Publish
  </Action>
);

export function ReplayDialog({ event: { seq, dataset } }: { event: LedgerEntry }) {
  const [{ dag }, bind] = useFields({ dag: "" });
  // A replay has no dry run, and those that listen now may differ from those that did.
  const listeners = useDryRun(async () => {
    const { edges } = await lineage({ dataset, depth: 1 });
    return edges.filter((edge) => edge.kind === "triggers" && edge.dataset === dataset).map((edge) => edge.dag);
  }, dataset);
  async function submit() {
    await client.POST("/events/{seq}/replay", { params: { path: { seq } }, body: { dag: dag || null } });
    return `Replayed event ${seq}`;
  }
  const options = ["", ...(listeners.data ?? [])].map((id): [string, string] => [id, id || "Every DAG that listens"]);
  const about = `Publishes a copy to ${dataset}. The first keeps its fates.`;
  return (
    <FormDialog title={`Replay event ${seq}`} about={about} verb="Replay" disabled={!listeners.data} submit={submit}>
      <Select label="For" options={options} {...bind("dag")} />
      <div class="preview" aria-live="polite">
        <Loaded query={listeners}>
          {(all) => <strong>This will reach {dag || all.join(", ") || "no DAG"}.</strong>}
        </Loaded>
      </div>
    </FormDialog>
  );
}

/** One event, or else all that are pending for the DAG. */
export const DiscardDialog = ({ dag, seq }: { dag: string; seq?: number }) => (
  <PreviewDialog
    title={seq === undefined ? `Discard all that is pending for ${dag}` : `Discard event ${seq} for ${dag}`}
    about="A discarded event starts no run of this DAG. It stays in the ledger, and can be replayed."
    verb="Discard"
    done="Discarded"
    request={(dry_run) =>
      body(
        client.POST("/dags/{dag}/discard", {
          params: { path: { dag } },
          body: { seq: seq ?? null, dataset: null, partition: null, dry_run },
        }),
      )
    }
  />
);
