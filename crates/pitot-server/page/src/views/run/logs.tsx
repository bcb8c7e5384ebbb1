import { useMemo } from "preact/hooks";
import { useQuery } from "../../api/query";
import * as read from "../../api/reads";
import type { Task } from "../../api/types";
import { Empty, Loaded, type Parent } from "../../ui/layout";
import { TextView } from "../../ui/text-view";
import { useNow } from "../../ui/time";
import { TryPicker, useChosenTry } from "./tries";

/** Reads only what has been added to a log since the last call. */
function follower(path: read.TaskPath, attempt: number) {
  const decoder = new TextDecoder();
  const log = { text: "" };
  let bytes = 0;
  let reading: Promise<number> | undefined;
  async function readOn() {
    const added = (await read.log(path, { try: attempt, from: bytes })) ?? new ArrayBuffer(0);
    bytes += added.byteLength;
    log.text += decoder.decode(added, { stream: true });
    return bytes;
  }
  // Calls that overlap share one request, or they would add the same text twice.
  function more(_second: number) {
    reading ??= readOn().finally(() => {
      reading = undefined;
    });
    return reading;
  }
  return { log, more };
}

function Log({
  path,
  attempt,
  growing,
  children,
}: Parent & { path: read.TaskPath; attempt: number; growing: boolean }) {
  const { log, more } = useMemo(() => follower(path, attempt), []);
  // Printing is not a change that the server tells of, so a growing log is also read each second.
  const second = Math.floor(useNow() / 1000);
  // The query holds only the length, which is cheaper to compare than megabytes of text.
  return (
    <Loaded query={useQuery(more, growing ? second : 0)}>
      {() => (
        <TextView text={log.text} label="Log" file={`${path.task}.${attempt}.log`} tail>
          {children}
        </TextView>
      )}
    </Loaded>
  );
}

export function Logs({ path, task }: { path: read.TaskPath; task: Task }) {
  const attempt = useChosenTry(task);
  if (task.try === 0) return <Empty title="It has had no tries, so there is no log" />;
  return (
    <Log key={attempt} path={path} attempt={attempt} growing={task.state === "running" && attempt === task.try}>
      <TryPicker task={task} />
    </Log>
  );
}
