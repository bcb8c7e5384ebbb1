"""The connection and the cursor through which SQLAlchemy runs statements on the sources' rows."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from .conditions import Binds
from .plan import Plan, source_of
from .scratch import Scratch
from .source import Refused, Row, Source

# Each further attempt at a statement that wants only the latest results fetches this many times as many rows.
DEEPENING = 8
# A row before a change and after it. A row that does not exist is None.
Change = tuple[Row | None, Row | None]


class Database:
    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self.scratch = Scratch()

    def use(self, sources: list[Source]) -> None:
        self.sources = {source.table: source for source in sources}


class Connection:
    """Holds the changes of one transaction until it is committed."""

    isolation_level = ""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.changes: dict[Source, dict[tuple[Any, ...], Change]] = {}

    def cursor(self) -> "Cursor":
        return Cursor(self)

    def create_function(self, *given: Any, **named: Any) -> None:
        """SQLAlchemy adds a function for regular expressions. A statement that needs it is refused."""

    def note_change(self, source: Source, old: Row | None, new: Row | None) -> None:
        source.check_change(old, new)
        changes = self.changes.setdefault(source, {})
        if old:
            first_old, _ = changes.get(identity(source, old), (old, None))
            changes[identity(source, old)] = (first_old, None)
        if new:
            first_old, _ = changes.get(identity(source, new), (None, None))
            changes[identity(source, new)] = (first_old, new)

    def with_changes(self, source: Source, rows: list[Row]) -> list[Row]:
        """Returns each row once, as this transaction has left it."""
        by_identity: dict[tuple[Any, ...], Row | None] = {identity(source, row): row for row in rows}
        by_identity |= {key: new for key, (_, new) in self.changes.get(source, {}).items()}
        return [row for row in by_identity.values() if row]

    def commit(self) -> None:
        changes = self.changes
        self.changes = {}
        for source, of_source in changes.items():
            for old, new in of_source.values():
                if old or new:
                    source.keep_change(old, new)

    def rollback(self) -> None:
        self.changes = {}

    close = rollback


def identity(source: Source, row: Row) -> tuple[Any, ...]:
    return tuple(row.get(column) for column in source.identity)


class Cursor:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        # SQLAlchemy's account of the statement that comes next. It is None for SQL that SQLAlchemy never sees.
        self.context: Any = None
        self.description: Any = None
        self.rowcount = -1
        self.lastrowid: int | None = None
        self.results: Iterator[Any] = iter(())

    def execute(self, sql: str, parameters: Any = ()) -> None:
        self.executemany(sql, [parameters])

    def executemany(self, sql: str, parameter_sets: Any) -> None:
        compiled = self.context and self.context.compiled
        if re.fullmatch(r"\s*select 1\s*;?\s*", sql, re.IGNORECASE):
            # Code asks this to see whether the database is there.
            self.description = [("1", *[None] * 6)]
            self.results = iter([(1,)])
            return
        if not compiled or not getattr(compiled, "outermost", None) or not compiled.outermost.inner:
            raise Refused(f"Pitot has no Airflow database, and runs only queries built with SQLAlchemy, not: {sql}")
        if compiled.has_query_as_text:
            raise Refused(f"Pitot has no Airflow database, and runs no subquery that is given as text: {sql}")
        self.rowcount = 0
        for parameters, by_name in zip(parameter_sets, self.context.compiled_parameters):
            depth = 1
            while not self.attempt(sql, parameters, Binds(self.context, by_name), depth):
                depth *= DEEPENING

    def attempt(self, sql: str, parameters: Any, binds: Binds, depth: int) -> bool:
        """Runs the statement once. Returns False if it must run again on more rows."""
        compiled = self.context.compiled
        sources = self.connection.database.sources
        plan = Plan(compiled, binds, sources)
        if compiled.isdelete:
            plan.uses[0].need.is_for_deletion = True
        plan.fetch(depth)
        changed = compiled.outermost.inner[0].element.table if compiled.statement.is_dml else None
        tables = {use.table.name: use.table for use in plan.uses}
        if changed is not None:
            tables[changed.name] = changed
        with self.connection.database.scratch.for_one_statement(self.context.dialect) as scratch:
            for name, table in tables.items():
                rows = [row for use in plan.uses if use.table.name == name for row in use.rows]
                scratch.add(table, self.connection.with_changes(source_of(table, sources), rows))
            if changed is not None:
                self.change(scratch, changed, sql, parameters)
                return True
            cursor = scratch.execute(sql, parameters)
            results = cursor.fetchall()
            self.description = cursor.description
        self.results = iter(results)
        return plan.is_complete(len(results))

    def change(self, scratch: Scratch, table: Any, sql: str, parameters: Any) -> None:
        source = source_of(table, self.connection.database.sources)
        before = scratch.snapshot(table)
        cursor = scratch.execute(sql, parameters)
        self.rowcount += cursor.rowcount
        self.lastrowid = cursor.lastrowid
        after = scratch.snapshot(table)
        for number in sorted(before.keys() | after.keys()):
            if before.get(number) != after.get(number):
                old = scratch.decoded(table, before.get(number))
                self.connection.note_change(source, old, scratch.decoded(table, after.get(number)))

    def fetchone(self) -> Any:
        return next(self.results, None)

    def fetchmany(self, size: int = 1) -> list[Any]:
        return list(itertools.islice(self.results, size))

    def fetchall(self) -> list[Any]:
        return list(self.results)

    def close(self) -> None:
        self.results = iter(())
