import { useMemo } from "preact/hooks";
import type { Run, Task, TaskOutline } from "../../api/types";
import { includes, number, span } from "../../format";
import { here, useParams } from "../../router";
import { Choice, Search, Toolbar } from "../../ui/filters";
import { Empty, Note } from "../../ui/layout";
import { Mark, nameOf, present, tally, toneOf, urgency } from "../../ui/state";
import { useNow } from "../../ui/time";
import { PHASES, type Phase, phasesOf, queueing, ticks } from "./phases";

const MOST_ROWS = 200;

type Row = [label: string, task: Task];

/** In the DAG's order, with mapped instances after their task. */
function ordered(run: Run, outline: TaskOutline[]): Row[] {
  const places = new Map(outline.map(({ task }, at) => [task, at]));
  const rows = Object.entries(run.tasks ?? {}).map((row) => {
    const [id = "", index = "-1"] = row[0].split("[");
    return { row, place: places.get(id) ?? places.size, index: Number.parseInt(index, 10) };
  });
  return rows.sort((a, b) => a.place - b.place || a.index - b.index).map(({ row }) => row);
}

/** When not all fit, those that need attention are kept. */
function capped(rows: Row[]) {
  const kept = new Set(rows.toSorted((a, b) => urgency(a[1].state) - urgency(b[1].state)).slice(0, MOST_ROWS));
  return rows.filter((row) => kept.has(row));
}

const total = (phases: Phase[]) => phases.reduce((sum, { from, to }) => sum + to - from, 0);
const describe = (phases: Phase[]) => phases.map((phase) => `${PHASES[phase.kind]} ${span(total([phase]))}`).join(", ");

function Chart({ run, rows }: { run: Run; rows: Row[] }) {
  const selected = useParams().task;
  const now = useNow();
  const start = Date.parse(run.created_at);
  const end = Math.max(start + 1, run.ended_at ? Date.parse(run.ended_at) : now);
  const percent = (ms: number) => `${Math.min(100, Math.max(0, (100 * ms) / (end - start)))}%`;
  const track = (phases: Phase[]) => (
    <>
      <span class="track" role="img" aria-label={describe(phases)} title={describe(phases)}>
        {phases.map(({ kind, from, to }, at) => (
          <span
            key={at}
            class={`bar ${kind}-phase`}
            style={{ left: percent(from - start), width: percent(to - from) }}
          />
        ))}
      </span>
      <span class="took">{phases.length > 0 && span(total(phases))}</span>
    </>
  );
  return (
    <div class="timeline">
      <div class="lane axis" aria-hidden="true">
        <span />
        <span class="track">
          {ticks(end - start).map((offset) => (
            <span key={offset} style={{ left: percent(offset) }}>
              {offset ? span(offset) : 0}
            </span>
          ))}
        </span>
      </div>
      <div class="lane">
        <span class="muted">Run in the queue</span>
        {track(queueing(run, end))}
      </div>
      {rows.map(([label, task]) => (
        <a
          key={label}
          class={`lane ${toneOf(task.state)}`}
          href={here({ task: label, try: null })}
          aria-current={label === selected}
        >
          <span class="with-icon">
            <Mark state={task.state} />
            <span class="clip" title={label}>
              {label}
            </span>
            {task.try > 1 && <span class="faint nowrap">try {task.try}</span>}
          </span>
          {track(phasesOf(task, end))}
        </a>
      ))}
      <p class="row key">
        {Object.entries(PHASES).map(([kind, name]) => (
          <span key={kind} class="with-icon">
            <span class={`bar ${kind}-phase`} />
            {name}
          </span>
        ))}
      </p>
    </div>
  );
}

export function Timeline({ run, outline }: { run: Run; outline: TaskOutline[] }) {
  const { q, state } = useParams();
  const all = useMemo(() => ordered(run, outline), [run, outline]);
  const counts = tally(all.map(([, task]) => task.state));
  const matching = all.filter(([label, task]) => includes(label, q) && (!state || task.state === state));
  const options = present(counts).map((state) => [
    state,
    `${number(counts[state as Task["state"]] ?? 0)} ${nameOf(state)}`,
  ]);
  return (
    <>
      <Toolbar>
        <Search label="Filter tasks" />
        <Choice param="state" label="State" options={[["", "All"], ...options]} />
      </Toolbar>
      {matching.length > 0 ? <Chart run={run} rows={capped(matching)} /> : <Empty title="No task matches" />}
      {matching.length > MOST_ROWS && (
        <Note>
          Showing {MOST_ROWS} of {number(matching.length)} tasks, failed and unfinished ones before others. Filter to
          see the rest.
        </Note>
      )}
    </>
  );
}
