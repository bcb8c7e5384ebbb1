import { useState } from "preact/hooks";
import { type Query, useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Chain, ChainStep, DatasetEvent, Run } from "../api/types";
import { to } from "../router";
import { Icon } from "../ui/icon";
import { Card, Loaded, Note } from "../ui/layout";
import { DagLink, DatasetLink } from "../ui/links";
import { PAGE_SIZE, Table } from "../ui/table";
import { Time } from "../ui/time";
import { FateLine, fileOf, RunNow } from "./event-path";
import { EVENT_COLUMNS } from "./events";

/** Steps that lie deeper are indented no further, so that they stay on a narrow screen. */
const DEEPEST_INDENT = 10;

const EventStep = ({ event }: { event: DatasetEvent }) => (
  <span class="row">
    <a href={to.event(event.seq)}>#{event.seq}</a>
    <DatasetLink dataset={event.dataset} />
    {[event.partition, fileOf(event), event.replay_of && `a replay of #${event.replay_of}`].filter(Boolean).join(" · ")}
    <span class="muted">
      <Time at={event.stored_at} />
    </span>
  </span>
);

const Step = ({ step: { depth, event, producer, fate, is_cut } }: { step: ChainStep }) => (
  <li style={{ paddingLeft: `${Math.min(depth, DEEPEST_INDENT) * 12}px` }}>
    <Icon name={event ? "event" : "dag"} />
    <div>
      {event && <EventStep event={event} />}
      {fate && <FateLine fate={fate} />}
      {producer && (
        <span class="row">
          <strong>
            <DagLink dag={producer.dag} />
          </strong>
          <RunNow {...producer} gone="which cannot be shown" />
        </span>
      )}
      {is_cut && <small class="muted">It has more branches. Open it to follow them.</small>}
    </div>
  </li>
);

const Side = ({ title, steps }: { title: string; steps: ChainStep[] }) =>
  steps.length === 0 ? null : (
    <section class="chain" aria-label={title}>
      <h3>{title}</h3>
      <ul>
        {steps.map((step, at) => (
          <Step key={at} step={step} />
        ))}
      </ul>
    </section>
  );

const ChainCard = ({ query }: { query: Query<Chain> }) => (
  <Card title="Chain">
    <Loaded query={query}>
      {({ upstream, downstream }) => (
        <>
          <Side title="Came from" steps={upstream} />
          <Side title="Led to" steps={downstream} />
        </>
      )}
    </Loaded>
  </Card>
);

export function EventChain({ seq }: { seq: number }) {
  const query = useQuery(read.eventChain, seq);
  const steps = query.data ? [...query.data.upstream, ...query.data.downstream] : [];
  return steps.length > 0 || query.error ? <ChainCard query={query} /> : null;
}

function Produced({ run: { dag, run_id } }: { run: Run }) {
  const [cursor, setCursor] = useState<string>();
  return (
    <Card title="Produced">
      <Loaded query={useQuery(read.produced, dag, run_id, { cursor, limit: PAGE_SIZE })}>
        {({ items, next }) => (
          <>
            <Table rows={items} id={({ seq }) => seq} columns={EVENT_COLUMNS} />
            {(cursor || next) && (
              <Note>
                <button type="button" class="button small" onClick={() => setCursor(next ?? undefined)}>
                  {next ? "Later events" : "First events"}
                </button>
              </Note>
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}

const ChainOfRun = ({ run }: { run: Run }) => <ChainCard query={useQuery(read.runChain, run.dag, run.run_id)} />;

/** The events that a run has produced, and the chain that it is a part of. */
export function RunChain({ run }: { run: Run }) {
  const hasProduced = Boolean(run.produced?.length);
  const isInChain = hasProduced || run.events.length > 0 || Boolean(run.needs_met?.length);
  return (
    <>
      {hasProduced && <Produced run={run} />}
      {isInChain && <ChainOfRun run={run} />}
    </>
  );
}
