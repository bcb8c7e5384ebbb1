//! The real API server of Airflow 2 or 3 on SQLite, with two DAGs.

mod release;
mod tuned;

use std::path::Path;

pub use release::AirflowRelease;
use serde_json::{Value, json};
use tempfile::TempDir;
pub use tuned::TunedAirflow;

use crate::http::{HttpClient, percent_encode};
use crate::system::{Port, Process, prepared};

/// A running Airflow API server. Starting one costs about ten seconds of CPU, so let a scenario check several things
/// with it.
pub struct Airflow {
    release: AirflowRelease,
    url: String,
    api: HttpClient,
    _server: Process,
    _port: Port,
    _folder: TempDir,
}

impl Airflow {
    /// The id of a DAG that is unscheduled and unpaused. It runs `extract`, then `load.orders` and
    /// `load.customers` in group `load`, then `end`.
    pub const DAG: &str = "nightly";
    /// The id of a DAG with the schedule `@daily`, and the one task `end`.
    pub const DAILY_DAG: &str = "daily";
    pub const LOGIN: &str = "pitot";
    pub const PASSWORD: &str = "pitot-airflow-password";

    /// Starts Airflow 3.
    pub async fn start() -> Self {
        Self::start_release(AirflowRelease::Three).await
    }

    /// Starts the server without a scheduler, so runs and tasks stay in whatever state they are given.
    pub async fn start_release(release: AirflowRelease) -> Self {
        let initialise = async |home: &Path| release.initialise(home).await;
        let folder = prepared::folder("airflow", &release.program("airflow"), release.recipe(), initialise).await;
        let home = folder.path();
        let port = Port::reserve();
        let mut server = Process::new("Airflow", release.server(home, &port), home.join("api.log"));
        let url = format!("{}{}", port.url(), release.base_path());
        let http = HttpClient::new(&url);
        let version = format!("{}/version", release.api());
        server.start(async || http.try_get(&version).await).await;

        let api = match release {
            AirflowRelease::Two => HttpClient::new(&Self::conn_uri_via(&url).replacen("airflow:", "http:", 1)),
            AirflowRelease::Three => {
                let login = json!({"username": Self::LOGIN, "password": Self::PASSWORD});
                let granted = http.post("/auth/token", login).await.success().body;
                http.with_token(granted["access_token"].as_str())
            }
        };
        Self { release, url, api, _server: server, _port: port, _folder: folder }
    }

    pub fn release(&self) -> AirflowRelease {
        self.release
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// `http://LOGIN:PASSWORD@127.0.0.1:PORT`
    pub fn conn_uri(&self) -> String {
        Self::conn_uri_via(self.url())
    }

    /// The connection through another address, such as a proxy's.
    pub fn conn_uri_via(url: &str) -> String {
        url.replacen("http://", &format!("airflow://{}:{}@", Self::LOGIN, Self::PASSWORD), 1)
    }

    /// Returns a client that is logged in.
    pub fn api(&self) -> &HttpClient {
        &self.api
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
