import { body, client } from "../api/client";
import type { Backfill, BackfillPlan, DagDetail, Schemas } from "../api/types";
import { count, date, number } from "../format";
import { go, href } from "../router";
import { Loaded } from "../ui/layout";
import { Check, Field, parseObject, Select, useFields } from "./fields";
import { FormDialog } from "./form";
import { PreviewDialog, useDryRun } from "./preview";

const DATES_SHOWN = 30;
const TYPING_MS = 250;

const REPROCESS: [Schemas["Reprocess"], string][] = [
  ["none", "Leave them"],
  ["failed", "Run the failed ones again"],
  ["completed", "Run all again"],
];

function Plan({ plan: { create, rerun, leave, dates } }: { plan: BackfillPlan }) {
  const more = create + rerun + leave - DATES_SHOWN;
  return (
    <>
      <strong>
        This will create {count(create, "run")}, rerun {number(rerun)} and leave {number(leave)}.
      </strong>
      <ul class="chips">
        {dates.slice(0, DATES_SHOWN).map(({ logical_date, action }) => (
          <li key={logical_date}>
            {date(logical_date)} {action !== "create" && `(${action})`}
          </li>
        ))}
        {more > 0 && <li>and {number(more)} more</li>}
      </ul>
    </>
  );
}

export function BackfillDialog({ dag }: { dag: DagDetail }) {
  const reprocess = "none" as Schemas["Reprocess"];
  const [values, bind] = useFields({ from: "", to: "", reprocess, atOnce: "10", backwards: false, conf: "" });
  function request(dry_run: boolean) {
    const { atOnce, conf, ...rest } = values;
    if (!/^\d+$/.test(atOnce)) throw new Error("Runs at once must be a whole number.");
    const wanted = { ...rest, max_active_runs: Number(atOnce), conf: conf ? parseObject("Conf", conf) : null, dry_run };
    return body(client.POST("/dags/{dag}/backfills", { params: { path: { dag: dag.dag } }, body: wanted }));
  }
  const ready = values.from && values.to;
  const preview = useDryRun(() => (ready ? request(true) : undefined), values, TYPING_MS);
  async function submit() {
    const { create, rerun } = await request(false);
    go(href(["backfills"]));
    return `Backfilling ${count(create + rerun, "run")}`;
  }
  return (
    <FormDialog
      title={`Backfill ${dag.dag}`}
      about={`Logical dates, inclusive, in ${dag.timezone} unless they have an offset. A date alone means its midnight.`}
      verb="Start backfill"
      disabled={!preview.data || preview.data.create + preview.data.rerun === 0}
      submit={submit}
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
      <div class="preview" aria-live="polite">
        {ready ? <Loaded query={preview}>{(plan) => <Plan plan={plan} />}</Loaded> : "Give both dates to see the plan."}
      </div>
    </FormDialog>
  );
}

export const CancelBackfillDialog = ({ backfill: { id, dag } }: { backfill: Backfill }) => (
  <PreviewDialog
    title={`Cancel backfill ${id} of ${dag}`}
    about="Cancels its unfinished runs. Those that have ended stay as they are."
    verb="Cancel backfill"
    done="Cancelled"
    request={(dry_run) => body(client.POST("/backfills/{id}/cancel", { params: { path: { id } }, body: { dry_run } }))}
  />
);
