import { useQuery } from "../../api/query";
import * as read from "../../api/reads";
import type { DagDetail, Schemas } from "../../api/types";
import { includes, labelledDate, number, span } from "../../format";
import { here, to, useParams } from "../../router";
import { Search, Toolbar } from "../../ui/filters";
import { Loaded, Note } from "../../ui/layout";
import { countsInWords, lookOf, Mark, nameOf, present, State, tally, toneOf } from "../../ui/state";
import { Pager } from "../../ui/table";
import { NoRuns } from "../runs";

const RUNS = 25;
const MOST_TASKS = 100;

type Column = Schemas["GridColumn"];

const took = ({ started_at, ended_at }: Column) =>
  started_at && ended_at ? Date.parse(ended_at) - Date.parse(started_at) : 0;

function RunHead({ dag, run, longest }: { dag: string; run: Column; longest: number }) {
  const { state, text } = lookOf(run);
  const label = `${run.run_id}, ${labelledDate(run.logical_date)}: ${text}${took(run) ? ` in ${span(took(run))}` : ""}`;
  return (
    <th scope="col">
      <a href={to.run(dag, run.run_id)} title={label}>
        <span class={`height ${toneOf(state)}`} style={{ height: `${2 + (32 * took(run)) / longest}px` }} />
        <Mark state={state} label={label} />
      </a>
    </th>
  );
}

function Cells({ dag, runs, tasks }: { dag: string; runs: Column[]; tasks: string[] }) {
  const longest = Math.max(1, ...runs.map(took));
  const instants = runs.map((run) => run.logical_date).sort((a, b) => Date.parse(a) - Date.parse(b));
  const dates = instants.map((at) => labelledDate(at));
  const [first, last] = [dates[0], dates.at(-1)];
  return (
    <div class="scroll">
      <table class="grid">
        <thead>
          <tr>
            <td class="muted">
              {first}
              {last !== first && <div>to {last}</div>}
            </td>
            {runs.map((run) => (
              <RunHead key={run.run_id} dag={dag} run={run} longest={longest} />
            ))}
          </tr>
        </thead>
        <tbody>
          {tasks.map((task) => (
            <tr key={task}>
              <th scope="row">
                <a href={here({ tab: "graph", task, cursor: null })}>{task}</a>
              </th>
              {runs.map(({ run_id, tasks, instances = {} }) => {
                const state = Object.hasOwn(tasks, task) && tasks[task];
                const counts = Object.hasOwn(instances, task) ? ` (${countsInWords(instances[task] ?? {})})` : "";
                // Thousands of stops would trap the Tab key, which reaches a task by way of its run.
                return (
                  <td key={run_id}>
                    {state && (
                      <a href={to.run(dag, run_id, { task })} tabIndex={-1}>
                        <Mark state={state} label={`${task} in ${run_id}: ${nameOf(state)}${counts}`} />
                      </a>
                    )}
                  </td>
                );
              })}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Grid({ dag }: { dag: DagDetail }) {
  const { q, cursor } = useParams();
  // Fewer runs of a huge DAG, since each brings the state of every task.
  const limit = dag.tasks.length > 2000 ? 10 : RUNS;
  return (
    <Loaded query={useQuery(read.grid, dag.dag, { cursor, limit })}>
      {({ items, next }) => {
        if (items.length === 0 && !cursor) return <NoRuns dag={dag.dag} />;
        const all = new Set([
          ...dag.tasks.map(({ task }) => task),
          ...items.flatMap(({ tasks }) => Object.keys(tasks)),
        ]);
        const matching = [...all].filter((task) => includes(task, q));
        const tasks = matching.slice(0, MOST_TASKS);
        const states = present(tally(items.flatMap((run) => Object.values(run.tasks))));
        return (
          <>
            <Toolbar>
              <Search label="Filter tasks" />
              <span class="row legend">
                {states.map((state) => (
                  <State key={state} state={state} />
                ))}
              </span>
            </Toolbar>
            <Cells dag={dag.dag} runs={items.toReversed()} tasks={tasks} />
            {matching.length > MOST_TASKS && (
              <Note>
                Showing the first {MOST_TASKS} of {number(matching.length)} tasks. Filter by name to see others.
              </Note>
            )}
            <Pager next={next} />
          </>
        );
      }}
    </Loaded>
  );
}
