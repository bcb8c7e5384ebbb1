import type { ComponentChildren } from "preact";
import { body, client } from "../api/client";
import type { Run } from "../api/types";
import { Check, Select, useFields } from "./fields";
import { at } from "./form";
import { type Command, CommandDialog } from "./preview";

/** Without a task, the whole run is meant. */
interface Props {
  run: Run;
  task?: string;
}

/** An action on a run, whether it is alone or one of many. */
export interface RunAction {
  verb: string;
  done: string;
  about: string;
  options?: unknown;
  fields?: ComponentChildren;
  on: (run: Run) => Command;
}

const RUN = "/dags/{dag}/runs/{run_id}";

export function useClear(onlyFailed: boolean, task?: string): RunAction {
  const initial = { upstream: false, downstream: Boolean(task), only_failed: onlyFailed, latest_version: true };
  const [options, bind] = useFields(initial);
  const tasks = task ? [task] : [];
  return {
    verb: "Clear",
    done: "Cleared",
    about: "Runs tasks again, with fresh retries and deadlines. Earlier tries keep their logs.",
    options,
    fields: (
      <div class="checks">
        {task && <Check label="Upstream too" {...bind("upstream")} />}
        {task && <Check label="Downstream too" {...bind("downstream")} />}
        <Check label="Only failed tasks" {...bind("only_failed")} />
        <Check label="Use the latest version" {...bind("latest_version")} />
      </div>
    ),
    on:
      ({ dag, run_id }) =>
      (dry_run, terms) =>
        body(client.POST(`${RUN}/clear`, { ...at({ dag, run_id }, terms), body: { ...options, tasks, dry_run } })),
  };
}

const VERDICTS: ["success" | "failed", string][] = [
  ["success", "success"],
  ["failed", "failed"],
];

export function useMark(task?: string): RunAction {
  const [options, bind] = useFields<{ state: "success" | "failed" }>({ state: "success" });
  const tasks = task ? [task] : [];
  return {
    verb: "Mark",
    done: "Marked",
    about: "Ends tasks by hand, with their outlets and alerts. A success also clears what failed for want of it.",
    options,
    fields: <Select label="As" options={VERDICTS} {...bind("state")} />,
    on:
      ({ dag, run_id }) =>
      (dry_run, terms) =>
        body(client.POST(`${RUN}/mark`, { ...at({ dag, run_id }, terms), body: { ...options, tasks, dry_run } })),
  };
}

export const CANCEL: RunAction = {
  verb: "Cancel",
  done: "Cancelled",
  about: "Kills a run's processes, ends its waits, skips the rest and fails it, with no retries or alerts.",
  on:
    ({ dag, run_id }) =>
    (dry_run, terms) =>
      body(client.POST(`${RUN}/cancel`, { ...at({ dag, run_id }, terms), body: { dry_run } })),
};

export const DELETE: RunAction = {
  verb: "Delete",
  done: "Deleted",
  about: "Deletes a finished run with its logs and outputs. They cannot be brought back.",
  on:
    ({ dag, run_id }) =>
    (dry_run, { headers, note } = {}) =>
      body(client.DELETE(RUN, { headers, params: { path: { dag, run_id }, query: { dry_run, note } } })),
};

const RunDialog = ({ run, task, action, verb }: Props & { action: RunAction; verb?: string }) => (
  <CommandDialog
    {...action}
    title={`${action.verb} ${task ?? run.run_id}`}
    verb={verb ?? action.verb}
    request={action.on(run)}
  >
    {action.fields}
  </CommandDialog>
);

export function ClearDialog({ run, task }: Props) {
  return <RunDialog run={run} task={task} action={useClear(!task && run.state === "failed", task)} />;
}

export function MarkDialog({ run, task }: Props) {
  return <RunDialog run={run} task={task} action={useMark(task)} />;
}

export const CancelRunDialog = ({ run }: Props) => <RunDialog run={run} action={CANCEL} verb="Cancel run" />;
