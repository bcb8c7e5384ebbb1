import { body, client } from "../api/client";
import type { Backfill, BackfillPlan, DagDetail, Schemas } from "../api/types";
import { count, date, number } from "../format";
import { href } from "../router";
import { Check, Field, parseObject, Select, useFields } from "./fields";
import { at, ifMatch, type Outcome, type Terms } from "./form";
import { Chips, CommandDialog, PreviewDialog } from "./preview";

const TYPING_MS = 250;

const REPROCESS: [Schemas["Reprocess"], string][] = [
  ["none", "Leave them"],
  ["failed", "Run the failed ones again"],
  ["completed", "Run all again"],
];

function Plan({ plan: { create, rerun, leave, dates, timezone, paused } }: { plan: BackfillPlan }) {
  const names = dates.map(
    ({ logical_date, action }) => date(logical_date, timezone) + (action === "create" ? "" : ` (${action})`),
  );
  const which =
    dates.length < create + rerun + leave ? `The first ${number(dates.length)} logical dates` : "Logical dates";
  return (
    <>
      <strong>
        This will create {count(create, "run")}, rerun {number(rerun)} and leave {number(leave)}.
      </strong>
      {paused && <p class="warning">The DAG is paused, so these runs will stay queued until it is unpaused.</p>}
      <Chips title={`${which}, in ${timezone}:`} names={names} />
    </>
  );
}

export function BackfillDialog({ dag }: { dag: DagDetail }) {
  const reprocess = "none" as Schemas["Reprocess"];
  const [values, bind] = useFields({ from: "", to: "", reprocess, atOnce: "10", backwards: false, conf: "" });
  function request(dry_run: boolean, terms?: Terms) {
    const { atOnce, conf, ...rest } = values;
    if (!/^\d+$/.test(atOnce)) throw new Error("Runs at once must be a whole number.");
    const wanted = { ...rest, max_active_runs: Number(atOnce), conf: conf ? parseObject("Conf", conf) : null, dry_run };
    return body(client.POST("/dags/{dag}/backfills", { ...at({ dag: dag.dag }, terms), body: wanted }));
  }
  async function confirm({ preview }: BackfillPlan, terms: Terms): Promise<Outcome> {
    const { create, rerun } = await request(false, ifMatch(terms, preview));
    return [`Backfilling ${count(create + rerun, "run")}`, href(["backfills"])];
  }
  const ready = values.from && values.to;
  return (
    <PreviewDialog
      title={`Backfill ${dag.dag}`}
      about={`Logical dates, inclusive, in ${dag.timezone} unless they have an offset.`}
      verb="Start backfill"
      ask={() => (ready ? request(true) : undefined)}
      options={values}
      delayMs={TYPING_MS}
      missing={ready ? undefined : "Give both dates to see the plan."}
      show={(plan) => <Plan plan={plan} />}
      isEmpty={({ create, rerun }) => create + rerun === 0}
      confirm={confirm}
    >
      <div class="fields">
        <Field label="From" hint="YYYY-MM-DD" required {...bind("from")} />
        <Field label="To" hint="YYYY-MM-DD" required {...bind("to")} />
      </div>
      <div class="fields">
        <Select label="Dates that have a run" options={REPROCESS} {...bind("reprocess")} />
        <Field label="Runs at once" required {...bind("atOnce")} />
      </div>
      <Field label="Conf" rows={2} hint="{}" {...bind("conf")} />
      <Check label="Newest first" {...bind("backwards")} />
    </PreviewDialog>
  );
}

export const CancelBackfillDialog = ({ backfill: { id, dag } }: { backfill: Backfill }) => (
  <CommandDialog
    title={`Cancel backfill ${id} of ${dag}`}
    about="Cancels its unfinished runs. Those that have ended stay as they are."
    verb="Cancel backfill"
    done="Cancelled"
    request={(dry_run, terms) =>
      body(client.POST("/backfills/{id}/cancel", { ...at({ id }, terms), body: { dry_run } }))
    }
  />
);
