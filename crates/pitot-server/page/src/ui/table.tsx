import type { ComponentChildren } from "preact";
import type { Query } from "../api/query";
import type { Page } from "../api/types";
import { includes } from "../format";
import { here, useParams } from "../router";
import { store } from "../store";
import { clearFilters, useIsFiltered } from "./filters";
import { Empty, Loaded } from "./layout";

export const PAGE_SIZE = 50;

/** On a narrow screen, a `minor` column gives way, and an `under` column moves into the cell before it. */
export type Column<Row> = [title: ComponentChildren, cell: (row: Row) => ComponentChildren, kind?: string];

interface Shape<Row> {
  /** One that does not apply is `false`. */
  columns: (Column<Row> | false)[];
  id: (row: Row, index: number) => string | number;
  empty?: ComponentChildren;
}

// The same width as in tables.css.
const narrowScreen = matchMedia("(width < 760px)");
const isNarrow = store(narrowScreen.matches);
narrowScreen.addEventListener("change", () => isNarrow.set(narrowScreen.matches));

/** Moves each `under` column into the last one before it that a narrow screen shows. */
function stacked<Row>(columns: Column<Row>[]) {
  const kept: Column<Row>[] = [];
  for (const [title, cell, kind] of columns) {
    const kinds = kind?.split(" ") ?? [];
    const host = kinds.includes("under") && kept.at(-1);
    if (host) {
      const above = host[1];
      host[1] = (row) => (
        <>
          {above(row)}
          <div>{cell(row)}</div>
        </>
      );
    } else if (!kinds.includes("minor")) {
      kept.push([title, cell, kind]);
    }
  }
  return kept;
}

export function Table<Row>({ rows, columns, id, empty }: Shape<Row> & { rows: Row[] }) {
  const applying = columns.filter((column) => column !== false);
  const shown = isNarrow.use() ? stacked(applying) : applying;
  if (rows.length === 0) return <>{empty}</>;
  return (
    <div class="scroll">
      <table class="table">
        <thead>
          <tr>
            {shown.map(([title, , kind], column) => (
              <th key={column} class={kind}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={id(row, index)}>
              {shown.map(([, cell, kind], column) => (
                <td key={column} class={kind}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

// The server's cursors lead only forwards, so the way back is remembered here, by the link of each page.
const pagesBefore = new Map<string, string>();

const toTop = () => scrollTo(0, 0);

export function Pager({ next }: { next?: string | null }) {
  const { cursor } = useParams();
  if (!cursor && !next) return null;
  const [current, following] = [here({}), here({ cursor: next })];
  const previous = pagesBefore.get(current);
  function goOn() {
    pagesBefore.set(following, current);
    toTop();
  }
  return (
    <nav class="pager" aria-label="Pages">
      {cursor && (
        <a class="button" href={here({ cursor: null })} onClick={toTop}>
          First
        </a>
      )}
      {cursor && previous && (
        <a class="button" href={previous} onClick={toTop}>
          Previous
        </a>
      )}
      {next && (
        <a class="button" href={following} onClick={goOn}>
          Next
        </a>
      )}
    </nav>
  );
}

const NoMatch = () => (
  <Empty title="Nothing matches">
    <button type="button" class="button" onClick={clearFilters}>
      Show all
    </button>
  </Empty>
);

const NoMatchYet = () => (
  <Empty title="Nothing matches so far">The search has not reached the end of the list. Next searches on.</Empty>
);

/** `empty` is for a listing that has no rows at all. */
export function PagedTable<Row>({ query, empty, ...shape }: Shape<Row> & { query: Query<Page<Row>> }) {
  const isFiltered = useIsFiltered();
  return (
    <Loaded query={query}>
      {({ items, next }) => (
        <>
          <Table rows={items} {...shape} empty={next ? <NoMatchYet /> : isFiltered ? <NoMatch /> : empty} />
          <Pager next={next} />
        </>
      )}
    </Loaded>
  );
}

/** Searches and pages a listing that the server gives whole. */
export function usePagedHere<Row>({ data, error }: Query<Page<Row>>, nameOf: (row: Row) => string): Query<Page<Row>> {
  const { q, cursor } = useParams();
  if (!data) return { error };
  const matching = data.items.filter((row) => includes(nameOf(row), q));
  const end = (Number(cursor) || 0) + PAGE_SIZE;
  return {
    error,
    data: { items: matching.slice(end - PAGE_SIZE, end), next: end < matching.length ? `${end}` : null },
  };
}
