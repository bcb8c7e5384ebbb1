"""Records the structure of each statement while SQLAlchemy compiles it, which is after the ORM has added its joins."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ... import find

# The type checker sees SQLAlchemy 2, and Airflow 2 has 1.4.
SQLiteCompiler = find("sqlalchemy.dialects.sqlite.base:SQLiteCompiler")


@dataclass
class Scope:
    """One SELECT, INSERT, UPDATE or DELETE within a statement."""

    # The element that the enclosing statement holds.
    element: Any
    # The same after the ORM has rewritten it.
    statement: Any = None
    # The tables, aliases and joins that it reads, without those that it takes from an enclosing scope.
    froms: list[Any] = field(default_factory=list)
    # Every column that occurs in it.
    columns: list[Any] = field(default_factory=list)
    # The columns that occur after its list of results.
    deciding_columns: list[Any] = field(default_factory=list)
    inner: list["Scope"] = field(default_factory=list)


class Compiler(SQLiteCompiler):  # type: ignore[misc, valid-type]
    def __init__(self, *given: Any, **named: Any) -> None:
        # The statement's own scopes lie inside this one.
        self.outermost = Scope(None)
        self.open_scopes = [self.outermost]
        self.has_query_as_text = False
        super().__init__(*given, **named)

    @contextlib.contextmanager
    def scope(self, element: Any) -> Iterator[Scope]:
        scope = Scope(element, element)
        self.open_scopes[-1].inner.append(scope)
        self.open_scopes.append(scope)
        yield scope
        self.open_scopes.pop()

    def visit_select(self, select: Any, **named: Any) -> Any:
        with self.scope(select):
            return super().visit_select(select, **named)

    def _compose_select_body(self, text: str, select: Any, state: Any, results: Any, froms: Any, *rest: Any) -> Any:
        scope = self.open_scopes[-1]
        scope.statement = select
        scope.froms = list(froms)
        result_count = len(scope.columns)
        body = super()._compose_select_body(text, select, state, results, froms, *rest)
        scope.deciding_columns = scope.columns[result_count:]
        return body

    def visit_insert(self, insert: Any, **named: Any) -> Any:
        with self.scope(insert):
            return super().visit_insert(insert, **named)

    def visit_update(self, update: Any, **named: Any) -> Any:
        return self.visit_change(super().visit_update, update, named)

    def visit_delete(self, delete: Any, **named: Any) -> Any:
        return self.visit_change(super().visit_delete, delete, named)

    def visit_change(self, visit: Any, change: Any, named: dict[str, Any]) -> Any:
        with self.scope(change) as scope:
            scope.froms = [change.table]
            scope.deciding_columns = scope.columns
            return visit(change, **named)

    def visit_column(self, column: Any, **named: Any) -> Any:
        self.open_scopes[-1].columns.append(column)
        if column.is_literal:
            self.note_text(column.name)
        return super().visit_column(column, **named)

    def visit_textclause(self, clause: Any, **named: Any) -> Any:
        self.note_text(clause.text)
        return super().visit_textclause(clause, **named)

    def note_text(self, sql: str) -> None:
        self.has_query_as_text |= bool(re.search(r"\bfrom\b", sql, re.IGNORECASE))
