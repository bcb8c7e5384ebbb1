//! Reads and writes task instances. The column `slot` holds the instance index.

use std::collections::{BTreeSet, HashMap};

use pitot_model::definition::Dag;
use pitot_model::record::{Attempt, InstanceIndex, MovedAttempt, Run, RunKey, TaskInstance};
use pitot_model::scheduling::{Changes, StoredRun, TaskRow};

use crate::sql::{Param, Row, Session, listed, params};
use crate::{Result, Store, runs};

pub(crate) const SELECT: &str = "SELECT run, slot, task, map_index, state, try_number, cleared_at_try, serial, \
    first_started_at, started_at, ended_at, due_at, worker, note, ended_by FROM tasks";

pub(crate) fn read(row: &mut Row) -> Result<(RunKey, InstanceIndex, TaskInstance)> {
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

impl Store {
    /// Adds to each run its version of the DAG and its task instances.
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

    /// Returns those of a run's instances with these indexes that have a row.
    pub async fn instances(
        &self,
        run: RunKey,
        indexes: &[InstanceIndex],
    ) -> Result<HashMap<InstanceIndex, TaskInstance>> {
        let sql = format!("{SELECT} WHERE run = ? AND slot IN ({{}})");
        let mut rows = self.database.read().await?.each(&sql, params![run], listed(indexes.iter().copied())).await?;
        rows.iter_mut().map(|row| read(row).map(|(_, instance_index, instance)| (instance_index, instance))).collect()
    }

    /// Returns one instance of a run that has this version of its DAG, without reading the others.
    pub async fn instance_of(
        &self,
        run: RunKey,
        dag: &Dag,
        task: u32,
        map_index: Option<u32>,
    ) -> Result<Option<(InstanceIndex, TaskInstance)>> {
        let Some(map_index) = map_index else {
            let stored = self.instances(run, &[task]).await?.remove(&task);
            return Ok(Some((task, stored.unwrap_or(TaskInstance { task, ..TaskInstance::default() }))));
        };
        // Mapped instances follow the tasks, in the order of their map indexes.
        let first_slot = dag.tasks.len() + map_index as usize;
        let sql = format!("{SELECT} WHERE run = ? AND slot >= ? AND task = ? AND map_index = ? ORDER BY slot LIMIT 1");
        let found = self.database.read().await?.all(&sql, params![run, first_slot, task, map_index], read).await?.pop();
        Ok(found.map(|(_, instance_index, instance)| (instance_index, instance)))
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

    /// Returns the attempts that are running on `worker`. Each has the name by which the worker knows it, and its
    /// current name. The two differ if its run has moved to another version since it started.
    pub async fn attempts_running_on(&self, worker: &str) -> Result<Vec<MovedAttempt>> {
        let mut session = self.database.read().await?;
        let sql = "SELECT run, slot, serial FROM tasks WHERE state = 'running' AND worker = ?";
        let mut attempts = Vec::new();
        for mut row in session.rows(sql, params![worker]).await? {
            let current = Attempt { run: row.get()?, instance_index: row.get()?, serial: row.get()? };
            attempts.push(MovedAttempt { on_worker: current, current });
        }
        let keys = Vec::from_iter(BTreeSet::from_iter(attempts.iter().map(|attempt| attempt.current.run)));
        for run in runs::by_keys(&mut session, &keys).await? {
            for moved in &run.detail.moved_attempts {
                if let Some(attempt) = attempts.iter_mut().find(|attempt| attempt.current == moved.current) {
                    *attempt = *moved;
                }
            }
        }
        Ok(attempts)
    }
}

/// Returns the rows of `runs` that meet `condition`, in the order of their instance indexes.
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
