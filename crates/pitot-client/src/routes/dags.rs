//! The routes of DAGs and backfills. A method with `dry_run` set changes nothing, and returns what it would affect.

use pitot_model::JsonMap;
use pitot_model::scheduling::{Affected, BackfillPlan, Discard};

use crate::api::{Backfill, Dag, DagDetail, DagSource, DryRun, Explanation, GridColumn, NewBackfill, NewRun};
use crate::filter::DagFilter;
use crate::{Client, Result};

impl Client {
    /// Lists DAGs by id, including those that no file defines any more.
    pub async fn dags(&self, filter: &DagFilter, limit: usize) -> Result<Vec<Dag>> {
        self.get(&["dags"]).filter(filter).items(limit).await
    }

    /// Returns a DAG with its tasks and its next scheduled runs.
    pub async fn dag(&self, dag: &str) -> Result<DagDetail> {
        self.get(&["dags", dag]).send().await
    }

    /// Deletes a DAG that no file defines any more, with its history.
    pub async fn delete_dag(&self, dag: &str) -> Result<Affected> {
        self.delete(&["dags", dag]).send().await
    }

    /// Returns the file that defines a DAG, with secrets masked.
    pub async fn dag_source(&self, dag: &str) -> Result<DagSource> {
        self.get(&["dags", dag, "source"]).send().await
    }

    /// Lists a DAG's runs with the states of their tasks, newest first.
    pub async fn grid(&self, dag: &str, limit: usize) -> Result<Vec<GridColumn>> {
        self.get(&["dags", dag, "grid"]).items(limit).await
    }

    /// Says why a DAG, a run or a task has not started or finished. `task` needs `run_id`.
    pub async fn why(&self, dag: &str, run_id: Option<&str>, task: Option<&str>) -> Result<Explanation> {
        self.get(&["dags", dag, "why"]).query("run_id", run_id).query("task", task).send().await
    }

    /// Keeps a DAG from starting runs and tasks.
    pub async fn pause(&self, dag: &str) -> Result<Affected> {
        self.post(&["dags", dag, "pause"]).send().await
    }

    /// Lets a DAG go on, and returns how many events and scheduled runs it has to make up.
    pub async fn unpause(&self, dag: &str) -> Result<Affected> {
        self.post(&["dags", dag, "unpause"]).send().await
    }

    /// Begins to move a DAG from the linked Airflow to Pitot. The move has ended when the DAG's `home` is `pitot`.
    pub async fn adopt(&self, dag: &str) -> Result<Affected> {
        self.post(&["dags", dag, "adopt"]).send().await
    }

    /// Begins to hand a DAG back to the linked Airflow. The move has ended when the DAG's `home` is `airflow`.
    pub async fn release(&self, dag: &str) -> Result<Affected> {
        self.post(&["dags", dag, "release"]).send().await
    }

    /// Has Pitot read the linked Airflow now, and not only at its next pass.
    pub async fn airflow_changed(&self) -> Result<crate::api::Done> {
        self.post(&["airflow", "changed"]).send().await
    }

    /// Cancels all of a DAG's runs, and its backlog of events and scheduled times.
    pub async fn cancel_dag(&self, dag: &str, dry_run: bool) -> Result<Affected> {
        self.post(&["dags", dag, "cancel"]).json(&DryRun { dry_run }).act().await
    }

    /// Drops pending events of a DAG, and records that they were dropped.
    pub async fn discard(&self, dag: &str, discard: &Discard) -> Result<Affected> {
        self.post(&["dags", dag, "discard"]).json(discard).act().await
    }

    /// Returns a task's rendered settings as they would be in a manual run, without making that run.
    pub async fn render_sample(&self, dag: &str, task: &str, run: &NewRun) -> Result<JsonMap> {
        self.post(&["dags", dag, "tasks", task, "rendered"]).json(run).send().await
    }

    /// Starts runs for a range of past dates, and returns without waiting for them.
    pub async fn start_backfill(&self, dag: &str, backfill: &NewBackfill) -> Result<BackfillPlan> {
        self.post(&["dags", dag, "backfills"]).json(backfill).act().await
    }

    /// Lists the backfills of all DAGs.
    pub async fn backfills(&self) -> Result<Vec<Backfill>> {
        self.get(&["backfills"]).items(usize::MAX).await
    }

    /// Returns a backfill with its progress.
    pub async fn backfill(&self, id: u64) -> Result<Backfill> {
        self.get(&["backfills", &id.to_string()]).send().await
    }

    /// Cancels a backfill's unfinished runs.
    pub async fn cancel_backfill(&self, id: u64, dry_run: bool) -> Result<Affected> {
        self.post(&["backfills", &id.to_string(), "cancel"]).json(&DryRun { dry_run }).act().await
    }
}
