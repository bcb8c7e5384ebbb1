import { DiscardDialog, PublishButton } from "../actions/event";
import { Action } from "../actions/form";
import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { DatasetEvent, LedgerEntry } from "../api/types";
import { number } from "../format";
import { to, useParams } from "../router";
import { type FilterSet, Filters, useFilters } from "../ui/filters";
import { Card, Empty, Header } from "../ui/layout";
import { DatasetLink } from "../ui/links";
import { type Column, PAGE_SIZE, PagedTable } from "../ui/table";
import { Time } from "../ui/time";
import { FateLine, fileOf, Origin } from "./event-path";

const FATES_SHOWN = 4;

const Fates = ({ event: { seq, fates }, first }: { event: LedgerEntry; first?: string }) => (
  <div class="fates">
    {fates.length === 0 && <span class="faint">no DAG took it</span>}
    {fates
      .toSorted((a, b) => Number(b.dag === first) - Number(a.dag === first))
      .slice(0, FATES_SHOWN)
      .map((fate) => (
        <FateLine key={JSON.stringify(fate)} fate={fate} />
      ))}
    {fates.length > FATES_SHOWN && <a href={to.event(seq)}>and {number(fates.length - FATES_SHOWN)} more</a>}
  </div>
);

export const EVENT_COLUMNS: Column<DatasetEvent>[] = [
  [
    "Event",
    ({ seq, stored_at }) => (
      <>
        <a href={to.event(seq)}>#{seq}</a>
        <small>
          <Time at={stored_at} />
        </small>
      </>
    ),
  ],
  ["From", (event) => <Origin event={event} />, "minor"],
  [
    "Dataset",
    (event) => (
      <>
        <DatasetLink dataset={event.dataset} />
        <small>{event.partition}</small>
        <small>{fileOf(event)}</small>
      </>
    ),
    "text",
  ],
];

export function EventList({ dataset, pendingFor }: { dataset?: string; pendingFor?: string }) {
  const filters = {
    q: { kind: "search", label: "Search by file name or text" },
    dataset: !dataset && { kind: "search", label: "Exact dataset" },
    partition: { kind: "search", label: "Exact partition" },
    id: { kind: "linked", label: "Id" },
    pending_for: !pendingFor && { kind: "linked", label: "Pending for" },
  } satisfies FilterSet;
  const { cursor } = useParams();
  const given = useFilters(filters);
  const filter = { ...given, dataset: dataset ?? given.dataset, pending_for: pendingFor ?? given.pending_for };
  const query = useQuery(read.events, { ...filter, cursor, limit: PAGE_SIZE });
  const dag = filter.pending_for;
  return (
    <>
      <Filters of={filters}>
        {dag && Boolean(query.data?.items.length) && (
          <Action act={() => <DiscardDialog dag={dag} />}>Discard all</Action>
        )}
      </Filters>
      <PagedTable<LedgerEntry>
        query={query}
        id={({ seq }) => seq}
        columns={[...EVENT_COLUMNS, ["What became of it", (event) => <Fates event={event} first={dag} />]]}
        empty={
          <Empty title={dag ? "No event is pending" : "No events here"}>
            Send one with <code>pitot publish {filter.dataset ?? "DATASET"}</code>.
          </Empty>
        }
      />
    </>
  );
}

export const Events = () => (
  <>
    <Header
      title="Events"
      about="For each DAG that listens, an event is pending, claimed by one run, or dropped with a reason."
    >
      <PublishButton />
    </Header>
    <Card>
      <EventList />
    </Card>
  </>
);
