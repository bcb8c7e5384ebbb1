import type { FunctionComponent } from "preact";
import { useErrorBoundary } from "preact/hooks";
import { messageOf } from "../api/client";
import { Card, Empty, Failure, Header } from "../ui/layout";
import { Audit } from "../views/audit";
import { Backfills } from "../views/backfills";
import { DagView } from "../views/dag";
import { Dags } from "../views/dags";
import { DatasetView } from "../views/dataset";
import { Datasets } from "../views/datasets";
import { DeadLetters } from "../views/dead-letters";
import { EventView } from "../views/event";
import { Events } from "../views/events";
import { LineageView } from "../views/lineage";
import { Overview } from "../views/overview";
import { RunView } from "../views/run";
import { Runs } from "../views/runs";
import { Connections } from "../views/settings/connections";
import { Pools } from "../views/settings/pools";
import { Variables } from "../views/settings/variables";
import { Waits } from "../views/waits";

const SECTIONS = new Map<string, FunctionComponent>([
  ["", Overview],
  ["lineage", LineageView],
  ["dags", Dags],
  ["runs", Runs],
  ["waits", Waits],
  ["datasets", Datasets],
  ["events", Events],
  ["dead-letters", DeadLetters],
  ["backfills", Backfills],
  ["audit", Audit],
  ["pools", Pools],
  ["variables", Variables],
  ["connections", Connections],
]);

export function View({ path: [section = "", name, part, run] }: { path: string[] }) {
  const [error] = useErrorBoundary((error) => console.error(error));
  const Section = SECTIONS.get(section);
  if (error) return <Failure>This view could not be drawn: {messageOf(error)}</Failure>;
  if (Section && !name) return <Section />;
  if (section === "dags" && name && part === "runs" && run) return <RunView dag={name} id={run} />;
  if (section === "dags" && name && !part) return <DagView id={name} />;
  if (section === "datasets" && name && !part) return <DatasetView name={name} />;
  if (section === "events" && Number.isInteger(Number(name))) return <EventView seq={Number(name)} />;
  return (
    <>
      <Header title="Not found" />
      <Card>
        <Empty title="This link leads nowhere">
          Press <kbd>/</kbd> to find a DAG or dataset by name.
        </Empty>
      </Card>
    </>
  );
}
