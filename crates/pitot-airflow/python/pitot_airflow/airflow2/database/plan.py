"""Works out from a statement's conditions which rows of its tables can matter, and fetches those.

A condition that is not understood narrows nothing. That makes the need broader, and never the answer wrong.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy.sql import expression, operators

from .compiler import Scope
from .conditions import Binds, Place, bounds, conjuncts, exists_in, pair_of_columns, unwrapped, value_sets
from .source import Need, Refused, Row, Source


@dataclass(eq=False)
class Use:
    """One place where a statement reads a table."""

    table: Any
    source: Source
    need: Need = field(default_factory=Need)
    rows: list[Row] = field(default_factory=list)


# The uses that a scope can refer to, by the names that it knows them by. A subquery is None.
Visible = dict[str, Use | None]


class Plan:
    def __init__(self, compiled: Any, binds: Binds, sources: dict[str, Source]) -> None:
        self.binds = binds
        self.sources = sources
        self.uses: list[Use] = []
        # The second column of each pair matters only where it equals the first.
        self.links: list[tuple[Place, Place]] = []
        # The use whose newest rows the statement returns, and how many results it wants at most.
        self.sorted_use: Use | None = None
        self.wanted_count = 0
        self.skipped_count = 0
        for scope in compiled.outermost.inner:
            visible = self.add_scope(scope, {}, set())
            if scope.element is compiled.statement:
                self.note_order(scope.statement, visible)
        self.link_runs()

    def add_scope(self, scope: Scope, outer: Visible, narrowable_outer: set[Use]) -> Visible:
        """`narrowable_outer` has the outer uses whose rows count only where this scope finds something."""
        own = {leaf.name: self.add_use(leaf) for source in scope.froms for leaf in leaves(source)}
        visible = {**outer, **own}
        own_uses = {use for use in own.values() if use}
        narrowable = own_uses | narrowable_outer
        self.check_columns(scope, visible)
        for join in (join for source in scope.froms for join in joins(source) if not join.full):
            optional = {use for leaf in leaves(join.right) if (use := own[leaf.name])}
            self.add_conditions([join.onclause], visible, optional if join.isouter else own_uses)
        where = getattr(scope.statement, "_where_criteria", ())
        self.add_conditions(where, visible, narrowable)
        required = [exists_in(condition) for condition in conjuncts(where)]
        for inner in scope.inner:
            is_required = any(inner.element is select for select in required)
            self.add_scope(inner, visible, narrowable if is_required else set())
        return visible

    def add_use(self, leaf: Any) -> Use | None:
        table = leaf.element if isinstance(leaf, expression.Alias) else leaf
        if not isinstance(table, expression.TableClause):
            return None
        self.uses.append(Use(table, source_of(table, self.sources)))
        return self.uses[-1]

    def check_columns(self, scope: Scope, visible: Visible) -> None:
        """A scope that selects whole rows may have unknown columns among its results, and no other may."""
        named = {place for column in scope.columns if (place := place_of(column, visible))}
        deciding = {place_of(column, visible) for column in scope.deciding_columns}
        for use in {use for use, _ in named}:
            unknown = {(use, name) for name in use.source.unknown_columns if name in use.table.c}
            if refused := unknown & (deciding if unknown <= named else named):
                name = min(name for _, name in refused)
                raise Refused(f"Pitot has no Airflow database, and no values for {use.source.table}.{name}")

    def add_conditions(self, conditions: Any, visible: Visible, narrowable: set[Use]) -> None:
        def locate(element: Any) -> Place | None:
            return place_of(element, visible)

        for condition in conjuncts(conditions):
            for (use, column), values in value_sets(condition, locate, self.binds).items():
                if use in narrowable:
                    use.need.narrow(column, values)
            for (use, column), earliest, latest in bounds(condition, locate, self.binds):
                if use in narrowable and column == use.source.date_column:
                    use.need.earliest = max(filter(None, [earliest, use.need.earliest]), default=None)
                    use.need.latest = min(filter(None, [latest, use.need.latest]), default=None)
            if pair := pair_of_columns(condition, locate):
                self.links += [(first, second) for first, second in (pair, pair[::-1]) if second[0] in narrowable]

    def link_runs(self) -> None:
        """Rows that agree on their run's number also agree on its DAG and its id, and the other way round."""
        for first, second in {(first, second) for (first, _), (second, _) in self.links}:
            by_names = [((first, column), (second, column)) for column in ("dag_id", "run_id")]
            if first.source.run_column and second.source.run_column:
                by_number = ((first, first.source.run_column), (second, second.source.run_column))
                if by_number in self.links or all(link in self.links for link in by_names):
                    self.links += [by_number, *by_names]

    def note_order(self, select: Any, visible: Visible) -> None:
        """A statement that wants only the latest results needs only as many of the newest rows as yield those."""
        order = getattr(select, "_order_by_clauses", ())
        if not order or select._group_by_clauses or select._distinct:
            return
        first = unwrapped(order[0])
        place = place_of(first.element, visible) if getattr(first, "modifier", None) is operators.desc_op else None
        limit = self.binds.values(select._limit_clause)
        offset = [0] if select._offset_clause is None else self.binds.values(select._offset_clause)
        if place and place[1] == place[0].source.date_column and limit and offset:
            self.sorted_use = place[0]
            self.wanted_count = limit[0]
            self.skipped_count = offset[0]

    def fetch(self, depth: int) -> None:
        """Gets the rows of each use. Of the sorted one it gets `depth` times as many as the statement wants."""
        if self.sorted_use:
            self.sorted_use.need.newest = max(1, self.wanted_count + self.skipped_count) * depth
        left = list(self.uses)
        while left:
            while any(self.pass_on(*link) for link in self.links):
                pass
            use = min(left, key=lambda one: (not one.need.values, one.source.rank, one is not self.sorted_use))
            left.remove(use)
            use.rows = use.source.rows(use.need) if all(use.need.values.values()) else []
            allowed = [row for row in use.rows if use.need.allows(row)]
            for column in {column for (first, column), _ in self.links if first is use}:
                if all(column in row for row in allowed):
                    use.need.narrow(column, {row[column] for row in allowed} - {None})

    @staticmethod
    def pass_on(first: Place, second: Place) -> bool:
        values = first[0].need.values.get(first[1])
        return values is not None and bool(second[0].need.narrow(second[1], values))

    def is_complete(self, result_count: int) -> bool:
        """Returns whether no row that `fetch` has left out could have changed the results."""
        use = self.sorted_use
        if use is None or not use.need.is_cut:
            return True
        date = use.source.date_column or ""
        oldest = min(row[date] for row in use.rows)
        # An older row that another use has fetched would pass for the next in line.
        others = [row for other in self.uses if other.source is use.source for row in other.rows]
        owners = {row.get("dag_id") for row in use.rows}
        has_gap = any(row[date] < oldest and row.get("dag_id") in owners for row in others)
        return result_count >= self.wanted_count and not has_gap


def source_of(table: Any, sources: dict[str, Source]) -> Source:
    if table.name in sources:
        return sources[table.name]
    refusing = Source()
    refusing.table = table.name
    return refusing


def place_of(element: Any, visible: Visible) -> Place | None:
    element = unwrapped(element)
    if not isinstance(element, expression.ColumnClause):
        return None
    use = visible.get(getattr(element.table, "name", ""))
    return (use, element.name) if use else None


def joins(source: Any) -> Iterator[Any]:
    source = unwrapped(source)
    if isinstance(source, expression.Join):
        yield source
        yield from joins(source.left)
        yield from joins(source.right)


def leaves(source: Any) -> list[Any]:
    source = unwrapped(source)
    return leaves(source.left) + leaves(source.right) if isinstance(source, expression.Join) else [source]
