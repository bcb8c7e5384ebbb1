import { PublishButton } from "../actions/event";
import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Dataset } from "../api/types";
import { number } from "../format";
import { LineageGraph } from "../graph/lineage-graph";
import { href } from "../router";
import { Card, Facts, Header, Loaded } from "../ui/layout";
import { freshnessOf, State } from "../ui/state";
import { Time } from "../ui/time";
import { LastSaw, NextCheck } from "../why/reasons";
import { EventList } from "./events";
import { PartitionCalendar } from "./partition-calendar";

const DEPTH = 2;

const Standing = ({ dataset: { events, last_event_at, freshness, watch } }: { dataset: Dataset }) => (
  <Card>
    <Facts
      facts={[
        ["Events", number(events)],
        ["Latest event", last_event_at && <Time at={last_event_at} />],
        ["Due every", freshness],
        ["Watcher", watch && <State state={watch.state} text={`${watch.source}, ${watch.state}`} />],
        ["Seeks", watch?.seeks],
        ["Last saw", watch && <LastSaw check={watch} />],
        ["Next", watch && <NextCheck check={watch} />],
        ["Requests a day", watch && number(watch.requests_per_day)],
      ]}
    />
  </Card>
);

export function DatasetView({ name }: { name: string }) {
  const query = useQuery(read.lineage, { dataset: name, depth: DEPTH });
  const dataset = query.data?.datasets.find(({ dataset }) => dataset === name);
  const state = dataset && freshnessOf(dataset);
  const whole = <a href={href(["lineage"], { dataset: name })}>See all</a>;
  return (
    <>
      <Header
        title={name}
        trail={[["Datasets", href(["datasets"])]]}
        badge={state && <State state={state} />}
        about={dataset?.description}
      >
        <PublishButton dataset={name} />
      </Header>
      <Loaded query={query}>
        {(lineage) => (
          <>
            {dataset && <Standing dataset={dataset} />}
            <PartitionCalendar dataset={name} />
            <Card title="Lineage" aside={whole}>
              <LineageGraph lineage={lineage} focus={`dataset:${name}`} />
            </Card>
            <Card title="Events">
              <EventList dataset={name} />
            </Card>
          </>
        )}
      </Loaded>
    </>
  );
}
