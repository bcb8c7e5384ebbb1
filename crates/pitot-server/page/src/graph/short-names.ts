/** A name up to this long is shown whole. */
const SHORT = 30;

const partsOf = (name: string) => name.split(name.includes("/") ? /(?<=\/)(?!\/)/ : /(?<=\.)/);

/**
 * Shortens long names, such as URIs, so that they can still be told apart. A name keeps its last part, and each part in
 * which it differs from a name that begins alike.
 */
export function shortNames(names: string[]) {
  const following = new Map<string, Set<string>>();
  const before = (parts: string[], at: number) => parts.slice(0, at).join("");
  for (const parts of names.filter((name) => name.length > SHORT).map(partsOf)) {
    parts.forEach((part, at) => {
      following.set(before(parts, at), (following.get(before(parts, at)) ?? new Set()).add(part));
    });
  }
  function shorten(name: string) {
    const parts = partsOf(name);
    const tells = (at: number) => at === parts.length - 1 || (following.get(before(parts, at))?.size ?? 0) > 1;
    return parts.map((part, at) => (tells(at) ? part : at === 0 || tells(at - 1) ? "…" : "")).join("");
  }
  return new Map(names.map((name) => [name, name.length > SHORT ? shorten(name) : name]));
}
