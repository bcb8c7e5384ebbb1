import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Query } from "../api/query";
import type { Touched } from "../api/types";
import { count, number } from "../format";
import { Loaded } from "../ui/layout";
import { FormDialog, type FormProps, ifMatch, type Outcome, statusOf, type Terms } from "./form";

const NAMES_SHOWN = 60;
const RETRY_MS = 1000;

/** Whether the server has said no, so that asking again would not help. */
export function isRefusal(error: unknown) {
  const status = statusOf(error) ?? 400;
  return status >= 400 && status < 500 && status !== 401;
}

/**
 * The answer of `ask` for exactly these options. It does not follow the server, since it must not change while it is
 * being read. Through an outage it keeps asking.
 */
function useAnswer<T>(ask: () => Promise<T> | undefined, options: unknown, delayMs = 0): Query<T> {
  const key = JSON.stringify([options]);
  const [answer, setAnswer] = useState<Query<T> & { key?: string }>({});
  useEffect(() => {
    let open = true;
    async function attempt() {
      try {
        const data = await ask();
        if (open) setAnswer({ key, data });
      } catch (error) {
        if (!open) return;
        setAnswer({ key, error: error as Error });
        if (!isRefusal(error)) timer = window.setTimeout(attempt, RETRY_MS);
      }
    }
    let timer = window.setTimeout(attempt, delayMs);
    return () => {
      open = false;
      clearTimeout(timer);
    };
  }, [key]);
  return answer.key === key ? answer : {};
}

interface Props<T> extends Omit<FormProps, "submit"> {
  /** Makes the dry run. It is asked again when `options` change. */
  ask: () => Promise<T> | undefined;
  options?: unknown;
  delayMs?: number;
  /** Shown in place of the preview while `ask` cannot be made yet. */
  missing?: string;
  show: (shown: T) => ComponentChildren;
  isEmpty?: (shown: T) => boolean;
  confirm: (shown: T, terms: Terms) => Promise<Outcome>;
}

/** Shows what a request will do, and then holds the request to that. If it no longer can, it shows what it would now. */
export function PreviewDialog<T>(props: Props<T>) {
  const { ask, options, delayMs, missing, show, isEmpty, confirm, children, ...form } = props;
  const [round, setRound] = useState(0);
  const preview = useAnswer(ask, [options, round], delayMs);
  const shown = preview.data;
  async function submit(terms: Terms) {
    try {
      return await confirm(shown as T, terms);
    } catch (error) {
      if (isRefusal(error)) setRound(round + 1);
      if (statusOf(error) !== 412) throw error;
      throw new Error("Things have changed since the preview, so nothing was done. Check the new preview.");
    }
  }
  return (
    <FormDialog {...form} noted disabled={shown === undefined || isEmpty?.(shown)} submit={submit}>
      {children}
      <div class="preview" aria-live="polite">
        {missing ?? <Loaded query={preview}>{show}</Loaded>}
      </div>
    </FormDialog>
  );
}

/** The first of many names, with a button for the rest. */
export function Chips({ title, names = [] }: { title?: string; names?: string[] }) {
  const [isWhole, setWhole] = useState(false);
  const shown = isWhole ? names : names.slice(0, NAMES_SHOWN);
  if (names.length === 0) return null;
  return (
    <>
      {title && <p>{title}</p>}
      <ul class="chips">
        {shown.map((name, index) => (
          <li key={index}>{name}</li>
        ))}
      </ul>
      {shown.length < names.length && (
        <button type="button" class="button small" onClick={() => setWhole(true)}>
          Show {number(names.length - shown.length)} more
        </button>
      )}
    </>
  );
}

export function summary({ runs, tasks, events, owed_runs }: Touched) {
  const parts = { run: runs, task: tasks.length, event: events, "owed run": owed_runs };
  return Object.entries(parts)
    .filter(([, n]) => n > 0)
    .map(([noun, n]) => count(n, noun))
    .join(", ");
}

export const TouchedTasks = ({ touched }: { touched: Touched }) => (
  <>
    <Chips names={touched.tasks} />
    <Chips title="These may then run:" names={touched.also_run} />
    <Chips title="These leave the run, since the latest version lacks them:" names={touched.removed} />
  </>
);

/** Sends a command, or its dry run. */
export type Command = (dry_run: boolean, terms?: Terms) => Promise<Touched>;

interface CommandProps extends Omit<FormProps, "submit"> {
  request: Command;
  options?: unknown;
  done: string;
}

/** The preview of a command that answers with what it touches. */
export const CommandDialog = ({ request, done, ...rest }: CommandProps) => (
  <PreviewDialog
    {...rest}
    danger
    ask={() => request(true)}
    isEmpty={(shown) => !summary(shown)}
    show={(shown) => (
      <>
        <strong>This will touch {summary(shown) || "nothing"}.</strong>
        <TouchedTasks touched={shown} />
      </>
    )}
    confirm={async ({ preview }, terms) =>
      `${done}: ${summary(await request(false, ifMatch(terms, preview))) || "nothing"}`
    }
  />
);
