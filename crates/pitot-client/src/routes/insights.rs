//! The routes that tell what DAGs and tasks are for, and how they have fared.

use crate::api::{Doc, TaskDurations};
use crate::{Client, Result};

impl Client {
    /// Returns the `doc_md` of a DAG, or of one of its tasks, as HTML.
    pub async fn doc(&self, dag: &str, task: Option<&str>) -> Result<Doc> {
        self.get(&["dags", dag, "doc"]).query("task", task).send().await
    }

    /// Returns how long a task has taken in its DAG's latest runs.
    pub async fn durations(&self, dag: &str, task: &str) -> Result<TaskDurations> {
        self.get(&["dags", dag, "tasks", task, "durations"]).send().await
    }

    /// Returns the metrics of each DAG, of one project or of all, in the text format of Prometheus.
    pub async fn dag_metrics(&self, project: Option<&str>) -> Result<String> {
        self.get(&["metrics"]).query("project", project).text().await
    }
}
