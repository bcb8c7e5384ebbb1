import { useState } from "preact/hooks";
import { messageOf } from "../api/client";
import { useCan } from "../api/session";
import type { Run, Touched } from "../api/types";
import { count } from "../format";
import type { Column } from "../ui/table";
import { Action, ifMatch, type Terms } from "./form";
import { isRefusal, PreviewDialog, summary, TouchedTasks } from "./preview";
import { CANCEL, DELETE, type RunAction, useClear, useMark } from "./run";

const nameOf = ({ dag, run_id }: Run) => `${dag}/${run_id}`;

/** What an action does to one run, or why it is refused. */
interface Effect {
  run: Run;
  touched?: Touched;
  refusal?: string;
}

/** A refusal concerns only its own run. Any other failure is thrown. */
const effectOf = (run: Run, answer: Promise<Touched>): Promise<Effect> =>
  answer.then(
    (touched) => ({ run, touched }),
    (error) => (isRefusal(error) ? { run, refusal: messageOf(error) } : Promise.reject(error)),
  );

const touching = (effects: Effect[]) => effects.filter(({ touched }) => touched?.runs);

const Effects = ({ effects }: { effects: Effect[] }) => (
  <>
    <strong>This will touch {count(touching(effects).length, "run")}.</strong>
    {effects.map(({ run, touched, refusal }) =>
      touched?.tasks.length ? (
        <details key={nameOf(run)} open={effects.length <= 5}>
          <summary>
            {nameOf(run)}: {summary({ ...touched, runs: 0 })}
          </summary>
          <TouchedTasks touched={touched} />
        </details>
      ) : (
        <p key={nameOf(run)} class={touched?.runs ? undefined : "muted"}>
          {nameOf(run)}
          {!touched?.runs && ` is left alone: ${refusal ?? "it has nothing to change"}`}
        </p>
      ),
    )}
  </>
);

interface Props {
  runs: Run[];
  /** Called with each run that has been dealt with. */
  drop: (run: Run) => void;
}

/** Sends each run its own request, which is held to its own preview. */
function ManyDialog({ runs, drop, action: { verb, done, about, options, fields, on } }: Props & { action: RunAction }) {
  // Ending a run lets a queued one start, so those go first. Otherwise the oldest go first, as they ran.
  const rank = (run: Run) => (run.state === "queued" ? 0 : 1);
  const ordered = runs.toSorted((a, b) => rank(a) - rank(b) || Date.parse(a.created_at) - Date.parse(b.created_at));
  const [finished] = useState(() => new Set<Run>());
  async function confirm(shown: Effect[], terms: Terms) {
    const refusals = [];
    for (const { run, touched } of touching(shown).filter(({ run }) => !finished.has(run))) {
      const { refusal } = await effectOf(run, on(run)(false, ifMatch(terms, touched?.preview)));
      if (refusal) {
        refusals.push(`${nameOf(run)}: ${refusal}`);
      } else {
        finished.add(run);
        drop(run);
      }
    }
    const said = `${done} ${count(finished.size, "run")}`;
    if (refusals.length > 0) throw new Error(`${said}, but not ${refusals.length} more. ${refusals[0]}.`);
    return said;
  }
  return (
    <PreviewDialog
      {...{ about, options, confirm }}
      title={`${verb} ${count(runs.length, "run")}`}
      verb={`${verb} runs`}
      danger
      ask={() => Promise.all(ordered.filter((run) => !finished.has(run)).map((run) => effectOf(run, on(run)(true))))}
      isEmpty={(effects) => touching(effects).length === 0}
      show={(effects) => <Effects effects={effects} />}
    >
      {fields}
    </PreviewDialog>
  );
}

function ClearMany(props: Props) {
  return <ManyDialog {...props} action={useClear(props.runs.every(({ state }) => state === "failed"))} />;
}

function MarkMany(props: Props) {
  return <ManyDialog {...props} action={useMark()} />;
}

/** A column of boxes for a list of runs, and the actions on those that are ticked and in view. */
export function useRunSelection(inView: Run[] = [], dag?: string) {
  const [ticked, setTicked] = useState<string[]>([]);
  const mayAct = useCan("operate", dag);
  const runs = inView.filter((run) => ticked.includes(nameOf(run)));
  function tick(changed: Run[], isTicked: boolean) {
    const names = changed.map(nameOf);
    setTicked((before) => [...before.filter((name) => !names.includes(name)), ...(isTicked ? names : [])]);
  }
  const box = (label: string, covered: Run[]) => (
    <label class="check">
      <input
        type="checkbox"
        aria-label={label}
        checked={covered.every((run) => runs.includes(run))}
        onChange={(event) => tick(covered, event.currentTarget.checked)}
      />
    </label>
  );
  const column: Column<Run> = [box("Select all runs", inView), (run) => box(`Select ${run.run_id}`, [run]), "tick"];
  const props = { runs, drop: (run: Run) => tick([run], false) };
  const bar = runs.length > 0 && (
    <div class="toolbar">
      <strong>{count(runs.length, "run")} selected</strong>
      <Action act={() => <ClearMany {...props} />}>Clear</Action>
      <Action act={() => <MarkMany {...props} />}>Mark</Action>
      <Action act={() => <ManyDialog {...props} action={CANCEL} />}>Cancel</Action>
      <Action needs="manage" act={() => <ManyDialog {...props} action={DELETE} />}>
        Delete
      </Action>
    </div>
  );
  return { column: mayAct && column, bar };
}
