"""The route that writes Pitot's runs: copies of those that Pitot executes, and requests that Airflow execute one."""

import logging
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from airflow.models import DagRun
from sqlalchemy import insert, select
from sqlalchemy.exc import DataError, IntegrityError, SQLAlchemyError
from sqlalchemy.orm import Session

from . import dags, origins, release
from .inbox import inbox_of
from .instances import instances_of, write_instances
from .messages import FINISHED_RUN_STATES, Fields, Json, Run, now, time_text
from .reading import queued_at

EVENTS_PER_QUERY = 1000

log = logging.getLogger(__name__)


class Refused(Exception):
    """Why one run cannot be written."""


def post_runs(request: Fields, session: Session) -> Json:
    store = request.optional("store", str) or ""
    writers: dict[str, RunWriter] = {}
    refused = []
    for fields in request.objects("runs"):
        dag_id = fields.get("dag_id", str)
        run_id = fields.get("run_id", str)
        writer = writers.setdefault(dag_id, RunWriter(dag_id, store, session))
        if fields.optional("deleted", bool):
            write = partial(writer.delete, run_id)
        else:
            write = partial(writer.request if fields.optional("request", bool) else writer.copy, Run.read(fields))
        if (reason := refusal_of(write, session)) is not None:
            refused.append({"dag_id": dag_id, "run_id": run_id, "reason": reason})
    return {"refused": refused}


def refusal_of(write: Callable[[], None], session: Session) -> str | None:
    """Writes one run wholly or not at all. A failure that may pass is no refusal, and fails the whole request."""
    transaction = session.get_transaction()
    try:
        with session.begin_nested():
            write()
    except (IntegrityError, DataError) as error:
        # A run that a scheduler has created meanwhile will be found by the repeat. The full error quotes the values.
        if isinstance(error, IntegrityError) and str(error.statement).startswith("INSERT INTO dag_run "):
            raise
        return f"Airflow's database refuses it: {str(error.orig).splitlines()[0]}"
    except SQLAlchemyError:
        raise
    except Exception as error:
        if not isinstance(error, Refused | dags.UnknownDag | ValueError):
            log.warning("Airflow refuses a run of Pitot's", exc_info=True)
        return str(error) or type(error).__name__
    finally:
        if session.get_transaction() is not transaction:
            raise RuntimeError("Airflow's own code has ended the transaction")
    return None


class RunWriter:
    """Writes the runs of one DAG."""

    def __init__(self, dag_id: str, store: str, session: Session) -> None:
        self.dag_id = dag_id
        self.store = store
        self.session = session

    @cached_property
    def model(self) -> Any:
        return dags.find_model(self.dag_id, self.session)

    @cached_property
    def dag(self) -> Any:
        return dags.find_dag(self.dag_id, self.session)

    def find(self, run_id: str) -> Any:
        """Returns the run's row, locked so that nobody starts or clears the run meanwhile."""
        query = select(DagRun).where(DagRun.dag_id == self.dag_id, DagRun.run_id == run_id)
        return self.session.scalar(query.with_for_update(key_share=True).execution_options(populate_existing=True))

    def delete(self, run_id: str) -> None:
        if self.model.is_paused and (row := self.find(run_id)) is not None:
            self.session.delete(row)

    def copy(self, run: Run) -> None:
        """Stores a run that Pitot executes. An unfinished one is queued, which Airflow leaves alone in a paused DAG."""
        if not self.model.is_paused and not run.is_finished:
            return
        if (row := self.find(run.run_id)) is None:
            row = self.add_copy(run)
        elif self.outranks(row, run):
            return
        elif run.logical_date is not None and getattr(row, release.LOGICAL_DATE.key) not in (None, run.logical_date):
            self.check_date(run)
            release.set_dates(row, run)
        # Setting the state also sets the three times, so it comes first.
        row.state = run.state if run.is_finished else "queued"
        row.queued_at = run.queued_at
        row.start_date = run.started_at
        row.end_date = run.ended_at if run.is_finished else None
        row.conf = run.conf
        release.drop_deadlines(row)
        write_instances(self.dag, row, run, self.session)
        self.link_events(row, run)

    def outranks(self, row: Any, run: Run) -> bool:
        """Returns whether Airflow is executing the run, or somebody has asked for it again there."""
        if row.state == "running":
            return not self.model.is_paused
        return bool(row.state == "queued" and queued_at(row) > run.queued_at)

    def add_copy(self, run: Run) -> Any:
        self.check_date(run)
        row = release.new_copy(self.dag, run, self.session)
        release.set_dates(row, run)
        self.session.add(row)
        self.session.flush()
        if not run.is_finished and set(self.dag.task_ids) - {task.task_id for task in run.tasks}:
            release.add_missing_instances(self.dag, row, self.session)
        return row

    def request(self, run: Run) -> None:
        """Has Airflow execute a run, or execute it again. The stored `queued_at` makes a repeat do nothing."""
        if (row := self.find(run.run_id)) is None:
            self.check_date(run)
            row = release.create_run(self.dag, run, self.session)
            row.queued_at = run.queued_at
            if any(task.state is not None for task in run.tasks):
                write_instances(self.dag, row, run, self.session)
            self.link_events(row, run)
        elif row.state in FINISHED_RUN_STATES and queued_at(row) < run.queued_at:
            self.clear(row, run)
        elif row.state == "queued" and self.model.is_paused and queued_at(row) < run.queued_at:
            # The row is the copy of an earlier, unfinished state of the run.
            self.copy(run)
        if row.state == "queued":
            release.make_startable(row)

    def clear(self, row: Any, run: Run) -> None:
        """Clears the tasks that have no state in `run`. A mapped task that has no instances there stands for all."""
        stateless = {(task.task_id, task.map_index) for task in run.tasks if task.state is None}
        instances = [
            instance
            for (task_id, map_index), instance in instances_of(row, self.session).items()
            if not run.tasks or (task_id, map_index) in stateless or (task_id, -1) in stateless
        ]
        release.clear(self.dag, instances, self.session)
        row.state = "queued"
        row.queued_at = run.queued_at

    def check_date(self, run: Run) -> None:
        if (date := release.logical_date_for(run)) is None:
            return
        other = self.session.scalar(
            select(DagRun.run_id).where(DagRun.dag_id == self.dag_id, release.LOGICAL_DATE == date)
        )
        if other is not None:
            raise Refused(f"the run {other} has the logical date {time_text(date)} already")

    def link_events(self, row: Any, run: Run) -> None:
        """Notes the events that the run has consumed, as far as Airflow has them."""
        ids = {*run.event_ids, *origins.posted_ids(self.store, run.event_seqs, self.session).values()}
        if not ids:
            return
        consumed = release.consumed
        linked = self.session.scalars(select(consumed.c.event_id).where(consumed.c.dag_run_id == row.id))
        missing = sorted(ids.difference(linked))
        event = release.AssetEvent
        for start in range(0, len(missing), EVENTS_PER_QUERY):
            is_missing = event.id.in_(missing[start : start + EVENTS_PER_QUERY])
            pairs = select(DagRun.id, event.id).join(event, is_missing).where(DagRun.id == row.id)
            self.session.execute(insert(consumed).from_select(["dag_run_id", "event_id"], pairs))
        if missing and self.model.is_paused:
            # What was queued before the adoption would start another run as soon as a person unpaused the DAG.
            inbox_of(self.model, self.session).rebuild(now())
