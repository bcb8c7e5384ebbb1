"""Stands in for Airflow's database, so that Airflow 2's own code, and the user's, can query it.

No rows are kept. For each statement, `compiler` finds the tables that it names, and `plan` works out which of their
rows can matter. Each table's `Source` gets those rows from Pitot, and the statement runs on them in the `Scratch`
database. What it changes goes back to the sources on a commit. Anything that Pitot cannot answer or keep is `Refused`.
"""

from typing import Any

import sqlalchemy
from airflow import settings

from .compiler import Compiler
from .driver import Connection, Database
from .source import Need, Refused, Row, Source

__all__ = ["Need", "Refused", "Row", "Source", "database", "install"]

# The one database of this process. It gets its sources when a job starts.
database = Database()


def install() -> None:
    """Points Airflow's sessions at the database."""
    engine: Any = sqlalchemy.create_engine(
        "sqlite://", creator=lambda: Connection(database), poolclass=sqlalchemy.pool.NullPool, future=True
    )
    engine.dialect.statement_compiler = Compiler
    # The dialect would first ask the database about itself, which is only of use with a real one.
    engine.dialect.initialize = lambda connection: None
    # The user's settings may put the tables into a schema of their own.
    engine.dialect.identifier_preparer.schema_for_object = lambda table: None
    sqlalchemy.event.listen(engine, "before_cursor_execute", pass_statement)
    sqlalchemy.event.listen(engine, "handle_error", stay_connected)
    settings.engine = engine
    settings.Session.configure(bind=engine)


def pass_statement(connection: Any, cursor: Any, sql: str, parameters: Any, context: Any, executemany: bool) -> None:
    cursor.context = context


def stay_connected(context: Any) -> None:
    """SQLAlchemy would take a refusal, like any error that is no `Exception`, for a broken connection."""
    context.is_disconnect = False
