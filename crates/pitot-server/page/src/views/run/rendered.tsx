import { useQuery } from "../../api/query";
import * as read from "../../api/reads";
import type { TaskDetail } from "../../api/types";
import { Toolbar } from "../../ui/filters";
import { Empty, Facts, Loaded, Value } from "../../ui/layout";
import { useNow } from "../../ui/time";
import { TryPicker, useChosenTry } from "./tries";

export function Fields({ fields, none }: { fields: Record<string, unknown>; none: string }) {
  const entries = Object.entries(fields);
  if (entries.length === 0) return <Empty title={none} />;
  return <Facts facts={entries.map(([name, value]) => [name, <Value key={name} value={value} />])} />;
}

/** Reads a try's record. The latest try is rendered now if it has none. */
async function settingsOf(path: read.TaskPath, attempt: number, _period: number) {
  const task = await read.task(path);
  if (task.rendered_tries?.includes(attempt)) {
    return { about: `As try ${attempt} ran.`, fields: await read.rendered(path, { try: attempt }) };
  }
  if (attempt < task.try || task.kind === "removed") return { about: `Try ${attempt} left no record of its settings.` };
  return { about: "Rendered just now, with today's values. It is no record.", fields: await read.rendered(path, {}) };
}

export function Rendered({ path, task }: { path: read.TaskPath; task: TaskDetail }) {
  const attempt = useChosenTry(task);
  // The server tells of no change when a running task's record arrives, so that is looked for every five seconds.
  const period = Math.floor(useNow() / 5000);
  const query = useQuery(settingsOf, path, attempt, task.state === "running" ? period : 0);
  return (
    <>
      <Toolbar>
        <TryPicker task={task} />
        <span class="muted">{query.data?.about}</span>
      </Toolbar>
      <Loaded query={query}>{({ fields }) => fields && <Fields fields={fields} none="It has no templates" />}</Loaded>
    </>
  );
}
