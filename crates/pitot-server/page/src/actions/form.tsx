import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { messageOf } from "../api/client";
import { refetchAll } from "../api/live";
import { type Need, useCan } from "../api/session";
import { route } from "../router";
import { closeDialog, Dialog, openDialog } from "../ui/dialog";
import { Failure, type Parent } from "../ui/layout";
import { toast } from "../ui/toast";

interface ActionProps extends Parent {
  needs?: Need;
  /** The DAG that it acts on. Unless given, that is the DAG of the open view, if it has one. */
  dag?: string;
  kind?: "primary" | "small";
  /** Gives a dialog to open, or acts at once and says what it did. */
  act: () => VNode | Promise<string>;
}

const openDag = () => (route.get().path[0] === "dags" ? route.get().path[1] : undefined);

/** A button that is shown only to those who may use it. */
export function Action({ needs = "operate", dag, kind, act, children }: ActionProps) {
  if (!useCan(needs, dag ?? openDag())) return null;
  async function click() {
    const outcome = act();
    if (!(outcome instanceof Promise)) return openDialog(outcome);
    await outcome.then(toast, (error) => toast(messageOf(error), true));
    await refetchAll();
  }
  return (
    <button type="button" class={`button ${kind ?? ""}`} onClick={click}>
      {children}
    </button>
  );
}

export interface FormProps extends Parent {
  title: string;
  about?: ComponentChildren;
  verb: string;
  danger?: boolean;
  disabled?: boolean;
  /** Says what it did. What it throws is shown in the dialog, which stays open. */
  submit: () => Promise<string>;
}

export function FormDialog({ title, about, verb, danger, disabled, submit, children }: FormProps) {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState("");
  async function send(event: Event) {
    event.preventDefault();
    if (busy || disabled) return;
    setBusy(true);
    try {
      toast(await submit());
      closeDialog();
      void refetchAll();
    } catch (error) {
      setError(messageOf(error));
      setBusy(false);
    }
  }
  return (
    <Dialog label={title}>
      <form class="form" onSubmit={send}>
        <h2>{title}</h2>
        {about && <p class="muted">{about}</p>}
        {children}
        {error && <Failure>{error}</Failure>}
        <footer>
          <button type="button" class="button" onClick={closeDialog}>
            Close
          </button>
          <button type="submit" class={danger ? "button danger" : "button primary"} aria-disabled={busy || disabled}>
            {verb}
          </button>
        </footer>
      </form>
    </Dialog>
  );
}
