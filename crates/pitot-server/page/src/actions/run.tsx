import { body, client } from "../api/client";
import type { Run } from "../api/types";
import { Check, Select, useFields } from "./fields";
import { PreviewDialog } from "./preview";

/** Without a task, the whole run is meant. */
interface Props {
  run: Run;
  task?: string;
}

const paramsOf = ({ dag, run_id }: Run) => ({ path: { dag, run_id } });

export function ClearDialog({ run, task }: Props) {
  const [options, bind] = useFields({
    upstream: false,
    downstream: Boolean(task),
    only_failed: !task && run.state === "failed",
    latest_version: true,
  });
  const request = (dry_run: boolean) =>
    body(
      client.POST("/dags/{dag}/runs/{run_id}/clear", {
        params: paramsOf(run),
        body: { ...options, tasks: task ? [task] : [], dry_run },
      }),
    );
  const about = "Runs tasks again, with fresh retries and deadlines. Earlier tries keep their logs.";
  return (
    <PreviewDialog title={`Clear ${task ?? run.run_id}`} verb="Clear" done="Cleared" {...{ about, options, request }}>
      <div class="checks">
        {task && <Check label="Upstream too" {...bind("upstream")} />}
        {task && <Check label="Downstream too" {...bind("downstream")} />}
        <Check label="Only failed tasks" {...bind("only_failed")} />
        <Check label="Use the latest version" {...bind("latest_version")} />
      </div>
    </PreviewDialog>
  );
}

export function MarkDialog({ run, task }: Props) {
  const [options, bind] = useFields<{ state: "success" | "failed" }>({ state: "success" });
  const request = (dry_run: boolean) =>
    body(
      client.POST("/dags/{dag}/runs/{run_id}/mark", {
        params: paramsOf(run),
        body: { ...options, tasks: task ? [task] : [], dry_run },
      }),
    );
  const about = "Ends tasks by hand, with their outlets and alerts. A success also clears what failed for want of it.";
  return (
    <PreviewDialog title={`Mark ${task ?? run.run_id}`} verb="Mark" done="Marked" {...{ about, options, request }}>
      <Select
        label="As"
        options={[
          ["success", "success"],
          ["failed", "failed"],
        ]}
        {...bind("state")}
      />
    </PreviewDialog>
  );
}

export const CancelRunDialog = ({ run }: Props) => (
  <PreviewDialog
    title={`Cancel ${run.run_id}`}
    about="Kills the run's processes, ends its waits, skips the rest and fails it, with no retries or alerts."
    verb="Cancel run"
    done="Cancelled"
    request={(dry_run) =>
      body(client.POST("/dags/{dag}/runs/{run_id}/cancel", { params: paramsOf(run), body: { dry_run } }))
    }
  />
);
