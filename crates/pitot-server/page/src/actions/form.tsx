import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ApiError, messageOf } from "../api/client";
import { refetchAll } from "../api/live";
import { type Need, useCan } from "../api/session";
import { go, route } from "../router";
import { closeDialog, Dialog, openDialog } from "../ui/dialog";
import { clearFilters } from "../ui/filters";
import { Failure, type Parent } from "../ui/layout";
import { toast } from "../ui/toast";
import { Field } from "./fields";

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

/** What goes with a form's request, besides its values. */
export interface Terms {
  headers?: Record<string, string>;
  note?: string;
}

/** The options of a request to the path with these parameters. */
export const at = <Path,>(path: Path, { headers, note }: Terms = {}) => ({
  headers,
  params: { path, query: { note } },
});

/** Makes a request hold only for the preview or the version that was shown. */
export const ifMatch = (terms: Terms, tag?: string | null): Terms =>
  tag ? { ...terms, headers: { ...terms.headers, "If-Match": tag } } : terms;

/** What was done, and perhaps the view that shows it. */
export type Outcome = string | [said: string, view: string];

export const statusOf = (error: unknown) => (error instanceof ApiError ? error.status : undefined);

export interface FormProps extends Parent {
  title: string;
  about?: ComponentChildren;
  verb: string;
  danger?: boolean;
  disabled?: boolean;
  /** Offers a field for the note that the audit trail keeps. */
  noted?: boolean;
  /** Whether it makes something new, which a filter of the open view could hide. */
  adds?: boolean;
  /** What it throws is shown in the dialog, which stays open. */
  submit: (terms: Terms) => Promise<Outcome>;
}

function Trouble({ error }: { error: unknown }) {
  const status = statusOf(error);
  if (status === 401) {
    return (
      <Failure>
        Your session has ended.{" "}
        <a href={location.href} target="_blank" rel="noreferrer">
          Sign in in a new tab
        </a>
        , then try again here.
      </Failure>
    );
  }
  const isUnanswered = status === 0 || status === 502 || status === 504;
  return (
    <Failure>
      {messageOf(error)}
      {isUnanswered && " It may have been done already. Trying again does not do it twice."}
    </Failure>
  );
}

export function FormDialog({ title, about, verb, danger, disabled, noted, adds, submit, children }: FormProps) {
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<unknown>();
  const [note, setNote] = useState("");
  // Every try has this key, so the server carries the same request out once. `randomUUID` would need HTTPS.
  const [key] = useState(() => crypto.getRandomValues(new Uint32Array(4)).join("-"));
  // An answer may come after this dialog has been closed, and must not close or leave what is open by then.
  const isOpen = useRef(true);
  useLayoutEffect(
    () => () => {
      isOpen.current = false;
    },
    [],
  );
  async function send(event: Event) {
    event.preventDefault();
    if (busy || disabled) return;
    setBusy(true);
    setError(undefined);
    try {
      const outcome = await submit({ headers: { "Idempotency-Key": key }, note: note.trim() || undefined });
      const [said, view] = typeof outcome === "string" ? [outcome] : outcome;
      toast(said);
      if (isOpen.current) {
        closeDialog();
        if (view) go(view);
        if (adds) clearFilters();
      }
    } catch (error) {
      if (!isOpen.current) toast(`${title}: ${messageOf(error)}`, true);
      setError(error);
      setBusy(false);
    }
    void refetchAll();
  }
  return (
    <Dialog label={title}>
      <form class="form" onSubmit={send}>
        <h2>{title}</h2>
        {about && <p class="muted">{about}</p>}
        {children}
        {noted && <Field label="Note" hint="Why, for the audit trail" value={note} set={setNote} />}
        <footer>
          {error !== undefined && <Trouble error={error} />}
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
