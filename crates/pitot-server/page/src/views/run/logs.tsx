import { useMemo } from "preact/hooks";
import { useQuery } from "../../api/query";
import * as read from "../../api/reads";
import type { Task } from "../../api/types";
import { setFilter, useParams } from "../../router";
import { Empty, Loaded, type Parent } from "../../ui/layout";
import { TextView } from "../../ui/text-view";

/** Reads only what has been added to a log since the last call. */
function follower(path: read.TaskPath, attempt: number) {
  const decoder = new TextDecoder();
  const log = { text: "" };
  let bytes = 0;
  async function more() {
    const from = bytes;
    const added = await read.log(path, { try: attempt, from });
    // Two calls can overlap, and the second to end must not add the same text again.
    if (added && from === bytes) {
      bytes += added.byteLength;
      log.text += decoder.decode(added, { stream: true });
    }
    return bytes;
  }
  return { log, more };
}

function Log({ path, attempt, children }: Parent & { path: read.TaskPath; attempt: number }) {
  const { log, more } = useMemo(() => follower(path, attempt), []);
  // The query holds only the length, which is cheaper to compare than megabytes of text.
  return (
    <Loaded query={useQuery(more)}>
      {() => (
        <TextView text={log.text} label="Log" file={`${path.task}.${attempt}.log`} tail>
          {children}
        </TextView>
      )}
    </Loaded>
  );
}

export function Logs({ path, task }: { path: read.TaskPath; task: Task }) {
  const attempt = Number(useParams().try) || task.try;
  if (task.try === 0) return <Empty title="It has had no tries, so there is no log" />;
  return (
    <Log key={attempt} path={path} attempt={attempt}>
      {task.try > 1 && (
        <select aria-label="Try" value={attempt} onChange={(event) => setFilter({ try: event.currentTarget.value })}>
          {Array.from({ length: task.try }, (_, at) => (
            <option key={at} value={at + 1}>
              Try {at + 1}
            </option>
          ))}
        </select>
      )}
    </Log>
  );
}
