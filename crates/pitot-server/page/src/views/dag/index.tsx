import { BackfillDialog } from "../../actions/backfill";
import { CancelDagDialog, PauseButton } from "../../actions/dag";
import { Action } from "../../actions/form";
import { TriggerDialog } from "../../actions/trigger";
import { ApiError } from "../../api/client";
import { useQuery } from "../../api/query";
import * as read from "../../api/reads";
import type { DagDetail } from "../../api/types";
import { href, useParams } from "../../router";
import { Doc } from "../../ui/doc";
import { useNoFilters } from "../../ui/filters";
import { Card, Header, Loaded, pick, Tabs } from "../../ui/layout";
import { holdOf, State } from "../../ui/state";
import { WhyDag } from "../../why/why";
import { Starts, Tags } from "../dags";
import { EventList } from "../events";
import { LineageAround } from "../lineage";
import { RunList } from "../runs";
import { BrokenFiles } from "../troubles";
import { Details } from "./details";
import { Grid } from "./grid";
import { Source } from "./source";
import { Tasks } from "./tasks";

const TABS = {
  grid: "Grid",
  graph: "Graph",
  runs: "Runs",
  lineage: "Lineage",
  pending: "Pending events",
  details: "Details",
  source: "Source",
};

const Actions = ({ dag }: { dag: DagDetail }) => (
  <>
    <PauseButton dag={dag} />
    <Action act={() => <CancelDagDialog dag={dag.dag} />}>Cancel all</Action>
    {dag.schedule && <Action act={() => <BackfillDialog dag={dag} />}>Backfill</Action>}
    <Action kind="primary" act={() => <TriggerDialog dag={dag} />}>
      Trigger
    </Action>
  </>
);

function Badges({ dag }: { dag: DagDetail }) {
  const hold = holdOf(dag);
  return (
    <>
      {hold && <State state={hold} />}
      <Starts dag={dag} timezone={dag.timezone} />
      <Tags tags={dag.tags} />
    </>
  );
}

export function DagView({ id }: { id: string }) {
  const noFilters = useNoFilters();
  const query = useQuery(read.dag, id);
  const loaded = query.data;
  const tabs = loaded?.doc_md ? { ...TABS, docs: "Docs" } : TABS;
  const tab: string = pick(tabs, useParams().tab);
  return (
    <>
      <Header
        title={id}
        trail={[["DAGs", href(["dags"])]]}
        badge={loaded && <Badges dag={loaded} />}
        about={loaded?.description}
      >
        {loaded && <Actions dag={loaded} />}
      </Header>
      <Loaded query={query}>
        {(dag) => (
          <>
            <WhyDag dag={dag} />
            <Card>
              <Tabs param="tab" tabs={tabs} open={tab} reset={noFilters} />
              {tab === "grid" && <Grid dag={dag} />}
              {tab === "graph" && <Tasks dag={dag} />}
              {tab === "runs" && <RunList dag={id} />}
              {tab === "lineage" && <LineageAround dag={id} />}
              {tab === "pending" && <EventList pendingFor={id} />}
              {tab === "details" && <Details dag={dag} />}
              {tab === "docs" && <Doc dag={id} />}
              {tab === "source" && <Source dag={id} />}
            </Card>
          </>
        )}
      </Loaded>
      {query.error instanceof ApiError && query.error.status === 404 && <BrokenFiles />}
    </>
  );
}
