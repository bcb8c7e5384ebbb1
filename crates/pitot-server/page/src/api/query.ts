import { useLayoutEffect, useState } from "preact/hooks";
import { ApiError } from "./client";
import { refetchers } from "./live";

export interface Query<T> {
  data?: T;
  error?: Error;
}

/**
 * Calls `read` with `args`, and again after every change on the server. The previous answer stays until the next is
 * there, and an equal one draws nothing, so that focus, scroll and selection survive.
 */
export function useQuery<Args extends unknown[], T>(read: (...args: Args) => Promise<T>, ...args: Args): Query<T> {
  const [query, setQuery] = useState<Query<T>>({});
  useLayoutEffect(() => {
    let [open, asked, answered, shown] = [true, 0, 0, ""];
    async function refetch() {
      const turn = ++asked;
      const answer: Query<T> = await read(...args).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      const text = answer.error?.message ?? JSON.stringify([answer.data]);
      if (!open || turn < answered) return;
      answered = turn;
      if (text === shown) return;
      // What was on show is still the best that is known while the server is in trouble.
      const refused = answer.error instanceof ApiError && answer.error.status >= 400 && answer.error.status < 500;
      const keep = answer.error && !refused;
      shown = text;
      setQuery((before) => (keep ? { data: before.data, error: answer.error } : answer));
    }
    refetchers.add(refetch);
    void refetch();
    return () => {
      open = false;
      refetchers.delete(refetch);
    };
  }, [read, JSON.stringify(args)]);
  return query;
}
