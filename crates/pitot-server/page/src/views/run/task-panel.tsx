import { useEffect, useRef } from "preact/hooks";
import { Action } from "../../actions/form";
import { ClearDialog, MarkDialog } from "../../actions/run";
import { useQuery } from "../../api/query";
import * as read from "../../api/reads";
import type { DagDetail, Run, TaskDetail } from "../../api/types";
import { here, useParams } from "../../router";
import { Doc } from "../../ui/doc";
import { Icon } from "../../ui/icon";
import { Loaded, pick, Tabs } from "../../ui/layout";
import { State } from "../../ui/state";
import { Prose } from "../../why/prose";
import { WaitFacts } from "../../why/reasons";
import { Durations } from "../dag/durations";
import { Instances, instancesByTask, parseLabel, toTask } from "./instances";
import { Logs } from "./logs";
import { Fields, Rendered } from "./rendered";
import { Tries, useFollowNewTry } from "./tries";

const PANES = { logs: "Logs", rendered: "Rendered", xcom: "XCom", tries: "Tries" };

const Links = ({ task: { links = [] } }: { task: TaskDetail }) =>
  links.length === 0 ? null : (
    <nav class="standing row" aria-label="Links">
      {links.map(({ name, url }, at) => (
        <a key={at} class="button small" href={url} title={url} target="_blank" rel="noreferrer">
          {name} ↗
        </a>
      ))}
    </nav>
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

export function TaskPanel({ run, task, dag }: { run: Run; task: string; dag?: DagDetail }) {
  const path = { dag: run.dag, run_id: run.run_id, task };
  const query = useQuery(read.task, path);
  const { id, index } = parseLabel(task);
  const outline = dag?.tasks.find((outline) => outline.task === id);
  const instances = instancesByTask(run.tasks).get(task);
  const isRemoved = query.data?.kind === "removed";
  const panes = {
    ...(instances && { instances: "Instances" }),
    ...PANES,
    ...(outline && index < 0 && { durations: "Duration" }),
    ...(outline?.doc_md && { docs: "Docs" }),
  };
  const pane = pick(panes, useParams().pane);
  useFollowNewTry(query.data?.try);
  const panel = useRef<HTMLElement>(null);
  // It comes after every task's link, and on a narrow screen below them, so the focus is brought to it.
  useEffect(() => {
    panel.current?.focus({ preventScroll: true });
    panel.current?.scrollIntoView({ block: "nearest" });
  }, []);
  return (
    <section ref={panel} class="card task-panel" aria-label={`Task ${task}`} tabIndex={-1}>
      <header>
        <div class="row">
          <h2>{task}</h2>
          {query.data && <State state={query.data.state} />}
          {!isRemoved && <span class="muted">{query.data?.kind}</span>}
          {index >= 0 && <a href={toTask(id)}>All instances</a>}
        </div>
        <div class="row">
          {!isRemoved && (
            <>
              <Action kind="small" act={() => <ClearDialog run={run} task={task} />}>
                Clear task
              </Action>
              <Action kind="small" act={() => <MarkDialog run={run} task={task} />}>
                Mark task
              </Action>
            </>
          )}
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
            {isRemoved ? <p class="standing">{detail.note}</p> : <Standing path={path} />}
            <Links task={detail} />
            <Tabs param="pane" tabs={panes} open={pane} />
            {pane === "instances" && instances && <Instances instances={instances} />}
            {pane === "logs" && <Logs path={path} task={detail} />}
            {pane === "rendered" && <Rendered path={path} task={detail} />}
            {pane === "xcom" && <Fields fields={detail.xcom} none="It has left no XCom" />}
            {pane === "tries" && <Tries task={detail} />}
            {pane === "durations" && <Durations dag={run.dag} task={id} current={run.run_id} />}
            {pane === "docs" && <Doc dag={run.dag} task={id} />}
          </>
        )}
      </Loaded>
    </section>
  );
}
