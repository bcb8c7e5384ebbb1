import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { route } from "../router";
import { store } from "../store";
import type { Parent } from "./layout";

// Kept outside the views, so that a dialog outlives the row that opened it.
const current = store<VNode | null>(null);

export const openDialog = (dialog: VNode) => current.get() ?? current.set(dialog);

export function closeDialog() {
  // Closing before removing lets the browser give the focus back.
  document.querySelector("dialog")?.close();
  current.set(null);
}

export function DialogHost() {
  const view = route.use().path.join("/");
  useLayoutEffect(() => closeDialog, [view]);
  return current.use();
}

export function Dialog({ label, kind, children }: Parent & { label: string; kind?: string }) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => element.current?.showModal(), []);
  return (
    <dialog ref={element} class={kind} aria-label={label} onCancel={closeDialog}>
      {children}
    </dialog>
  );
}
