"""The link's sessions with Airflow's database."""

from airflow import settings
from sqlalchemy import text
from sqlalchemy.orm import Session


def new_session() -> Session:
    """Returns a session that is not the thread's shared one, which many functions of Airflow's commit and close."""
    session: Session = settings.Session.session_factory()
    return session


def begin_writing(session: Session) -> None:
    """SQLite has no row locks, and its driver would begin the transaction only at the first change."""
    if session.connection().dialect.name == "sqlite":
        session.execute(text("BEGIN IMMEDIATE"))
