import type { ComponentChildren } from "preact";
import { LogicalDate, Since, Time } from "../ui/time";

const INSTANT = /\b(at|since|until|deadline) (\d{4}-\d\d-\d\dT[\d:.]+Z)/;

/** Where each name leads. */
export type Names = Map<string, string>;

function linked(text: string, names?: Names) {
  return text.split(/([\s,;()]+|: )/).map((word, index) => {
    const href = names?.get(word);
    return href ? (
      <a key={index} href={href}>
        {word}
      </a>
    ) : (
      word
    );
  });
}

const quoted = (text: string, names?: Names) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? <code key={index}>{part}</code> : linked(part, names)));

/** Only after these words does "since" begin a state that lasts. Elsewhere it bounds the events that count. */
const LASTING = /\b(running|deferred|owed|the DAG) $/;

function instant(before: string, word: string, at: string) {
  if (word === "since" && LASTING.test(before)) return ["for ", <Since key="time" at={at} />];
  if (word === "since" || word === "until") return [`${word} `, <LogicalDate key="time" at={at} />];
  return [word === "at" ? "" : `${word} `, <Time key="time" at={at} />];
}

/** A sentence of the server's, with its instants made relative, its commands set as code and known names linked. */
export function Prose({ text, names }: { text: string; names?: Names }) {
  const parts: ComponentChildren[] = [];
  const pieces = text.split(INSTANT);
  for (let at = 0; at < pieces.length; at += 3) {
    const [plain = "", word, time] = pieces.slice(at, at + 3);
    parts.push(quoted(plain, names));
    if (word && time) parts.push(Number.isNaN(Date.parse(time)) ? `${word} ${time}` : instant(plain, word, time));
  }
  return <>{parts}</>;
}
