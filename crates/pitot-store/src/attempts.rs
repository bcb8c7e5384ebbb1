//! Tells the task API whether an attempt still runs, and which process may run it.

use std::sync::Arc;

use pitot_model::definition::{Dag, Task};
use pitot_model::record::{Attempt, TaskInstance};
use pitot_model::{Name, WorkerId};
use serde_json::Value;

use crate::sql::{json, map_index, params};
use crate::{Namespace, Result, Store, runs, tasks};

/// The namespace of task state that records which process runs each attempt.
const PROCESSES: &str = "process";

/// An attempt that the scheduler has recorded as running on a worker.
#[derive(Clone, Debug)]
pub struct RunningAttempt {
    /// The name under which the attempt was handed to its worker. Reports and logs use this one.
    pub attempt: Attempt,
    /// The name of its row, which differs once its run has moved to another version.
    pub current: Attempt,
    /// The id of its task.
    pub task: Name,
    /// The record of its task instance.
    pub instance: TaskInstance,
    /// The worker that holds it.
    pub worker: WorkerId,
    dag: Arc<Dag>,
}

impl RunningAttempt {
    /// Returns the definition of its task.
    pub fn definition(&self) -> &Task {
        &self.dag.tasks[self.instance.task as usize]
    }
}

impl Store {
    /// Returns `None` unless `attempt` is running on a worker.
    pub async fn running_attempt(&self, attempt: Attempt) -> Result<Option<RunningAttempt>> {
        let mut session = self.database.read().await?;
        let keys = [attempt.run];
        loop {
            let Some(run) = runs::by_keys(&mut session, &keys).await?.pop() else { return Ok(None) };
            let current = run.detail.current_name(attempt);
            let params = params![current.instance_index, current.serial];
            let rows = tasks::of_runs(&mut session, &keys, "slot = ? AND serial = ?", params).await?;
            // The row belongs to another version if the run has moved between the two reads.
            if runs::by_keys(&mut session, &keys).await?.pop().is_some_and(|later| later.version != run.version) {
                continue;
            }
            let dag = self.version_on(&mut session, &run.version).await?;
            let instance = rows.into_values().flatten().map(|(_, instance)| instance).next();
            return Ok(instance.filter(TaskInstance::is_on_a_worker).and_then(|instance| {
                let task = dag.tasks.get(instance.task as usize)?.id.clone();
                let worker = instance.worker.clone()?;
                Some(RunningAttempt { attempt, current, task, instance, worker, dag })
            }));
        }
    }

    /// Returns whether `process` may run the attempt. That is so for the first process to ask, however often it asks.
    pub async fn claim_attempt(&self, running: &RunningAttempt, process: &str) -> Result<bool> {
        let RunningAttempt { attempt, task, instance, .. } = running;
        let key = attempt.serial.to_string();
        let process = Value::from(process);
        let sql = "INSERT INTO stash SELECT ?, ?, ?, ?, ?, ? WHERE EXISTS (SELECT 1 FROM runs WHERE key = ?) \
                   ON CONFLICT DO NOTHING";
        let index = map_index(instance.map_index);
        let params = params![attempt.run, &**task, PROCESSES, key.as_str(), index, json(&process), attempt.run];
        self.database.write_one(sql, params).await?;
        Ok(self.process_of(running).await? == Some(process))
    }

    /// Returns whether the attempt is running, and some process has claimed it.
    pub async fn is_claimed(&self, attempt: Attempt) -> Result<bool> {
        let Some(running) = self.running_attempt(attempt).await? else { return Ok(false) };
        Ok(self.process_of(&running).await?.is_some())
    }

    /// Returns the name of the process that has claimed the attempt, as a JSON string.
    pub async fn process_of(&self, running: &RunningAttempt) -> Result<Option<Value>> {
        let RunningAttempt { attempt, task, instance, .. } = running;
        let namespace = Namespace { run: attempt.run, task, map_index: instance.map_index, name: PROCESSES };
        self.task_state(namespace, &attempt.serial.to_string()).await
    }
}
