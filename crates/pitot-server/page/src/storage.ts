// Several servers can share an origin behind path prefixes, and each has its own session.
const scoped = (key: string) => `pitot:${location.pathname}:${key}`;

/** localStorage, which a browser's settings may forbid. The page then forgets on reload. */
export function recall(key: string): string | null {
  try {
    return localStorage.getItem(scoped(key));
  } catch {
    return null;
  }
}

export function remember(key: string, value: string | null) {
  try {
    if (value === null) localStorage.removeItem(scoped(key));
    else localStorage.setItem(scoped(key), value);
  } catch {
    // See `recall`.
  }
}
