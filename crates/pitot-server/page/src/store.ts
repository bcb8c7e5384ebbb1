import { useLayoutEffect, useState } from "preact/hooks";

/** A value that lives outside the component tree. Components that `use` it are drawn again when it changes. */
export function store<T>(value: T) {
  const listeners = new Set<() => void>();
  return {
    get: () => value,
    set(next: T) {
      if (next === value) return;
      value = next;
      for (const listener of listeners) listener();
    },
    use() {
      const [, redraw] = useState({});
      const seen = value;
      useLayoutEffect(() => {
        const listener = () => redraw({});
        listeners.add(listener);
        if (seen !== value) listener();
        return () => listeners.delete(listener);
      }, []);
      return value;
    },
  };
}
