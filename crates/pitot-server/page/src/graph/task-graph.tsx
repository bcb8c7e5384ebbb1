import type { Task, TaskOutline } from "../api/types";
import { count, includes, number, words } from "../format";
import { here, useParams } from "../router";
import { Empty, Note } from "../ui/layout";
import { countsInWords, State, toneOf, urgency } from "../ui/state";
import { countsOf, instancesByTask, toTask } from "../views/run/instances";
import { Diagram, type Node } from "./diagram";
import { fold, type Item, nesting } from "./folding";

// Past these, laying out takes seconds, and nobody could read the result.
const MOST_NODES = 150;
const MOST_EDGES = 400;
const OPEN_UP_TO_TASKS = 50;

/** With `states`, it is the graph of a run. */
export function TaskGraph({ tasks, states }: { tasks: TaskOutline[]; states?: Record<string, Task> }) {
  const { q, task: selected, toggled = "" } = useParams();
  const matching = tasks.filter(({ task }) => includes(task, q));
  const flipped = toggled.split(",").filter(Boolean);
  const isOpen = (group: string) => matching.length <= OPEN_UP_TO_TASKS !== flipped.includes(group);
  const toggle = (group: string) =>
    here({
      toggled: (flipped.includes(group) ? flipped.filter((other) => other !== group) : [...flipped, group]).join(),
    });
  const { items, edges, total } = fold(matching, isOpen, MOST_NODES);
  if (total === 0) return <Empty title="No task matches" />;

  const instances = instancesByTask(states);
  const shortName = (name: string, parent?: string) =>
    parent && name.startsWith(`${parent}.`) ? name.slice(parent.length + 1) : name;
  const inside = (name: string, parent?: string) => ({
    name: shortName(name, parent),
    parent: parent && `group:${parent}`,
  });
  function nodeOf({ id, name, closed, within, tasks }: Item): Node {
    const [state] = tasks.flatMap(({ task }) => states?.[task]?.state ?? []).sort((a, b) => urgency(a) - urgency(b));
    const { kind, mapped, trigger_rule, description } = tasks[0] as TaskOutline;
    const rule = trigger_rule !== "all_success" && words(trigger_rule);
    const text = closed ? count(tasks.length, "task") : [kind, mapped && "mapped", rule].filter(Boolean).join(" · ");
    const own = !closed && instances.get(name);
    const counts = own ? countsInWords(countsOf(own)) : undefined;
    const detail = (
      <>
        {state && <State state={state} text={counts} />}
        {(closed || !state) && <span class="clip">{text}</span>}
      </>
    );
    const shared = { id, ...inside(name, within.at(-1)), detail, tone: state && toneOf(state) };
    return closed
      ? { ...shared, kind: "group", icon: "plus", href: toggle(name), hint: "Expand this group" }
      : {
          ...shared,
          kind: "task",
          href: toTask(name),
          hint: description ?? counts,
          current: name === selected,
        };
  }
  const frames = [...new Set(items.flatMap(({ within }) => within))].map(
    (group): Node => ({
      id: `group:${group}`,
      kind: "frame",
      href: toggle(group),
      ...inside(group, nesting(group).at(-2)),
    }),
  );
  return (
    <>
      <Diagram key={q} nodes={[...frames, ...items.map(nodeOf)]} edges={edges.slice(0, MOST_EDGES)} />
      {total > MOST_NODES && (
        <Note>
          Showing the first {MOST_NODES} of {number(total)} tasks and groups. Filter by name to see others.
        </Note>
      )}
      {edges.length > MOST_EDGES && (
        <Note>
          Showing {MOST_EDGES} of {number(edges.length)} dependencies. Filter by name to see others.
        </Note>
      )}
    </>
  );
}
