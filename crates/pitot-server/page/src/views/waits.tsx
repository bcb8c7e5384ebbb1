import { useQuery } from "../api/query";
import * as read from "../api/reads";
import type { Wait } from "../api/types";
import { count, number } from "../format";
import { here, href, useParams } from "../router";
import { type FilterSet, Filters, useFilters } from "../ui/filters";
import { Card, Empty, Header, Loaded, Note } from "../ui/layout";
import { DagLink, TaskLink } from "../ui/links";
import { State } from "../ui/state";
import { type Column, PAGE_SIZE, PagedTable, Table } from "../ui/table";
import { None, Since, Time } from "../ui/time";
import { LastSaw, NextCheck } from "../why/reasons";
import { BY_DAG } from "./dag-filters";
import { StandaloneWaits } from "./standalone-waits";

const GROUPS_SHOWN = 8;
const MOST_GROUPS = 500;

const FILTERS = {
  q: { kind: "search", label: "Search by DAG, task or what is sought" },
  failing: {
    kind: "choice",
    label: "Show",
    options: [
      ["", "All"],
      ["true", "Failing"],
    ],
  },
  dag: BY_DAG,
  source: { kind: "linked", label: "Source" },
  place: { kind: "linked", label: "Place" },
} satisfies FilterSet;

function Groups() {
  const { groups } = useParams();
  const limit = groups ? MOST_GROUPS : GROUPS_SHOWN;
  return (
    <Loaded query={useQuery(read.waitGroups)}>
      {({ items }) =>
        items.length > 0 && (
          <Card title="What is watched">
            <Table
              rows={items.slice(0, limit)}
              id={({ source, place }) => `${source}/${place}`}
              columns={[
                [
                  "Source",
                  ({ source, place }) => (
                    <a href={href(["waits"], { source, place, groups })}>
                      <strong>{source}</strong> {place}
                    </a>
                  ),
                ],
                ["Waits", ({ waits }) => number(waits), "end"],
                ["Distinct checks", ({ checks }) => number(checks), "end minor"],
                [
                  "Failing",
                  ({ failing }) => (failing ? <State state="error" text={number(failing)} /> : <None />),
                  "end",
                ],
                ["Error", ({ error }) => error ?? <None />, "minor half"],
              ]}
            />
            {items.length > limit && (
              <Note>
                The failing and the largest {limit} of {number(items.length)}.{" "}
                {!groups && <a href={here({ groups: "all" })}>Show more</a>}
              </Note>
            )}
          </Card>
        )
      }
    </Loaded>
  );
}

const COLUMNS: Column<Wait>[] = [
  [
    "Task",
    (wait) => (
      <>
        <strong>
          <TaskLink dag={wait.dag} run_id={wait.run_id} task={wait.task} />
        </strong>
        <small>
          <DagLink dag={wait.dag} />
        </small>
      </>
    ),
  ],
  [
    "Seeks",
    ({ seeks, kind, shared_by }) => (
      <>
        {seeks}
        <small>
          {kind}
          {shared_by > 1 && ` · shared by ${count(shared_by, "wait")}`}
        </small>
      </>
    ),
    "text",
  ],
  ["Last saw", (wait) => <LastSaw check={wait} />, "text"],
  [
    "Next",
    (wait) => (
      <>
        <NextCheck check={wait} />
        <small class="nowrap">
          gives up <Time at={wait.deadline} />
        </small>
      </>
    ),
    "minor",
  ],
  ["Waited", ({ since }) => <Since at={since} />, "end minor"],
];

const idOf = ({ dag, run_id, task }: Wait) => `${dag}/${run_id}/${task}`;

/** Reads a page of waits. The first page begins with the failing ones, wherever in the listing they are. */
async function failingFirst(query: Parameters<typeof read.waits>[0]) {
  if (query?.cursor || query?.failing) return read.waits(query);
  // Only a triggerer knows which waits fail. If none answers, each wait of the page says so.
  const failingWaits = read.waits({ ...query, failing: true }).catch(() => ({ items: [] }));
  const [{ items: failing }, { items, next }] = await Promise.all([failingWaits, read.waits(query)]);
  const listed = new Set(failing.map(idOf));
  return { items: [...failing, ...items.filter((wait) => !listed.has(idOf(wait)))], next };
}

export function Waits() {
  const { cursor } = useParams();
  const given = useFilters(FILTERS);
  const filter = { ...given, failing: given.failing ? true : undefined };
  return (
    <>
      <Header title="Waits" about="Tasks that wait, and hold no slot meanwhile." />
      <Groups />
      <StandaloneWaits />
      <Card>
        <Filters of={FILTERS} />
        <PagedTable
          query={useQuery(failingFirst, { ...filter, cursor, limit: PAGE_SIZE })}
          id={idOf}
          columns={COLUMNS}
          empty={
            <Empty title="No task is waiting">
              A sensor such as <code>wait_s3</code> or <code>wait_file</code> appears here while it waits.
            </Empty>
          }
        />
      </Card>
    </>
  );
}
