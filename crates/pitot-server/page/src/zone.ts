import { recall, remember } from "./storage";
import { store } from "./store";

/** The choice that follows the browser's own zone, wherever the browser travels. */
export const BROWSER = "browser";

export const browserZone = () => Intl.DateTimeFormat().resolvedOptions().timeZone;

// Making a format takes far longer than using one.
const formats = new Map<string, Intl.DateTimeFormat>();

function formatOf(timeZone: string) {
  const format =
    formats.get(timeZone) ??
    new Intl.DateTimeFormat("en-US", {
      timeZone,
      timeZoneName: "short",
      hourCycle: "h23",
      year: "numeric",
      month: "2-digit",
      day: "2-digit",
      hour: "2-digit",
      minute: "2-digit",
      second: "2-digit",
    });
  formats.set(timeZone, format);
  return format;
}

/** Returns the zone itself if this browser knows it, and otherwise UTC. */
function known(name: string) {
  try {
    formatOf(name);
    return name;
  } catch {
    return "UTC";
  }
}

const resolve = (choice: string) => known(choice === BROWSER ? browserZone() : choice);

/** What the user has chosen: an IANA name, or `BROWSER`. */
export const zoneChoice = store(recall("zone") ?? "UTC");

/** The IANA name of the zone in which the page shows dates. */
export const zone = store(resolve(zoneChoice.get()));

export function chooseZone(choice: string) {
  remember("zone", choice);
  zoneChoice.set(choice);
  zone.set(resolve(choice));
}

function partsOf(at: string | number, name: string) {
  const parts = formatOf(known(name)).formatToParts(new Date(at));
  return Object.fromEntries(parts.map(({ type, value }) => [type, value]));
}

/** What a clock in the zone shows at an instant, as `2026-06-01T06:00:00`. */
export function wallTime(at: string | number, name = zone.get()) {
  const { year = "", month, day, hour, minute, second } = partsOf(at, name);
  return `${year.padStart(4, "0")}-${month}-${day}T${hour}:${minute}:${second}`;
}

/** The zone's short name at an instant, such as `UTC`, `EST` or `GMT+9`. */
export const zoneLabel = (at: string, name = zone.get()) => partsOf(at, name).timeZoneName;

/** The instant at which a clock in the zone shows `wall`, which is a date with a time. */
export function instantAt(wall: string, name = zone.get()) {
  const wanted = Date.parse(`${wall}Z`);
  const corrected = (guess: number) => guess + wanted - Date.parse(`${wallTime(guess, name)}Z`);
  // The first guess may lie on the other side of a clock change, so it is corrected twice.
  return new Date(corrected(corrected(wanted))).toISOString();
}
