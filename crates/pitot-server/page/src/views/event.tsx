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
import { EventChain } from "./chain";
import { FateLine, fileOf, Origin } from "./event-path";

const Path = ({ event }: { event: LedgerEntry }) => (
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
        <li key={JSON.stringify(fate)} class="step spread">
          <FateLine fate={fate} />
          {fate.fate === "pending" && (
            <Action dag={fate.dag} kind="small" act={() => <DiscardDialog dag={fate.dag} seq={event.seq} />}>
              Discard
            </Action>
          )}
        </li>
      ))}
    </ul>
  </div>
);

const Replays = ({ replays }: { replays: number[] }) => (
  <span class="row">
    {replays.map((seq) => (
      <a key={seq} href={to.event(seq)}>
        #{seq}
      </a>
    ))}
  </span>
);

export function EventView({ seq }: { seq: number }) {
  const query = useQuery(read.event, seq);
  const loaded = query.data;
  return (
    <>
      <Header title={`Event ${seq}`} trail={[["Events", href(["events"])]]} about={loaded && fileOf(loaded)}>
        {loaded && <Action act={() => <ReplayDialog event={loaded} />}>Replay</Action>}
      </Header>
      <Loaded query={query}>
        {(event) => (
          <>
            <Card title="Path">
              <Path event={event} />
            </Card>
            <EventChain seq={seq} />
            <Card title="Details">
              <Facts
                facts={[
                  ["Id", event.id],
                  ["Source", event.source],
                  ["Partition", event.partition],
                  ["Stored", <Time key="stored" at={event.stored_at} />],
                  ["Producer's time", event.time !== event.stored_at && <Time at={event.time} />],
                  ["Replayed as", event.replays?.[0] && <Replays replays={event.replays} />],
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
