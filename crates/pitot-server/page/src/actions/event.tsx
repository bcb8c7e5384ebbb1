import { useRef } from "preact/hooks";
import { body, client } from "../api/client";
import * as read from "../api/reads";
import type { LedgerEntry } from "../api/types";
import { Field, parseObject, Select, useFields } from "./fields";
import { Action, at, FormDialog, type Terms } from "./form";
import { CommandDialog, PreviewDialog } from "./preview";

/** The most events that one page of the API holds. */
const MOST_FOUND = 1000;

function PublishDialog({ dataset = "" }: { dataset?: string }) {
  const [values, bind] = useFields({ dataset, partition: "", id: "", extra: "" });
  async function submit({ headers, note }: Terms) {
    const event = {
      dataset: values.dataset,
      partition: values.partition || undefined,
      id: values.id || undefined,
      extra: parseObject("Extra", values.extra),
    };
    const request = { headers, params: { query: { warn: true, note } }, body: event };
    const { accepted, warning } = await body(client.POST("/events", request));
    // The form stays, so that the name can be corrected.
    if (warning) throw new Error(`The event was stored, but ${warning}`);
    // Without an id, a duplicate is this form's own earlier try.
    return accepted || !event.id
      ? `Published to ${event.dataset}`
      : "An event with that id was there already, so nothing changed";
  }
  const about = "It starts or feeds every DAG that listens to the dataset.";
  return (
    <FormDialog title="Publish an event" about={about} verb="Publish" noted adds submit={submit}>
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
  async function listeners() {
    const { edges } = await read.lineage({ dataset, depth: 1 });
    return edges.filter((edge) => edge.kind === "triggers" && edge.dataset === dataset).map((edge) => edge.dag);
  }
  async function confirm(_: string[], terms: Terms) {
    await client.POST("/events/{seq}/replay", { ...at({ seq }, terms), body: { dag: dag || null } });
    return `Replayed event ${seq}`;
  }
  return (
    <PreviewDialog
      title={`Replay event ${seq}`}
      about={`Publishes a copy to ${dataset}. The first keeps its fates.`}
      verb="Replay"
      ask={listeners}
      show={(all) => (
        <>
          <Select
            label="For"
            options={["", ...all].map((id) => [id, id || "Every DAG that listens"])}
            {...bind("dag")}
          />
          <p>
            <strong>This will reach {dag || all.join(", ") || "no DAG"}.</strong>
          </p>
        </>
      )}
      confirm={confirm}
    />
  );
}

interface DiscardProps {
  dag: string;
  seq?: number;
  filter?: Parameters<typeof read.events>[0];
}

/** One event, or else all that are pending for the DAG and pass the filter. */
export function DiscardDialog({ dag, seq, filter = {} }: DiscardProps) {
  const { dataset, partition, pending_for: _, ...search } = filter;
  const found = useRef<number[] | null>(null);
  async function request(dry_run: boolean, terms?: Terms) {
    // A discard knows datasets and partitions. For any other filter, it names the events that the preview found.
    if (dry_run && Object.values(search).some(Boolean)) {
      found.current = (await read.events({ ...filter, limit: MOST_FOUND })).items.map((event) => event.seq);
    }
    const selected = { seq: seq ?? null, seqs: found.current, dataset: dataset ?? null, partition: partition ?? null };
    return body(client.POST("/dags/{dag}/discard", { ...at({ dag }, terms), body: { ...selected, dry_run } }));
  }
  const isFiltered = [dataset, partition, ...Object.values(search)].some(Boolean);
  const all = isFiltered ? "the pending events that match the filter" : "all that is pending";
  return (
    <CommandDialog
      title={`Discard ${seq === undefined ? all : `event ${seq}`} for ${dag}`}
      about="A discarded event starts no run of this DAG. It stays in the ledger, and can be replayed."
      verb="Discard"
      done="Discarded"
      request={request}
    />
  );
}
