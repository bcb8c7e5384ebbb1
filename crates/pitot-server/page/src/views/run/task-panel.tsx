import { useEffect, useRef } from "preact/hooks";
import { Action } from "../../actions/form";
import { ClearDialog, MarkDialog } from "../../actions/run";
import { useQuery } from "../../api/query";
import * as read from "../../api/reads";
import type { Run, TaskDetail } from "../../api/types";
import { here, useParams } from "../../router";
import { Icon } from "../../ui/icon";
import { Empty, Facts, Loaded, pick, Tabs, Value } from "../../ui/layout";
import { State } from "../../ui/state";
import { Table } from "../../ui/table";
import { Duration, Time } from "../../ui/time";
import { Prose } from "../../why/prose";
import { WaitFacts } from "../../why/reasons";
import { Logs } from "./logs";

const PANES = { logs: "Logs", rendered: "Rendered", xcom: "XCom", tries: "Tries" };

function Fields({ fields, none }: { fields: Record<string, unknown>; none: string }) {
  const entries = Object.entries(fields);
  if (entries.length === 0) return <Empty title={none} />;
  return <Facts facts={entries.map(([name, value]) => [name, <Value key={name} value={value} />])} />;
}

const Rendered = ({ path }: { path: read.TaskPath }) => (
  <Loaded query={useQuery(read.rendered, path)}>
    {(fields) => <Fields fields={fields} none="It has no templates" />}
  </Loaded>
);

const Tries = ({ task }: { task: TaskDetail }) => (
  <Table
    rows={[...task.past_tries, ...(task.started_at ? [task] : [])].toReversed()}
    id={(_, index) => index}
    columns={[
      ["Try", (one) => <a href={here({ pane: "logs", try: one.try })}>Try {one.try}</a>, "nowrap"],
      ["State", ({ state }) => <State state={state} />],
      ["Started", ({ started_at }) => <Time at={started_at} />],
      ["Took", ({ started_at, ended_at }) => <Duration from={started_at} to={ended_at} />],
      [
        "Note",
        ({ note, worker }) => (
          <>
            {note}
            {worker && <small title={worker}>on worker {worker.slice(0, 12)}</small>}
          </>
        ),
        "text",
      ],
    ]}
    empty={<Empty title="It has had no tries" />}
  />
);

function Standing({ path: { dag, run_id, task } }: { path: read.TaskPath }) {
  const reason = useQuery(read.why, dag, run_id, task).data?.items.find((reason) => reason.task === task);
  if (!reason || reason.text === "success") return null;
  return (
    <div class="standing">
      <Prose text={reason.text} />
      {reason.wait && <WaitFacts wait={reason.wait} />}
    </div>
  );
}

export function TaskPanel({ run, task }: { run: Run; task: string }) {
  const path = { dag: run.dag, run_id: run.run_id, task };
  const query = useQuery(read.task, path);
  const pane = pick(PANES, useParams().pane);
  const panel = useRef<HTMLElement>(null);
  // It comes after every task's link, and on a narrow screen below them, so the focus is brought to it.
  useEffect(() => panel.current?.focus(), []);
  return (
    <section ref={panel} class="card task-panel" aria-label={`Task ${task}`} tabIndex={-1}>
      <header>
        <div class="row">
          <h2>{task}</h2>
          {query.data && <State state={query.data.state} />}
          <span class="muted">{query.data?.kind}</span>
        </div>
        <div class="row">
          <Action kind="small" act={() => <ClearDialog run={run} task={task} />}>
            Clear task
          </Action>
          <Action kind="small" act={() => <MarkDialog run={run} task={task} />}>
            Mark task
          </Action>
          <a
            class="button small"
            href={here({ task: null, pane: null, try: null, find: null })}
            aria-label="Close task"
          >
            <Icon name="cross" />
          </a>
        </div>
      </header>
      <Loaded query={query}>
        {(detail) => (
          <>
            <Standing path={path} />
            <Tabs param="pane" tabs={PANES} open={pane} />
            {pane === "logs" && <Logs path={path} task={detail} />}
            {pane === "rendered" && <Rendered path={path} />}
            {pane === "xcom" && <Fields fields={detail.xcom} none="It has left no XCom" />}
            {pane === "tries" && <Tries task={detail} />}
          </>
        )}
      </Loaded>
    </section>
  );
}
