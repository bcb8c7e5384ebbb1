import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type Params, setFilter, useParams } from "../router";
import { Icon } from "./icon";
import type { Parent } from "./layout";

const TYPING_MS = 200;

export const Toolbar = ({ children }: Parent) => <div class="toolbar">{children}</div>;

/** A box whose text is a parameter of the URL. */
export function Search({ param = "q", label, reset }: { param?: string; label: string; reset?: Params }) {
  const applied = useParams()[param] ?? "";
  const [draft, setDraft] = useState<string>();
  const timer = useRef(0);
  useLayoutEffect(() => () => clearTimeout(timer.current), []);
  function type(text: string) {
    setDraft(text);
    clearTimeout(timer.current);
    timer.current = window.setTimeout(() => {
      setFilter({ ...reset, [param]: text });
      setDraft(undefined);
    }, TYPING_MS);
  }
  return (
    <label class="search">
      <Icon name="search" />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        value={draft ?? applied}
        onInput={(event) => type(event.currentTarget.value)}
      />
    </label>
  );
}

/** One of a few values of a parameter. The empty value leaves it out. */
export function Choice({ param, label, options }: { param: string; label: string; options: string[][] }) {
  const chosen = useParams()[param] ?? "";
  return (
    <fieldset class="choice" aria-label={label}>
      {options.map(([value, text]) => (
        <button type="button" key={value} aria-pressed={value === chosen} onClick={() => setFilter({ [param]: value })}>
          {text}
        </button>
      ))}
    </fieldset>
  );
}

/** Shows a filter that a link has set, and takes it off. */
export function Applied({ param, label }: { param: string; label: string }) {
  const value = useParams()[param];
  if (!value) return null;
  return (
    <button
      type="button"
      class="button applied"
      title="Remove this filter"
      onClick={() => setFilter({ [param]: null })}
    >
      {label} {value}
      <Icon name="cross" />
    </button>
  );
}
