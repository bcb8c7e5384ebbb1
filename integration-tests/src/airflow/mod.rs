//! A real Airflow 3 API server on SQLite, with one DAG.

mod tuned;

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
pub use tuned::TunedAirflow;

use crate::http::{HttpClient, percent_encode};
use crate::system::{Port, Process, prepared, programs};

const DAG_FILE: &str = include_str!("nightly.py");
const SETTINGS: [(&str, &str); 6] = [
    ("AIRFLOW__CORE__LOAD_EXAMPLES", "False"),
    ("AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION", "False"),
    ("AIRFLOW__CORE__HOSTNAME_CALLABLE", "socket.gethostname"),
    ("AIRFLOW__CORE__PARALLELISM", "1"),
    ("AIRFLOW__LOGGING__LOGGING_LEVEL", "WARNING"),
    ("AIRFLOW__API__EXPOSE_STACKTRACE", "True"),
];

/// A running Airflow API server. Starting one costs about ten seconds of CPU, so let a scenario check several things
/// with it.
pub struct Airflow {
    api: HttpClient,
    _server: Process,
    _port: Port,
    _folder: TempDir,
}

impl Airflow {
    /// The id of the one DAG, which is unscheduled and unpaused. It runs `extract`, then `load.orders` and
    /// `load.customers` in group `load`, then `end`.
    pub const DAG: &str = "nightly";
    pub const LOGIN: &str = "pitot";
    pub const PASSWORD: &str = "pitot-airflow-password";

    /// Starts the server without a scheduler, so runs and tasks stay in whatever state they are given.
    pub async fn start() -> Self {
        let program = programs::venv_program("airflow");
        let folder = prepared::folder("airflow", &program, (DAG_FILE, SETTINGS), initialise).await;
        let home = folder.path();
        let port = Port::reserve();
        let passwords = json!({Self::LOGIN: Self::PASSWORD}).to_string();
        std::fs::write(home.join("passwords.json"), passwords).expect("write the passwords");

        let arguments = ["api-server", "--apps", "core", "--host", "127.0.0.1", "--port", &port.number().to_string()];
        let mut server = Process::new("Airflow", command(home, &arguments), home.join("api.log"));
        let http = HttpClient::new(&port.url());
        server.start(async || http.try_get("/api/v2/monitor/health").await).await;

        let login = json!({"username": Self::LOGIN, "password": Self::PASSWORD});
        let granted = http.post("/auth/token", login).await.success().body;
        let api = http.with_token(granted["access_token"].as_str());
        Self { api, _server: server, _port: port, _folder: folder }
    }

    pub fn url(&self) -> &str {
        self.api.url()
    }

    /// `http://LOGIN:PASSWORD@127.0.0.1:PORT`
    pub fn conn_uri(&self) -> String {
        Self::conn_uri_via(self.url())
    }

    /// The connection through another address, such as a proxy's.
    pub fn conn_uri_via(url: &str) -> String {
        url.replacen("://", &format!("://{}:{}@", Self::LOGIN, Self::PASSWORD), 1)
    }

    /// Returns a client that is logged in.
    pub fn api(&self) -> &HttpClient {
        &self.api
    }

    /// Creates a queued run of [`Self::DAG`]. The date is in RFC 3339.
    pub async fn create_run(&self, run_id: &str, logical_date: Option<&str>) {
        self.api.post(&runs_path(), json!({"dag_run_id": run_id, "logical_date": logical_date})).await.success();
    }

    /// Returns the first hundred runs.
    pub async fn runs(&self) -> Vec<Value> {
        let mut page = self.api.get(&format!("{}?limit=100", runs_path())).await.success().body;
        serde_json::from_value(page["dag_runs"].take()).expect("a list of runs")
    }

    /// Airflow takes `queued`, `success` or `failed`, and changes the run's tasks to suit.
    pub async fn set_run_state(&self, run_id: &str, state: &str) {
        self.api.patch(&run_path(run_id), json!({"state": state})).await.success();
    }

    /// Airflow takes `success`, `failed` or `skipped`.
    pub async fn set_task_state(&self, run_id: &str, task: &str, state: &str) {
        let path = format!("{}/taskInstances/{}", run_path(run_id), percent_encode(task));
        self.api.patch(&path, json!({"new_state": state})).await.success();
    }
}

fn runs_path() -> String {
    format!("/api/v2/dags/{}/dagRuns", Airflow::DAG)
}

fn run_path(run_id: &str) -> String {
    format!("{}/{}", runs_path(), percent_encode(run_id))
}

fn command(home: &Path, arguments: &[&str]) -> Command {
    let mut command = programs::command(&programs::venv_program("airflow"), home);
    command.args(arguments).envs(SETTINGS).env("AIRFLOW_HOME", home).env("TMPDIR", home);
    command.env("AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS", format!("{}:admin", Airflow::LOGIN));
    command.env("AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE", home.join("passwords.json"));
    command.env("AIRFLOW__API_AUTH__JWT_SECRET", "0".repeat(64));
    command
}

async fn initialise(home: &Path) {
    // Without a settings file Airflow writes its own, full of this folder's path.
    std::fs::write(home.join("airflow.cfg"), "").expect("write the settings");
    std::fs::create_dir(home.join("dags")).expect("make the DAG folder");
    std::fs::write(home.join("dags/nightly.py"), DAG_FILE).expect("write the DAG");
    programs::run(command(home, &["db", "migrate"])).await;
    programs::run(command(home, &["dags", "reserialize"])).await;
}
