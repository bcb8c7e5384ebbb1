import { wallTime, zone, zoneLabel } from "./zone";

const UNITS = [
  ["d", 86_400],
  ["h", 3600],
  ["m", 60],
  ["s", 1],
] as const;

/** A length of time in its largest units, as `2h 5m`. */
export function span(ms: number, parts = 2): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 10_000 && parts > 1) return `${Math.floor(ms / 100) / 10}s`;
  const seconds = Math.floor(ms / 1000);
  const amounts = UNITS.map(([unit, size], at) => ({
    unit,
    amount: Math.floor((seconds % (UNITS[at - 1]?.[1] ?? Infinity)) / size),
  }));
  const first = amounts.findIndex(({ amount }) => amount > 0);
  const shown = amounts.slice(first, first + parts).filter(({ amount }) => amount > 0);
  return shown.map(({ amount, unit }) => `${amount}${unit}`).join(" ");
}

export function relative(time: string, now: number) {
  const age = now - Date.parse(time);
  if (Math.abs(age) < 1000) return "now";
  return age > 0 ? `${span(age, 1)} ago` : `in ${span(-age, -age < 3_600_000 ? 1 : 2)}`;
}

export function exact(time: string) {
  const fraction = time.match(/\.\d{1,3}/)?.[0] ?? "";
  return `${wallTime(time).replace("T", " ")}${fraction} ${zoneLabel(time)}`;
}

/** A logical date, without the parts that are zero. It is for places that name the zone themselves. */
export const date = (time: string, name = zone.get()) =>
  wallTime(time, name)
    .replace(/T00:00:00$|:00$/, "")
    .replace("T", " ");

export const labelledDate = (time: string, name = zone.get()) => `${date(time, name)} ${zoneLabel(time, name)}`;

export const number = (n: number) => n.toLocaleString("en");
export const count = (n: number, noun: string) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const words = (name: string) => name.replaceAll("_", " ");
export const includes = (text: string, part = "") => text.toLowerCase().includes(part.toLowerCase());
