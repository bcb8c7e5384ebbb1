//! Finds the task instances that are waiting, for the triggerer to check and for the API to list.

use std::collections::HashMap;
use std::sync::Arc;

use pitot_model::definition::Dag;
use pitot_model::record::{Attempt, InstanceIndex, Run, RunKey, TaskContext, TaskInstance, TaskState};
use pitot_model::{DagId, Name};

use crate::sql::{Param, Row, Session, listed, params};
use crate::tasks::{SELECT, read};
use crate::{Error, Result, Store, runs};

const IS_WAITING: &str = "state IN ('deferred', 'up_for_reschedule')";

/// An instance that is deferred, or between two checks of a `wait_command`.
#[derive(Clone, Debug)]
pub struct Waiting {
    /// The run, which its waiting instances share.
    pub run: Arc<Run>,
    /// The version of the DAG that the run uses.
    pub dag: Arc<Dag>,
    /// The instance's place in the run.
    pub instance_index: InstanceIndex,
    /// The instance's record.
    pub instance: TaskInstance,
}

/// A wait's place in a listing: its run, and its index in that run.
pub type WaitPosition = (RunKey, InstanceIndex);

impl Waiting {
    /// Returns the wait's place in a listing.
    pub fn position(&self) -> WaitPosition {
        (self.run.key, self.instance_index)
    }
}

/// Deferred instances, read so that one whose records are damaged holds up no other.
#[derive(Default)]
pub struct Waits {
    /// The attempts that could be read, each with what its templates see.
    pub contexts: Vec<(Attempt, TaskContext)>,
    /// The attempts whose records are damaged or too large, each with the cause.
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

    /// Returns waiting instances, oldest run first, from after the run and instance index `after`.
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

    /// Returns the first waiting instances of any of `dags` after `after`, oldest run first.
    pub async fn waiting_in(&self, dags: &[DagId], after: WaitPosition, limit: usize) -> Result<Vec<Waiting>> {
        let sql = format!(
            "{} FROM (SELECT key, dag FROM runs WHERE ended_at IS NULL AND key >= ?) r CROSS JOIN tasks \
             WHERE run = key AND {IS_WAITING} AND (run > ? OR slot > ?) AND dag IN ({{}}) \
             ORDER BY key, slot LIMIT {limit}",
            SELECT.trim_end_matches(" FROM tasks")
        );
        let mut session = self.database.read().await?;
        let mut rows =
            session.each(&sql, params![after.0, after.0, after.1], listed(dags.iter().map(|dag| &**dag))).await?;
        let mut rows = rows.iter_mut().map(read).collect::<Result<Vec<_>>>()?;
        rows.sort_by_key(|(run, instance_index, _)| (*run, *instance_index));
        rows.truncate(limit);
        self.with_runs(&mut session, rows).await
    }

    /// Returns the first instances after `after` that are between two checks on a worker, oldest run first.
    pub async fn rescheduled(&self, after: WaitPosition, limit: usize) -> Result<Vec<Waiting>> {
        let sql = format!(
            "{SELECT} WHERE state = 'up_for_reschedule' AND run >= ? AND (run > ? OR slot > ?) ORDER BY run, slot LIMIT ?"
        );
        let mut session = self.database.read().await?;
        let rows = session.all(&sql, params![after.0, after.0, after.1, limit], read).await?;
        self.with_runs(&mut session, rows).await
    }

    /// Counts the instances that are between two checks on a worker, by their DAG's version and their task's index.
    pub async fn rescheduled_counts(&self) -> Result<Vec<(Name, u32, u64)>> {
        let sql = "SELECT r.version, t.task, count(*) FROM tasks t CROSS JOIN runs r \
            WHERE t.state = 'up_for_reschedule' AND r.key = t.run GROUP BY r.version, t.task";
        let read_count = |row: &mut Row| Ok((row.get()?, row.get()?, row.get()?));
        self.database.read().await?.all(sql, params![], read_count).await
    }

    /// The instances that have waited longest, in that order.
    pub async fn waiting_longest(&self, limit: usize) -> Result<Vec<Waiting>> {
        let of_oldest_runs = self.waiting(None, Default::default(), limit).await?;
        // No wait is older than its run, so only runs made before these began can hold a longer one.
        let Some(bound) = of_oldest_runs.iter().filter_map(|wait| wait.instance.first_started_at).max() else {
            return Ok(of_oldest_runs);
        };
        let mut session = self.database.read().await?;
        let sql = "SELECT key FROM runs WHERE ended_at IS NULL AND created_at > ? ORDER BY key LIMIT 1";
        let first_too_new = session.value::<RunKey>(sql, params![bound]).await?.unwrap_or(RunKey::MAX);
        let sql = format!(
            "{} FROM (SELECT key FROM runs WHERE ended_at IS NULL AND key < ?) r CROSS JOIN tasks \
             WHERE run = key AND {IS_WAITING} ORDER BY first_started_at, run, slot LIMIT ?",
            SELECT.trim_end_matches(" FROM tasks")
        );
        let rows = session.all(&sql, params![first_too_new, limit], read).await?;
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
