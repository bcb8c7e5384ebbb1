import { store } from "./store";

export type Params = Record<string, string | number | null | undefined>;
export interface Route {
  path: string[];
  params: Record<string, string | undefined>;
}

function decode(segment: string) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

function parse(): Route {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  const params = [...new URLSearchParams(query.join("?"))].filter(([, value]) => value);
  return { path: path.split("/").filter(Boolean).map(decode), params: Object.fromEntries(params) };
}

export const route = store(parse());
addEventListener("hashchange", () => route.set(parse()));

export const useParams = () => route.use().params;

export function href(path: string[], params: Params = {}) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return `#/${path.map(encodeURIComponent).join("/")}${query && `?${query}`}`;
}

/** The open view with some parameters changed. */
export const here = (changes: Params) => href(route.get().path, { ...route.get().params, ...changes });

export function go(to: string) {
  location.hash = to;
}

/** Leaves no entry in the history. */
export function replace(to: string) {
  history.replaceState(null, "", to);
  route.set(parse());
}

/** A cursor belongs to the filter that gave it, so a new filter starts from the first page. */
export const setFilter = (changes: Params) => replace(here({ cursor: null, ...changes }));

export const to = {
  dag: (dag: string, params?: Params) => href(["dags", dag], params),
  run: (dag: string, run: string, params?: Params) => href(["dags", dag, "runs", run], params),
  dataset: (dataset: string) => href(["datasets", dataset]),
  event: (seq: number) => href(["events", String(seq)]),
};
