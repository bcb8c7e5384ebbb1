import { store } from "../store";

const SHOWN_MS = 6000;

const current = store<{ text: string; failed: boolean } | null>(null);
let timer = 0;

export function toast(text: string, failed = false) {
  current.set({ text, failed });
  clearTimeout(timer);
  timer = window.setTimeout(() => current.set(null), failed ? 3 * SHOWN_MS : SHOWN_MS);
}

export function Toast() {
  const shown = current.use();
  return <div role="status">{shown && <p class={shown.failed ? "toast failed" : "toast"}>{shown.text}</p>}</div>;
}
