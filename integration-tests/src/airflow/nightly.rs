//! An Airflow with the two DAGs of `nightly.py` and no scheduler, whose runs a scenario makes and ends through the API.

use serde_json::{Value, json};

use super::{Airflow, AirflowRelease, Service};
use crate::http::percent_encode;

impl Airflow {
    /// The id of a DAG that is unscheduled and unpaused. It runs `extract`, then `load.orders` and
    /// `load.customers` in group `load`, then `end`.
    pub const DAG: &str = "nightly";
    /// The id of a DAG with the schedule `@daily`, and the one task `end`.
    pub const DAILY_DAG: &str = "daily";

    /// Starts the server with those two DAGs. Runs and tasks stay in whatever state they are given.
    pub async fn start_release(release: AirflowRelease) -> Self {
        let builder = Self::builder(release).file("dags/nightly.py", include_str!("nightly.py"));
        let mut airflow = builder.without_scheduler().start(2).await;
        airflow.kill9(Service::DagProcessor).await;
        airflow
    }

    /// Creates a queued run. The date is in RFC 3339.
    pub async fn create_run(&self, dag: &str, run_id: &str, logical_date: &str) {
        let run = json!({"dag_run_id": run_id, "logical_date": logical_date});
        self.api.post(&self.runs_path(dag), run).await.success();
    }

    /// Returns the first hundred runs of [`Self::DAG`].
    pub async fn runs(&self) -> Vec<Value> {
        let mut page = self.api.get(&format!("{}?limit=100", self.runs_path(Self::DAG))).await.success().body;
        serde_json::from_value(page["dag_runs"].take()).expect("a list of runs")
    }

    /// Airflow takes `queued`, `success` or `failed` for a run of [`Self::DAG`], and changes its tasks to suit.
    pub async fn set_run_state(&self, run_id: &str, state: &str) {
        self.api.patch(&self.run_path(Self::DAG, run_id), json!({"state": state})).await.success();
    }

    /// Airflow takes `success`, `failed` or `skipped`.
    pub async fn set_task_state(&self, dag: &str, run_id: &str, task: &str, state: &str) {
        let path = format!("{}/taskInstances/{}", self.run_path(dag, run_id), percent_encode(task));
        let change = match self.release {
            AirflowRelease::Two => json!({"new_state": state, "dry_run": false}),
            AirflowRelease::Three => json!({"new_state": state}),
        };
        self.api.patch(&path, change).await.success();
    }

    fn runs_path(&self, dag: &str) -> String {
        format!("{}/dags/{dag}/dagRuns", self.release.api())
    }

    fn run_path(&self, dag: &str, run_id: &str) -> String {
        format!("{}/{}", self.runs_path(dag), percent_encode(run_id))
    }
}
