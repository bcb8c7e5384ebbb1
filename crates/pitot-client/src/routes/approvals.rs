//! The routes of a task that waits for a person.

use crate::api::{Approval, Done, NewAnswer};
use crate::{Client, Result};

impl Client {
    /// Returns what a task asks of a person.
    pub async fn approval(&self, dag: &str, run_id: &str, task: &str) -> Result<Approval> {
        self.get(&["dags", dag, "runs", run_id, "tasks", task, "approval"]).send().await
    }

    /// Approves a task, or chooses among its options.
    pub async fn approve(&self, dag: &str, run_id: &str, task: &str, answer: &NewAnswer) -> Result<Done> {
        self.post(&["dags", dag, "runs", run_id, "tasks", task, "approve"]).json(answer).send().await
    }

    /// Rejects a task.
    pub async fn reject(&self, dag: &str, run_id: &str, task: &str, answer: &NewAnswer) -> Result<Done> {
        self.post(&["dags", dag, "runs", run_id, "tasks", task, "reject"]).json(answer).send().await
    }
}
