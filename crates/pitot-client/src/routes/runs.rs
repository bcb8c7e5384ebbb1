//! The routes of runs and their tasks. A `task` is a task's id, or `id[3]` for a mapped instance.

use pitot_model::JsonMap;
use pitot_model::record::EventView;
use pitot_model::scheduling::{Affected, Clear, Mark};

use crate::api::{DryRun, NewRun, Run, TaskDetail};
use crate::filter::RunFilter;
use crate::{Client, Result};

impl Client {
    /// Lists the runs of `dag`, or else of all DAGs, newest first and without their tasks.
    pub async fn runs(&self, dag: Option<&str>, filter: &RunFilter, limit: usize) -> Result<Vec<Run>> {
        self.get(&["runs"]).query("dag", dag).filter(filter).items(limit).await
    }

    /// Lists one DAG's runs, newest first and without their tasks.
    pub async fn runs_of_dag(&self, dag: &str, filter: &RunFilter, limit: usize) -> Result<Vec<Run>> {
        self.get(&["dags", dag, "runs"]).filter(filter).items(limit).await
    }

    /// Makes a run, and returns without waiting for it to start.
    pub async fn trigger(&self, dag: &str, run: &NewRun) -> Result<Run> {
        self.post(&["dags", dag, "runs"]).json(run).act().await
    }

    /// Returns a run with its tasks and its first events.
    pub async fn run(&self, dag: &str, run_id: &str) -> Result<Run> {
        self.get(&["dags", dag, "runs", run_id]).send().await
    }

    /// Deletes a finished run, with its logs.
    pub async fn delete_run(&self, dag: &str, run_id: &str) -> Result<Affected> {
        self.delete(&["dags", dag, "runs", run_id]).act().await
    }

    /// Returns what [`Self::delete_run`] would delete.
    pub async fn preview_deletion(&self, dag: &str, run_id: &str) -> Result<Affected> {
        self.delete(&["dags", dag, "runs", run_id]).query("dry_run", Some(true)).send().await
    }

    /// Lists the events that a run's outlets have emitted, oldest first.
    pub async fn produced_events(&self, dag: &str, run_id: &str, limit: usize) -> Result<Vec<EventView>> {
        self.get(&["dags", dag, "runs", run_id, "produced"]).items(limit).await
    }

    /// Lists the events that a run claimed, oldest first.
    pub async fn run_events(&self, dag: &str, run_id: &str, limit: usize) -> Result<Vec<EventView>> {
        self.get(&["dags", dag, "runs", run_id, "events"]).items(limit).await
    }

    /// Kills a run's tasks and fails it. With `dry_run`, it only returns what it would affect.
    pub async fn cancel_run(&self, dag: &str, run_id: &str, dry_run: bool) -> Result<Affected> {
        self.post(&["dags", dag, "runs", run_id, "cancel"]).json(&DryRun { dry_run }).act().await
    }

    /// Runs some or all of a run's tasks again.
    pub async fn clear(&self, dag: &str, run_id: &str, clear: &Clear) -> Result<Affected> {
        self.post(&["dags", dag, "runs", run_id, "clear"]).json(clear).act().await
    }

    /// Marks a run, or some of its tasks, as success or failed.
    pub async fn mark(&self, dag: &str, run_id: &str, mark: &Mark) -> Result<Affected> {
        self.post(&["dags", dag, "runs", run_id, "mark"]).json(mark).act().await
    }

    /// Returns a task instance with its earlier tries and its XComs.
    pub async fn task(&self, dag: &str, run_id: &str, task: &str) -> Result<TaskDetail> {
        self.get(&["dags", dag, "runs", run_id, "tasks", task]).send().await
    }

    /// Returns what a task printed in the given try, or else in its latest.
    pub async fn log(&self, dag: &str, run_id: &str, task: &str, try_number: Option<u32>) -> Result<String> {
        self.log_from(dag, run_id, task, try_number, 0).await
    }

    /// Returns a try's log without its first `offset` bytes, for a reader that follows it.
    pub async fn log_from(
        &self,
        dag: &str,
        run_id: &str,
        task: &str,
        try_number: Option<u32>,
        offset: usize,
    ) -> Result<String> {
        let call = self.get(&["dags", dag, "runs", run_id, "tasks", task, "logs"]);
        call.query("try", try_number).query("from", Some(offset)).text().await
    }

    /// Returns a task's settings by dotted name, as its latest try ran. If that is not on record, they are rendered now.
    pub async fn render(&self, dag: &str, run_id: &str, task: &str) -> Result<JsonMap> {
        self.get(&["dags", dag, "runs", run_id, "tasks", task, "rendered"]).send().await
    }
}
