import { useEffect, useState } from "preact/hooks";
import type { Query } from "../api/query";
import type { Touched } from "../api/types";
import { count, number } from "../format";
import { Loaded } from "../ui/layout";
import { FormDialog, type FormProps } from "./form";

const TASKS_SHOWN = 60;

/** The answer of a dry run for exactly these options. One for earlier options is never given. */
export function useDryRun<T>(ask: () => Promise<T> | undefined, options: unknown, delayMs = 0): Query<T> {
  const key = JSON.stringify([options]);
  const [answer, setAnswer] = useState<Query<T> & { key?: string }>({});
  useEffect(() => {
    let open = true;
    const timer = setTimeout(async () => {
      try {
        const data = await ask();
        if (open) setAnswer({ key, data });
      } catch (error) {
        if (open) setAnswer({ key, error: error as Error });
      }
    }, delayMs);
    return () => {
      open = false;
      clearTimeout(timer);
    };
  }, [key]);
  return answer.key === key ? answer : {};
}

function summary({ runs, tasks, events, owed_runs }: Touched) {
  const parts = { run: runs, task: tasks.length, event: events, "owed run": owed_runs };
  return Object.entries(parts)
    .filter(([, n]) => n > 0)
    .map(([noun, n]) => count(n, noun))
    .join(", ");
}

interface Props extends Omit<FormProps, "submit"> {
  request: (dry_run: boolean) => Promise<Touched>;
  options?: unknown;
  done: string;
}

/** Asks before a destructive request, and cannot send it until it has shown what that will touch. */
export function PreviewDialog({ request, options, done, children, ...form }: Props) {
  const preview = useDryRun(() => request(true), options);
  const submit = async () => `${done}: ${summary(await request(false)) || "nothing"}`;
  return (
    <FormDialog {...form} danger disabled={!preview.data || !summary(preview.data)} submit={submit}>
      {children}
      <div class="preview" aria-live="polite">
        <Loaded query={preview}>
          {(touched) => (
            <>
              <strong>This will touch {summary(touched) || "nothing"}.</strong>
              <ul class="chips">
                {touched.tasks.slice(0, TASKS_SHOWN).map((task, index) => (
                  <li key={index}>{task}</li>
                ))}
                {touched.tasks.length > TASKS_SHOWN && <li>and {number(touched.tasks.length - TASKS_SHOWN)} more</li>}
              </ul>
            </>
          )}
        </Loaded>
      </div>
    </FormDialog>
  );
}
