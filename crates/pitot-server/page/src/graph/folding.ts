import type { TaskOutline } from "../api/types";

/** A group and those around it, outermost first: `a.b` gives `a` and `a.b`. */
export const nesting = (group?: string | null) =>
  group ? group.split(".").map((_, depth, parts) => parts.slice(0, depth + 1).join(".")) : [];

/** A task, or a closed group that stands for all of its tasks. */
export interface Item {
  id: string;
  name: string;
  closed: boolean;
  /** The open groups around it, outermost first. */
  within: string[];
  tasks: TaskOutline[];
}

/** Folds the tasks of closed groups into one item each, and their dependencies with them. */
export function fold(tasks: TaskOutline[], isOpen: (group: string) => boolean, limit: number) {
  const items = new Map<string, Item>();
  const itemOf = new Map<string, string>();
  for (const task of tasks) {
    const groups = nesting(task.group);
    const closed = groups.find((group) => !isOpen(group));
    const id = closed ? `group:${closed}` : `task:${task.task}`;
    const within = closed ? groups.slice(0, groups.indexOf(closed)) : groups;
    const item = items.get(id) ?? { id, name: closed ?? task.task, closed: Boolean(closed), within, tasks: [] };
    item.tasks.push(task);
    items.set(id, item);
    if (items.size <= limit || item.tasks.length > 1) itemOf.set(task.task, id);
  }
  const shown = [...items.values()].slice(0, limit);
  const ids = new Set(shown.map(({ id }) => id));
  const edges = shown.flatMap(({ id, tasks }) => {
    const sources = new Set(tasks.flatMap(({ after }) => after.map((task) => itemOf.get(task) ?? "")));
    return [...sources].filter((from) => from !== id && ids.has(from)).map((from) => ({ from, to: id }));
  });
  return { items: shown, edges, total: items.size };
}
