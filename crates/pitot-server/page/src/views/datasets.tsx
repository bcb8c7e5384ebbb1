import { PublishButton } from "../actions/event";
import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Dataset } from "../api/types";
import { number } from "../format";
import { useParams } from "../router";
import { type FilterSet, Filters, useFilters } from "../ui/filters";
import { Card, Empty, Header } from "../ui/layout";
import { DatasetLink } from "../ui/links";
import { freshnessOf, State } from "../ui/state";
import { PAGE_SIZE, PagedTable } from "../ui/table";
import { None, Time } from "../ui/time";
import { Prose } from "../why/prose";

const ONLY = [
  ["", "All"],
  ["late", "Late"],
  ["broken", "Broken watcher"],
];

const FILTERS = {
  q: { kind: "search", label: "Search by name" },
  only: { kind: "choice", label: "Show", options: ONLY },
} satisfies FilterSet;

function Freshness({ dataset }: { dataset: Dataset }) {
  const state = freshnessOf(dataset);
  if (!dataset.freshness) return <None />;
  return (
    <>
      {state && <State state={state} />}
      <small class="nowrap">due every {dataset.freshness}</small>
    </>
  );
}

const Watcher = ({ dataset: { watch } }: { dataset: Dataset }) =>
  watch ? (
    <>
      <State state={watch.state} />
      <small>
        <Prose text={watch.error ?? watch.seeks} />
      </small>
    </>
  ) : (
    <None />
  );

export function Datasets() {
  const { cursor } = useParams();
  const { q, only } = useFilters(FILTERS);
  return (
    <>
      <Header title="Datasets">
        <PublishButton />
      </Header>
      <Card>
        <Filters of={FILTERS} />
        <PagedTable
          query={useQuery(read.datasets, { q, only: only as "late" | "broken" | undefined, cursor, limit: PAGE_SIZE })}
          id={({ dataset }) => dataset}
          columns={[
            [
              "Dataset",
              ({ dataset, description, watch }) => (
                <>
                  <strong>
                    <DatasetLink dataset={dataset} />
                  </strong>
                  <small>{description}</small>
                  {watch?.state === "broken" && (
                    <span class="narrow">
                      <State state="broken" text="broken watcher" />
                    </span>
                  )}
                </>
              ),
              "text",
            ],
            ["Freshness", (dataset) => <Freshness dataset={dataset} />],
            ["Watcher", (dataset) => <Watcher dataset={dataset} />, "text minor"],
            ["Latest event", ({ last_event_at }) => <Time at={last_event_at} />],
            ["Events", ({ events }) => number(events), "end minor"],
          ]}
          empty={
            <Empty title="No datasets yet">
              Declare one in a file with <code>dataset: NAME</code>, or run <code>pitot publish NAME</code>.
            </Empty>
          }
        />
      </Card>
    </>
  );
}
