import { Approvals } from "../../actions/approval";
import { Action } from "../../actions/form";
import { CancelRunDialog, ClearDialog, MarkDialog } from "../../actions/run";
import { useQuery } from "../../api/query";
import * as read from "../../api/reads";
import type { DagDetail, Run } from "../../api/types";
import { TaskGraph } from "../../graph/task-graph";
import { href, to, useParams } from "../../router";
import { Search, Toolbar } from "../../ui/filters";
import { Card, Header, Loaded, Note, pick, Tabs } from "../../ui/layout";
import { StateOfRun } from "../../ui/state";
import { Duration, LogicalDate } from "../../ui/time";
import { WhyRun } from "../../why/why";
import { RunHistory } from "../audit";
import { RunChain } from "../chain";
import { Causes, Details, NeedsMet } from "./details";
import { TaskPanel } from "./task-panel";
import { Timeline } from "./timeline";

const TABS = { timeline: "Timeline", graph: "Graph", details: "Details" };

const Actions = ({ run }: { run: Run }) => (
  <>
    <Action act={() => <ClearDialog run={run} />}>Clear</Action>
    <Action act={() => <MarkDialog run={run} />}>Mark</Action>
    {!run.ended_at && <Action act={() => <CancelRunDialog run={run} />}>Cancel</Action>}
  </>
);

const Badges = ({ run }: { run: Run }) => (
  <>
    <StateOfRun run={run} />
    <span class="muted">
      {run.kind} run for {run.partition ?? <LogicalDate at={run.logical_date} />}
      {run.started_at && (
        <>
          {" · "}
          <Duration from={run.started_at} to={run.ended_at} />
        </>
      )}
      {run.commit && <span title={run.commit}> · commit {run.commit.slice(0, 8)}</span>}
    </span>
  </>
);

const Graph = ({ run, dag }: { run: Run; dag: DagDetail }) => (
  <>
    <Toolbar>
      <Search label="Filter tasks" />
    </Toolbar>
    <TaskGraph tasks={dag.tasks} states={run.tasks ?? {}} />
    {run.version !== dag.version && <Note>The DAG has changed since this run. The graph is that of today.</Note>}
  </>
);

export function RunView({ dag, id }: { dag: string; id: string }) {
  const query = useQuery(read.run, dag, id);
  const definition = useQuery(read.dag, dag);
  const params = useParams();
  const [tab, loaded] = [pick(TABS, params.tab), query.data];
  const trail: [string, string][] = [
    ["DAGs", href(["dags"])],
    [dag, to.dag(dag)],
  ];
  return (
    <>
      <Header title={id} trail={trail} badge={loaded && <Badges run={loaded} />}>
        {loaded && <Actions run={loaded} />}
      </Header>
      <Loaded query={query}>
        {(run) => (
          <>
            <Approvals run={run} />
            <WhyRun run={run} />
            <div class={params.task ? "columns split" : "stack"}>
              <div class="stack">
                <Card>
                  <Tabs param="tab" tabs={TABS} open={tab} />
                  {tab === "timeline" && (definition.data || definition.error) && (
                    <Timeline run={run} outline={definition.data?.tasks ?? []} />
                  )}
                  {tab === "graph" && <Loaded query={definition}>{(dag) => <Graph run={run} dag={dag} />}</Loaded>}
                  {tab === "details" && <Details run={run} />}
                </Card>
                <Causes run={run} />
                <NeedsMet run={run} />
                <RunHistory run={run} />
                <RunChain run={run} />
              </div>
              {params.task && <TaskPanel key={params.task} run={run} task={params.task} dag={definition.data} />}
            </div>
          </>
        )}
      </Loaded>
    </>
  );
}
