import type { Run, Task } from "../../api/types";
import { number } from "../../format";
import { here } from "../../router";
import { Toolbar } from "../../ui/filters";
import { Note } from "../../ui/layout";
import { Counts, State, tally, urgency } from "../../ui/state";
import { Table } from "../../ui/table";
import { Duration } from "../../ui/time";

const MOST_ROWS = 100;

type Instance = [label: string, task: Task];

/** Splits `load[3]` into the task's id and the index. A task that is not mapped has the index -1. */
export function parseLabel(label: string) {
  const [id = "", index = "-1"] = label.split("[");
  return { id, index: Number.parseInt(index, 10) };
}

/** The link that opens a task. The try and the search that were chosen for another task do not follow it. */
export const toTask = (task: string | null) => here({ task, try: null, find: null });

/** The instances of each mapped task in a run, by index. */
export function instancesByTask(tasks: Run["tasks"]) {
  const found = new Map<string, Instance[]>();
  for (const instance of Object.entries(tasks ?? {})) {
    const { id, index } = parseLabel(instance[0]);
    if (index < 0 || instance[1].state === "removed") continue;
    if (!found.has(id)) found.set(id, []);
    found.get(id)?.push(instance);
  }
  for (const instances of found.values()) instances.sort(([a], [b]) => parseLabel(a).index - parseLabel(b).index);
  return found;
}

export const countsOf = (instances: Instance[]) => tally(instances.map(([, task]) => task.state));

export const Instances = ({ instances }: { instances: Instance[] }) => (
  <>
    <Toolbar>
      <Counts counts={countsOf(instances)} />
    </Toolbar>
    <Table
      rows={instances.toSorted(([, a], [, b]) => urgency(a.state) - urgency(b.state)).slice(0, MOST_ROWS)}
      id={([label]) => label}
      columns={[
        ["Instance", ([label]) => <a href={toTask(label)}>{label}</a>, "id"],
        ["State", ([, { state }]) => <State state={state} />],
        ["Took", ([, { started_at, ended_at }]) => <Duration from={started_at} to={ended_at} />],
        ["Note", ([, { note }]) => note, "text"],
      ]}
    />
    {instances.length > MOST_ROWS && (
      <Note>
        Showing {MOST_ROWS} of {number(instances.length)} instances, failed and unfinished ones before others. Filter
        the timeline to see the rest.
      </Note>
    )}
  </>
);
