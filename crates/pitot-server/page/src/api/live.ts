import { store } from "../store";
import { changes } from "./reads";

const SHORTEST_ROUND_MS = 500;
const RETRY_MS = 1000;
/** The server answers a request for changes within 5 s, even if there are none. */
const OVERDUE_MS = 7000;

/** Why the server is not answering, or null while it is. */
export const outage = store<Error | null>(null);

/** Each fetches one part of the open view again. */
export const refetchers = new Set<() => Promise<void>>();

export const refetchAll = () => Promise.all([...refetchers].map((refetch) => refetch()));

const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

async function refetchAndRest() {
  const began = performance.now();
  await refetchAll();
  // Resting three times as long as it took leaves a slow server three quarters of its time.
  await pause(Math.max(SHORTEST_ROUND_MS, 3 * (performance.now() - began)));
}

async function visible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/** Like `changes`, and reports an outage as soon as the answer is overdue. A frozen server refuses no connection. */
function punctualChanges(position?: number) {
  const timer = setTimeout(() => outage.set(new Error("The server is not answering.")), OVERDUE_MS);
  return changes(position).finally(() => clearTimeout(timer));
}

/** Keeps the open view current until the function that it returns is called. */
export function followChanges() {
  let stopped = false;
  async function follow() {
    let position: number | undefined;
    while (!stopped) {
      try {
        // Asking before the view is read lets no change fall between the two.
        const [answer] = await Promise.all([punctualChanges(position), position !== undefined && refetchAndRest()]);
        position = answer.position;
        outage.set(null);
      } catch (error) {
        if (!stopped) outage.set(error as Error);
        // Without a position the server answers at once, so its return is seen at once.
        position = undefined;
        await pause(RETRY_MS);
      }
      await visible();
    }
  }
  outage.set(null);
  void follow();
  return () => {
    stopped = true;
  };
}
