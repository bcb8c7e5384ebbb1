import { DiscardDialog, ReplayDialog } from "../actions/event";
import { Action } from "../actions/form";
import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { LedgerEntry } from "../api/types";
import { href, to } from "../router";
import { Icon } from "../ui/icon";
import { Card, Facts, Header, Loaded, valueIfAny } from "../ui/layout";
import { DatasetLinks } from "../ui/links";
import { Time } from "../ui/time";
import { FateLine, Origin, type RunStates } from "./event-path";

const RUNS_ASKED = 25;

async function eventWithStates(seq: number) {
  const event = await read.event(seq);
  const claims = event.fates.filter((fate) => fate.fate === "claimed").slice(0, RUNS_ASKED);
  const runs = await Promise.all(claims.map(({ dag, run_id }) => read.run(dag, run_id).catch(() => [])));
  return { event, states: Object.fromEntries(runs.flat().map((run) => [to.run(run.dag, run.run_id), run.state])) };
}

const Path = ({ event, states }: { event: LedgerEntry; states: RunStates }) => (
  <div class="path">
    <div class="step">
      <Origin event={event} />
    </div>
    <Icon name="arrow" />
    <div class="step">
      <DatasetLinks datasets={[event.dataset]} />
    </div>
    <Icon name="arrow" />
    <ul>
      {event.fates.length === 0 && <li class="step muted">No DAG took it</li>}
      {event.fates.map((fate) => (
        <li key={fate.dag} class="step spread">
          <FateLine fate={fate} states={states} />
          {fate.fate === "pending" && (
            <Action kind="small" act={() => <DiscardDialog dag={fate.dag} seq={event.seq} />}>
              Discard
            </Action>
          )}
        </li>
      ))}
    </ul>
  </div>
);

export function EventView({ seq }: { seq: number }) {
  const query = useQuery(eventWithStates, seq);
  const loaded = query.data?.event;
  return (
    <>
      <Header title={`Event ${seq}`} trail={[["Events", href(["events"])]]}>
        {loaded && <Action act={() => <ReplayDialog event={loaded} />}>Replay</Action>}
      </Header>
      <Loaded query={query}>
        {({ event, states }) => (
          <>
            <Card title="Path">
              <Path event={event} states={states} />
            </Card>
            <Card title="Details">
              <Facts
                facts={[
                  ["Id", event.id],
                  ["Source", event.source],
                  ["Partition", event.partition],
                  ["Stored", <Time key="stored" at={event.stored_at} />],
                  ["Producer's time", event.time !== event.stored_at && <Time at={event.time} />],
                  ["Extra", valueIfAny(event.extra)],
                ]}
              />
            </Card>
          </>
        )}
      </Loaded>
    </>
  );
}
