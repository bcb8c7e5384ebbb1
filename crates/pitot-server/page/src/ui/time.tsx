import { exact, labelledDate, relative, span } from "../format";
import { store } from "../store";

const tick = store(0);
setInterval(() => document.hidden || tick.set(tick.get() + 1), 1000);

export function useNow() {
  tick.use();
  return Date.now();
}

type Instant = string | null | undefined;

export const None = () => <span class="faint">–</span>;

const Stamp = ({ at, text }: { at: string; text: string }) => (
  <time dateTime={at} title={exact(at)}>
    {text}
  </time>
);

export function Time({ at }: { at: Instant }) {
  const now = useNow();
  return at ? <Stamp at={at} text={relative(at, now)} /> : <None />;
}

export const LogicalDate = ({ at }: { at: string }) => <Stamp at={at} text={labelledDate(at)} />;

/** How long something has gone on. */
export function Since({ at }: { at: string }) {
  const ms = Math.max(1000, useNow() - Date.parse(at));
  return <Stamp at={at} text={span(ms, ms < 3_600_000 ? 1 : 2)} />;
}

export function Duration({ from, to }: { from: Instant; to: Instant }) {
  if (!from) return <None />;
  return to ? <span class="nowrap">{span(Date.parse(to) - Date.parse(from))}</span> : <Since at={from} />;
}
