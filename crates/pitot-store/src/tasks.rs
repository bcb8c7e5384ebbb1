//! Task instances.

use std::collections::HashMap;
use std::sync::Arc;

use pitot_model::definition::Dag;
use pitot_model::record::{Attempt, InstanceIndex, Run, RunKey, TaskContext, TaskInstance, TaskState};
use pitot_model::scheduling::{Changes, StoredRun, TaskRow};

use crate::sql::{Param, Row, Session, listed, params};
use crate::{Error, Result, Store, runs};

const SELECT: &str = "SELECT run, slot, task, map_index, state, try_number, cleared_at_try, serial, \
    first_started_at, started_at, ended_at, due_at, worker, note, ended_by FROM tasks";
const IS_WAITING: &str = "state IN ('deferred', 'up_for_reschedule')";

fn read(row: &mut Row) -> Result<(RunKey, InstanceIndex, TaskInstance)> {
    let run = row.get()?;
    let instance_index = row.get()?;
    let instance = TaskInstance {
        task: row.get()?,
        map_index: row.optional()?,
        state: row.parsed()?,
        try_number: row.get()?,
        cleared_at_try: row.get()?,
        serial: row.get()?,
        first_started_at: row.optional()?,
        started_at: row.optional()?,
        ended_at: row.optional()?,
        due_at: row.optional()?,
        worker: row.optional()?,
        note: row.optional()?,
        ended_by: row.optional::<String>()?.and_then(|name| name.parse().ok()),
    };
    Ok((run, instance_index, instance))
}

/// An instance that is deferred, or between two checks of a `wait_command`.
#[derive(Clone, Debug)]
pub struct Waiting {
    pub run: Arc<Run>,
    pub dag: Arc<Dag>,
    pub instance_index: InstanceIndex,
    pub instance: TaskInstance,
}

/// Deferred instances, read so that one whose records are damaged holds up no other.
#[derive(Default)]
pub struct Waits {
    pub contexts: Vec<(Attempt, TaskContext)>,
    pub unreadable: Vec<(Attempt, Error)>,
    /// Those that are left for another read, since the runs before them were large.
    pub unread: Vec<Attempt>,
}

impl Store {
    /// Those of `attempts` that are still current and deferred.
    pub async fn waits(&self, attempts: &[Attempt]) -> Result<Waits> {
        match self.first_task_contexts(attempts, TaskState::Deferred).await {
            Err(Error::Unreadable(_) | Error::TooLarge(_)) => self.waits_one_by_one(attempts).await,
            found => found.map(|(contexts, unread)| Waits { contexts, unread, unreadable: Vec::new() }),
        }
    }

    async fn waits_one_by_one(&self, attempts: &[Attempt]) -> Result<Waits> {
        let mut waits = Waits::default();
        for &attempt in attempts {
            match self.task_contexts(&[attempt], TaskState::Deferred).await {
                Err(error @ (Error::Unreadable(_) | Error::TooLarge(_))) => waits.unreadable.push((attempt, error)),
                contexts => waits.contexts.extend(contexts?),
            }
        }
        Ok(waits)
    }

    /// The deferred instances of the next `limit` unfinished runs after `after`, and the last of those runs.
    pub async fn waits_after(&self, after: RunKey, limit: usize) -> Result<(Waits, Option<RunKey>)> {
        match self.deferred(after, limit).await {
            Err(Error::Unreadable(_) | Error::TooLarge(_)) => {}
            found => return found.map(|(contexts, last)| (Waits { contexts, ..Waits::default() }, last)),
        }
        let mut session = self.database.read().await?;
        let sql = "SELECT key FROM runs WHERE ended_at IS NULL AND key > ? ORDER BY key LIMIT ?";
        let keys = session.all(sql, params![after, limit], Row::get::<RunKey>).await?;
        let sql = "SELECT run, slot, serial FROM tasks WHERE state = 'deferred' AND run IN ({})";
        let mut attempts = Vec::new();
        for mut row in session.each(sql, params![], listed(keys.iter().copied())).await? {
            attempts.push(Attempt { run: row.get()?, instance_index: row.get()?, serial: row.get()? });
        }
        drop(session);
        Ok((self.waits_one_by_one(&attempts).await?, keys.last().copied()))
    }

    pub async fn with_tasks(&self, runs: Vec<Run>) -> Result<Vec<StoredRun>> {
        self.with_tasks_on(&mut self.database.read().await?, runs).await
    }

    pub(crate) async fn with_tasks_on(&self, session: &mut Session, runs: Vec<Run>) -> Result<Vec<StoredRun>> {
        let started = Vec::from_iter(runs.iter().filter(|run| run.started_at.is_some()).map(|run| run.key));
        let mut tasks = of_runs(session, &started, "true", params![]).await?;
        let mut stored = Vec::with_capacity(runs.len());
        for run in runs {
            let dag = self.version_on(session, &run.version).await?;
            stored.push(StoredRun { tasks: tasks.remove(&run.key).unwrap_or_default(), dag, run });
        }
        Ok(stored)
    }

    /// Those of a run's `slots` that have a row.
    pub async fn instances(
        &self,
        run: RunKey,
        slots: &[InstanceIndex],
    ) -> Result<HashMap<InstanceIndex, TaskInstance>> {
        let sql = format!("{SELECT} WHERE run = ? AND slot IN ({{}})");
        let mut rows = self.database.read().await?.each(&sql, params![run], listed(slots.iter().copied())).await?;
        rows.iter_mut().map(|row| read(row).map(|(_, instance_index, instance)| (instance_index, instance))).collect()
    }

    /// Whether the scheduler has recorded that `worker` runs `attempt`.
    pub async fn is_running_on(&self, attempt: Attempt, worker: &str) -> Result<bool> {
        let mut session = self.database.look_up().await?;
        let sql = "SELECT 1 FROM tasks WHERE run = ? AND slot = ? AND serial = ? AND state = 'running' AND worker = ?";
        let mut name = attempt;
        loop {
            if !session.rows(sql, params![name.run, name.instance_index, name.serial, worker]).await?.is_empty() {
                return Ok(true);
            }
            // The run may have moved to another version since the attempt started.
            let run = runs::by_keys(&mut session, &[attempt.run]).await?.pop();
            match run.map(|run| run.detail.current_name(attempt)) {
                Some(current) if current != name => name = current,
                _ => return Ok(false),
            }
        }
    }

    /// Waiting instances, oldest run first, from after the run and slot `after`.
    pub async fn waiting(
        &self,
        dag: Option<&str>,
        after: (RunKey, InstanceIndex),
        limit: usize,
    ) -> Result<Vec<Waiting>> {
        let mut session = self.database.read().await?;
        let of_dag = if dag.is_some() { "AND dag = ?" } else { "" };
        // CROSS JOIN makes SQLite start from the unfinished runs, and not from every task in history.
        let sql = format!(
            "{} FROM (SELECT key FROM runs WHERE ended_at IS NULL AND key >= ? {of_dag}) r CROSS JOIN tasks \
             WHERE run = key AND {IS_WAITING} AND (run > ? OR slot > ?) \
             ORDER BY key, slot LIMIT ?",
            SELECT.trim_end_matches(" FROM tasks")
        );
        let params = [params![after.0], dag.map(Param::from).into_iter().collect(), params![after.0, after.1, limit]];
        let rows = session.all(&sql, params.concat(), read).await?;
        self.with_runs(&mut session, rows).await
    }

    /// The instances that have waited longest, in that order.
    pub async fn waiting_longest(&self, limit: usize) -> Result<Vec<Waiting>> {
        let of_oldest_runs = self.waiting(None, Default::default(), limit).await?;
        // No wait is older than its run, so only runs made before these began can hold a longer one.
        let bound = of_oldest_runs.iter().filter_map(|wait| wait.instance.first_started_at).max();
        let sql = format!(
            "{} FROM (SELECT key FROM runs WHERE ended_at IS NULL AND created_at <= ?) r CROSS JOIN tasks \
             WHERE run = key AND {IS_WAITING} ORDER BY first_started_at, run, slot LIMIT ?",
            SELECT.trim_end_matches(" FROM tasks")
        );
        let mut session = self.database.read().await?;
        let rows = session.all(&sql, params![bound, limit], read).await?;
        self.with_runs(&mut session, rows).await
    }

    /// The instances of those `attempts` that are still current.
    pub async fn waiting_as(&self, attempts: &[Attempt]) -> Result<Vec<Waiting>> {
        let mut session = self.database.read().await?;
        let sql = format!("{SELECT} WHERE run = ? AND slot = ? AND serial = ?");
        let mut rows = Vec::new();
        for attempt in attempts {
            rows.extend(session.all(&sql, params![attempt.run, attempt.instance_index, attempt.serial], read).await?);
        }
        self.with_runs(&mut session, rows).await
    }

    async fn with_runs(
        &self,
        session: &mut Session,
        rows: Vec<(RunKey, InstanceIndex, TaskInstance)>,
    ) -> Result<Vec<Waiting>> {
        let mut keys = Vec::from_iter(rows.iter().map(|(run, ..)| *run));
        keys.dedup();
        let mut runs = HashMap::new();
        for run in runs::by_keys(session, &keys).await? {
            runs.insert(run.key, (self.version_on(session, &run.version).await?, Arc::new(run)));
        }
        let waiting = rows.into_iter().filter_map(|(key, instance_index, instance)| {
            runs.get(&key).cloned().map(|(dag, run)| Waiting { run, dag, instance_index, instance })
        });
        Ok(waiting.collect())
    }
}

/// The rows of `runs` that meet `condition`, by slot.
pub(crate) async fn of_runs(
    session: &mut Session,
    runs: &[RunKey],
    condition: &str,
    params: Vec<Param>,
) -> Result<HashMap<RunKey, Vec<(InstanceIndex, TaskInstance)>>> {
    let sql = format!("{SELECT} WHERE {condition} AND run IN ({{}}) ORDER BY run, slot");
    let mut tasks = HashMap::<_, Vec<_>>::new();
    for mut row in session.each(&sql, params, listed(runs.iter().copied())).await? {
        let (run, instance_index, instance) = read(&mut row)?;
        tasks.entry(run).or_default().push((instance_index, instance));
    }
    Ok(tasks)
}

pub(crate) async fn write(session: &mut Session, changes: &Changes) -> Result<()> {
    session.each("DELETE FROM tasks WHERE run IN ({})", params![], listed(changes.relaid_runs.iter().copied())).await?;
    let rows = changes.tasks.iter().map(|TaskRow { run, instance_index, instance: task, .. }| {
        params![
            *run,
            *instance_index,
            task.task,
            task.map_index,
            <&str>::from(task.state),
            task.try_number,
            task.cleared_at_try,
            task.serial,
            task.first_started_at,
            task.started_at,
            task.ended_at,
            task.due_at,
            task.worker.as_deref(),
            task.note.as_deref(),
            task.ended_by.map(<&str>::from),
        ]
    });
    let sql = "INSERT INTO tasks VALUES {} ON CONFLICT (run, slot) DO UPDATE SET state = excluded.state, \
        try_number = excluded.try_number, cleared_at_try = excluded.cleared_at_try, serial = excluded.serial, \
        first_started_at = excluded.first_started_at, started_at = excluded.started_at, ended_at = excluded.ended_at, \
        due_at = excluded.due_at, worker = excluded.worker, note = excluded.note, ended_by = excluded.ended_by";
    session.insert(sql, rows.collect()).await
}
