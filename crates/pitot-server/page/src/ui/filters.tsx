import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { exact } from "../format";
import { type Params, setFilter, useParams } from "../router";
import { store } from "../store";
import { instantAt, wallTime, zone } from "../zone";
import { Icon } from "./icon";
import { Note, type Parent } from "./layout";

const TYPING_MS = 200;
const DAY_MS = 86_400_000;

/** The parameters that the open view has controls for. */
const controlled = store<string[]>([]);

/** Returns the value of a filter, and counts the filter among those of the open view. */
function useFilter(param: string) {
  useLayoutEffect(() => {
    controlled.set([...controlled.get(), param]);
    return () => controlled.set(controlled.get().toSpliced(controlled.get().indexOf(param), 1));
  }, [param]);
  return useParams()[param] ?? "";
}

const without = (params: string[]): Params => Object.fromEntries([...params, "cursor"].map((param) => [param, null]));

/** Returns the changes to the address that take off the open view's filters. */
export const useNoFilters = () => without(controlled.use());

/** Call it after making something new, which a filter or a later page could hide. */
export const clearFilters = () => setFilter(without(controlled.get()));

export function useIsFiltered() {
  const params = useParams();
  return controlled.use().some((param) => params[param]);
}

export const Toolbar = ({ children }: Parent) => <div class="toolbar">{children}</div>;

interface Control {
  param: string;
  label: string;
}

/** A box whose text is a parameter of the URL. */
export function Search({ param = "q", label }: { param?: string; label: string }) {
  const applied = useFilter(param);
  const [draft, setDraft] = useState<string>();
  const timer = useRef(0);
  useLayoutEffect(() => () => clearTimeout(timer.current), []);
  function type(text: string) {
    setDraft(text);
    clearTimeout(timer.current);
    timer.current = window.setTimeout(() => {
      setFilter({ [param]: text });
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
export function Choice({ param, label, options }: Control & { options: string[][] }) {
  const chosen = useFilter(param);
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
export function Applied({ param, label, shown }: Control & { shown?: string }) {
  const value = useFilter(param);
  if (!value) return null;
  return (
    <button
      type="button"
      class="button applied"
      title="Remove this filter"
      onClick={() => setFilter({ [param]: null })}
    >
      {label} {shown ?? value}
      <Icon name="cross" />
    </button>
  );
}

type Suggest = (typed: string) => Promise<string[]>;

/** A whole name. It applies once it is picked or entered, since a part of it would match nothing. */
function Name({ param, label, suggest }: Control & { suggest: Suggest }) {
  const applied = useFilter(param);
  const [draft, setDraft] = useState<string>();
  const [names, setNames] = useState<string[]>([]);
  const list = useId();
  const latest = useRef("");
  async function offer(typed: string) {
    latest.current = typed;
    // The name can be typed without suggestions, and an outage has a banner of its own.
    const found = await suggest(typed).catch(() => []);
    if (latest.current === typed) setNames(found);
  }
  function type(typed: string) {
    setDraft(typed);
    void offer(typed);
  }
  function apply(name: string) {
    setFilter({ [param]: name.trim() });
    setDraft(undefined);
  }
  return (
    <>
      <input
        class="name-filter"
        list={list}
        aria-label={label}
        placeholder={label}
        value={draft ?? applied}
        onFocus={() => offer("")}
        onInput={(event) => type(event.currentTarget.value)}
        onChange={(event) => apply(event.currentTarget.value)}
      />
      <datalist id={list}>
        {names.map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
    </>
  );
}

const isInstant = (text: string) => /^\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-]\d\d:\d\d))?$/.test(text) && Date.parse(text) >= 0;
const daysLater = (day: string, days: number) => new Date(Date.parse(day) + days * DAY_MS).toISOString().slice(0, 10);

/**
 * A day in the chosen time zone. The address holds the instant at which the day begins or, with `isLast`, ends. So a
 * link means the same in every zone.
 */
function Day({ param, label, isLast }: Control & { isLast?: boolean }) {
  const at = useFilter(param);
  const offset = isLast ? 1 : 0;
  const zoneName = zone.use();
  const wall = isInstant(at) ? wallTime(at, zoneName) : "";
  const day = wall && daysLater(wall.slice(0, 10), -offset);
  const input = useRef<HTMLInputElement>(null);
  // Only a change of the address sets the box, so that drawing the view again leaves a half-typed date alone.
  useLayoutEffect(() => {
    if (input.current && input.current.value !== day) input.current.value = day;
  }, [wall]);
  if (wall && !wall.endsWith("T00:00:00")) return <Applied param={param} label={label} shown={exact(at)} />;
  function pick(picked: string) {
    // While its year is being typed, a date is valid but ancient.
    if (picked && !isInstant(picked)) return;
    setFilter({ [param]: picked && instantAt(`${daysLater(picked, offset)}T00:00`).replace(".000Z", "Z") });
  }
  return (
    <label class="day-filter" title={`In ${zoneName}`}>
      {label}
      <input ref={input} type="date" max="9998-12-31" onChange={(event) => pick(event.currentTarget.value)} />
    </label>
  );
}

export type Filter = { label: string } & (
  | { kind: "search" }
  | { kind: "choice"; options: string[][] }
  | { kind: "name"; suggest: Suggest }
  | { kind: "first day" | "last day" }
  /** Only a link sets it. */
  | { kind: "linked"; pattern?: RegExp }
);

/** A listing's filters, by their parameter. That has the same name in the page's address and in the API. */
export type FilterSet<Param extends string = string> = Record<Param, Filter | false>;

function accepts(filter: Filter, value: string) {
  if (filter.kind === "choice") return filter.options.some(([option]) => option === value);
  if (filter.kind === "first day" || filter.kind === "last day") return isInstant(value);
  return filter.kind !== "linked" || (filter.pattern?.test(value) ?? true);
}

const inUse = (filters: FilterSet) =>
  Object.entries(filters).flatMap(([param, filter]) => (filter ? [{ param, filter }] : []));

/** Returns the values that the address gives the filters. One that makes no sense is left out. */
export function useFilters<Param extends string>(filters: FilterSet<Param>) {
  const params = useParams();
  const usable = inUse(filters).filter(({ param, filter }) => accepts(filter, params[param] ?? ""));
  return Object.fromEntries(usable.map(({ param }) => [param, params[param]])) as Partial<Record<Param, string>>;
}

function FilterControl({ param, filter }: { param: string; filter: Filter }) {
  const control = { param, label: filter.label };
  if (filter.kind === "search") return <Search {...control} />;
  if (filter.kind === "choice") return <Choice {...control} options={filter.options} />;
  if (filter.kind === "name") return <Name {...control} suggest={filter.suggest} />;
  if (filter.kind === "linked") return <Applied {...control} />;
  return <Day {...control} isLast={filter.kind === "last day"} />;
}

/** The controls of a listing's filters. Its children are actions on the listing. */
export function Filters({ of, children }: Parent & { of: FilterSet }) {
  const params = useParams();
  const filters = inUse(of);
  const given = filters.filter(({ param }) => params[param]);
  const senseless = given.filter(({ param, filter }) => !accepts(filter, params[param] ?? ""));
  return (
    <>
      <Toolbar>
        {filters.map((one) => (
          <FilterControl key={one.param} {...one} />
        ))}
        {given.length > 0 && (
          <button type="button" class="button" onClick={clearFilters}>
            Clear filters
          </button>
        )}
        {children}
      </Toolbar>
      {senseless.map(({ param, filter }) => (
        <Note key={param}>
          The filter “{filter.label}” cannot be “{params[param]}”, so it is ignored.
        </Note>
      ))}
    </>
  );
}
