"""What the database asks of each table's source."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

# The values of a row, by the names of its columns.
Row = dict[str, Any]


class Refused(BaseException):
    """Pitot cannot answer a query, or keep a change.

    It is no `Exception`, since Airflow's own lookups, and many users', take any of those for "not found".
    """

    # The last line of a traceback then has the bare name.
    __module__ = "builtins"


@dataclass
class Need:
    """The rows of one table that can matter to a statement. A source may return more rows, and never fewer."""

    # For some columns, the values that a row must have one of.
    values: dict[str, set[Any]] = field(default_factory=dict)
    # The range of the source's `date_column`, with both ends.
    earliest: datetime | None = None
    latest: datetime | None = None
    # If this is set, the source may return only so many of the newest rows. It then sets `is_cut`.
    newest: int | None = None
    is_cut: bool = False
    # Whether the rows are only needed in order to be deleted.
    is_for_deletion: bool = False

    def narrow(self, column: str, values: set[Any]) -> bool:
        """Allows only these values in a column. Returns whether that has changed anything."""
        before = self.values.get(column)
        self.values[column] = values if before is None else before & values
        return self.values[column] != before

    def only(self, column: str) -> Any:
        """Returns the one value that a column is allowed, or None if it is allowed several."""
        values = self.values.get(column, set())
        return next(iter(values)) if len(values) == 1 else None

    def allows(self, row: Row) -> bool:
        return all(row[column] in values for column, values in self.values.items() if column in row)


class Source:
    """Gets the rows of one of Airflow's tables from Pitot, and passes on changes. By default it refuses both."""

    table: str
    # The columns that tell the rows apart.
    identity: tuple[str, ...] = ("id",)
    # The columns for which Pitot has no values. They are null, and a statement that goes by one is refused.
    unknown_columns: frozenset[str] = frozenset()
    # The column by which the source can return the newest rows first.
    date_column: str | None = None
    # The column that holds the number of the row's run, whether or not the table has it.
    run_column: str | None = None
    # Tables of a lower rank are fetched first, and their rows then narrow down those of the tables joined to them.
    rank = 1

    def rows(self, need: Need) -> list[Row]:
        raise Refused(f"Pitot has no Airflow database, and nothing that stands for its table {self.table}")

    def check_change(self, old: Row | None, new: Row | None) -> None:
        """Called when a statement inserts, updates or deletes a row."""
        raise self.lost_change(old, new)

    def keep_change(self, old: Row | None, new: Row | None) -> None:
        """Called on a commit, for a change that has passed `check_change`."""

    def lost_change(self, old: Row | None, new: Row | None, allowed: str = "") -> Refused:
        if old and new:
            columns = ", ".join(name for name in new if new[name] != old[name] and name != "updated_at")
            change = f"a change to {columns} in"
        else:
            change = "a new row in" if new else "a deletion from"
        return Refused(f"Pitot has no Airflow database, and would lose {change} its table {self.table}{allowed}")

    def too_broad(self, columns: str) -> Refused:
        return Refused(f"Pitot cannot list so much of Airflow's table {self.table}; filter the query by {columns}")
