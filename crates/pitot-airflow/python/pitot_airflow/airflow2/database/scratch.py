"""An SQLite database in memory, which holds rows only for the length of one statement."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from .source import Refused, Row


class Scratch:
    """It has only the tables that were added for a statement, so the statement can never find another one empty."""

    def __init__(self) -> None:
        self.sqlite = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self.dialect: Any = None
        # The handler of a signal that ends the task may run a statement in the middle of another.
        self.turn = threading.RLock()

    @contextlib.contextmanager
    def for_one_statement(self, dialect: Any) -> Iterator["Scratch"]:
        with self.turn:
            self.dialect = dialect
            try:
                self.sqlite.rollback()
                self.sqlite.execute("BEGIN")
                yield self
            finally:
                self.sqlite.rollback()

    def add(self, table: Any, rows: Iterable[Row]) -> None:
        types = self.dialect.type_compiler
        columns = ", ".join(f'"{column.name}" {types.process(column.type)}' for column in table.columns)
        self.sqlite.execute(f'CREATE TABLE "{table.name}" ({columns})')
        encoders = [(column.name, column.type._cached_bind_processor(self.dialect)) for column in table.columns]
        encoded = [[converted(row.get(name), encode) for name, encode in encoders] for row in rows]
        self.sqlite.executemany(f'INSERT INTO "{table.name}" VALUES ({", ".join("?" * len(encoders))})', encoded)

    def execute(self, sql: str, parameters: Any) -> sqlite3.Cursor:
        try:
            return self.sqlite.execute(sql, parameters)
        except sqlite3.Error as error:
            raise Refused(f"Pitot has no Airflow database, and cannot run this statement ({error}): {sql}") from None

    def snapshot(self, table: Any) -> dict[int, tuple[Any, ...]]:
        """Returns the table's rows as they are stored, by their numbers."""
        return {row[0]: row[1:] for row in self.sqlite.execute(f'SELECT rowid, * FROM "{table.name}"')}

    def decoded(self, table: Any, stored: tuple[Any, ...] | None) -> Row | None:
        if stored is None:
            return None
        return {
            column.name: converted(value, column.type._cached_result_processor(self.dialect, None))
            for column, value in zip(table.columns, stored)
        }


def converted(value: Any, convert: Any) -> Any:
    return value if value is None or convert is None else convert(value)
