import { useLayoutEffect, useMemo } from "preact/hooks";
import type { Run, Task, TaskOutline } from "../../api/types";
import { includes, number, span } from "../../format";
import { setFilter, useParams } from "../../router";
import { Choice, Search, Toolbar } from "../../ui/filters";
import { Empty, Note } from "../../ui/layout";
import { Mark, nameOf, present, tally, toneOf, urgency } from "../../ui/state";
import { useNow } from "../../ui/time";
import { instancesByTask, parseLabel, toTask } from "./instances";
import { type PastTry, PHASES, type Phase, phasesOf, queueing, type TimedTask } from "./phases";
import { scaleOf, ticks } from "./scale";

const MOST_ROWS = 200;
/** The part of the axis that a label needs. */
const LABEL_WIDTH = 0.17;

interface Row {
  label: string;
  task: TimedTask;
  past: PastTry[];
  /** Whether the row is a mapped task's, whose instances have rows of their own. */
  hasInstances: boolean;
}

/** In the DAG's order, with mapped instances after their task. Tasks of which only past tries are left come last. */
function rowsOf(run: Run, outline: TaskOutline[]): Row[] {
  const places = new Map(outline.map(({ task }, at) => [task, at]));
  const tasks = new Map(Object.entries(run.tasks ?? {}));
  const pastTries = new Map(Object.entries(run.past_tries ?? {}));
  const mapped = instancesByTask(run.tasks);
  const rows = [...new Set([...tasks.keys(), ...pastTries.keys()])].map((label) => {
    const past = pastTries.get(label) ?? [];
    const task: TimedTask = tasks.get(label) ?? { state: "removed", try: past.at(-1)?.try ?? 0, waits: false };
    const { id, index } = parseLabel(label);
    return { label, task, past, hasInstances: mapped.has(label), id, index, place: places.get(id) ?? places.size };
  });
  return rows.sort((a, b) => a.place - b.place || a.id.localeCompare(b.id) || a.index - b.index);
}

/** When not all fit, those that need attention are kept. */
function capped(rows: Row[]) {
  const kept = new Set(rows.toSorted((a, b) => urgency(a.task.state) - urgency(b.task.state)).slice(0, MOST_ROWS));
  return rows.filter((row) => kept.has(row));
}

function describe({ kind, from, to, attempt }: Phase) {
  const spent = `${PHASES[kind]} ${span(to - from)}`;
  return attempt ? `try ${attempt.try} ${spent} (${nameOf(attempt.state)})` : spent;
}

type Scale = ReturnType<typeof scaleOf>;

function box({ place }: Scale, { from, to }: Pick<Phase, "from" | "to">) {
  return { left: `${100 * place(from)}%`, width: `${100 * (place(to) - place(from))}%` };
}

/** The figure at its end is the time of the latest try, or else of the latest phase. */
function Track({ phases, scale }: { phases: Phase[]; scale: Scale }) {
  const latest = phases.findLast(({ attempt }) => attempt) ?? phases.at(-1);
  return (
    <>
      <span class="track" role="img" aria-label={phases.map(describe).join(", ")}>
        {scale.cuts.map((cut) => (
          <span key={cut.from} class="cut" style={box(scale, cut)} />
        ))}
        {phases.map((phase, at) => (
          <span
            key={at}
            class={`bar ${phase.kind}-phase ${phase.attempt ? toneOf(phase.attempt.state) : ""}`}
            style={box(scale, phase)}
            title={describe(phase)}
          />
        ))}
      </span>
      <span class="took">{latest && span(latest.to - latest.from)}</span>
    </>
  );
}

/** The times at which the axis has a label. An axis with cuts has one after each, where there is room. */
function labelled({ parts, cuts, place }: Scale) {
  const [{ from, to } = { from: 0, to: 0 }] = parts;
  if (cuts.length === 0) return ticks(Math.max(1, to - from)).map((offset) => from + offset);
  const times: number[] = [];
  for (const part of parts.toReversed()) {
    if (place(times[0] ?? Infinity) - place(part.from) >= LABEL_WIDTH) times.unshift(part.from);
  }
  return times;
}

function Chart({ run, rows }: { run: Run; rows: Row[] }) {
  const selected = useParams().task;
  const now = useNow();
  const start = Date.parse(run.created_at);
  const end = Math.max(start + 1, run.ended_at ? Date.parse(run.ended_at) : now);
  const queue = queueing(run, end);
  const lanes = rows.map((row) => ({ ...row, phases: phasesOf(row.task, row.past, end) }));
  const moments = [start, end, ...queue.map(({ from }) => from)].map((at) => ({ from: at, to: at }));
  const scale = scaleOf([...moments, ...lanes.flatMap(({ phases }) => phases.filter(({ attempt }) => attempt))]);
  return (
    <div class="timeline">
      <div class="lane axis" aria-hidden="true">
        <span />
        <span class="track">
          {labelled(scale).map((time) => (
            <span key={time} style={{ left: `${100 * scale.place(time)}%` }}>
              {time > start ? span(time - start) : 0}
            </span>
          ))}
        </span>
      </div>
      <div class="lane">
        <span class="muted">Run in the queue</span>
        <Track phases={queue} scale={scale} />
      </div>
      {lanes.map(({ label, task, phases }) => (
        <a key={label} class={`lane ${toneOf(task.state)}`} href={toTask(label)} aria-current={label === selected}>
          <span class="with-icon">
            <Mark state={task.state} />
            <span class="name">{label}</span>
            {task.try > 1 && <span class="faint nowrap">try {task.try}</span>}
          </span>
          <Track phases={phases} scale={scale} />
        </a>
      ))}
      <p class="row key">
        {Object.entries(PHASES).map(([kind, name]) => (
          <span key={kind} class="with-icon">
            <span class={`bar ${kind}-phase`} />
            {name}
          </span>
        ))}
        {scale.cuts.length > 0 && (
          <span class="with-icon">
            <span class="bar cut" />
            time left out
          </span>
        )}
      </p>
    </div>
  );
}

export function Timeline({ run, outline }: { run: Run; outline: TaskOutline[] }) {
  const { q, state } = useParams();
  const all = useMemo(() => rowsOf(run, outline), [run, outline]);
  // A mapped task has the state of its instances, so only those count.
  const counted = all.filter(({ hasInstances }) => !hasInstances);
  const counts = tally(counted.map(({ task }) => task.state));
  const inState = counted.filter(({ task }) => task.state === state);
  // Once the failed tasks have been cleared, a filter for them would hide what they do next.
  const isStale = Boolean(state) && inState.length === 0;
  useLayoutEffect(() => {
    if (isStale) setFilter({ state: null });
  }, [isStale]);
  const matching = (inState.length > 0 ? inState : all).filter(({ label }) => includes(label, q));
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
