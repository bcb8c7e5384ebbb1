//! A real Airflow 2 or 3 on PostgreSQL, whose services can be killed and started again.

mod builder;
mod launcher;
mod nightly;
mod release;

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

pub use builder::AirflowBuilder;
use launcher::Launcher;
pub use launcher::Service;
pub use release::AirflowRelease;

use crate::http::HttpClient;
use crate::system::{Port, cpu_time, proportional_memory};
use crate::{Postgres, eventually_within};

/// How long the server may take to answer, and the DAG processor to read the files.
const START_DEADLINE: Duration = Duration::from_secs(150);
/// How long a wait for rows pauses between its queries, so that it takes little CPU from Airflow.
const QUERY_PAUSE: Duration = Duration::from_millis(200);

/// A running Airflow. Airflow 3 needs about ten seconds of CPU to start, so let a scenario check several things with it.
pub struct Airflow {
    release: AirflowRelease,
    url: String,
    api: HttpClient,
    launcher: Launcher,
    database: Postgres,
    _port: Port,
    home: TempDir,
}

impl Airflow {
    pub const LOGIN: &str = "pitot";
    pub const PASSWORD: &str = "pitot-airflow-password";

    pub fn builder(release: AirflowRelease) -> AirflowBuilder {
        AirflowBuilder::new(release)
    }

    pub fn release(&self) -> AirflowRelease {
        self.release
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// `airflow://LOGIN:PASSWORD@127.0.0.1:PORT`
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

    pub fn database(&self) -> &Postgres {
        &self.database
    }

    /// Returns `AIRFLOW_HOME`, which tasks also find in `$ROOT`.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Sends SIGKILL to the service and all its descendants. The scheduler's descendants include the running tasks.
    pub async fn kill9(&mut self, service: Service) {
        self.launcher.kill(service).await;
    }

    /// Starts a service that was killed. For the server, this also waits until it answers.
    pub async fn resume(&mut self, service: Service) {
        self.launcher.start(service).await;
        if service == Service::Server {
            self.wait_for_server().await;
        }
    }

    pub async fn crash_and_restart(&mut self, service: Service) {
        self.kill9(service).await;
        self.resume(service).await;
    }

    /// Counts rows of Airflow's database, such as `dag_run WHERE state = 'success'`.
    pub async fn count(&self, rows: &str) -> usize {
        self.database.count(&format!("SELECT count(*) FROM {rows}")).await
    }

    /// Waits until there are at least `count` such rows. If a task fails meanwhile, so does the test.
    pub async fn wait_for_rows(&self, count: usize, rows: &str, limit: Duration) {
        eventually_within(limit, &format!("{count} rows of {rows} in Airflow"), async || {
            let found = self.count(rows).await;
            if found >= count {
                return Ok(());
            }
            self.assert_no_task_has_failed().await;
            let states = "SELECT dag_id, state, count(*) FROM task_instance GROUP BY 1, 2 ORDER BY 1, 2";
            let states = self.database.rows(states).await;
            tokio::time::sleep(QUERY_PAUSE).await;
            Err(format!("{found} rows, with tasks in the states {states:?}"))
        })
        .await;
    }

    /// Returns the CPU time of the services' living processes.
    pub fn cpu_time(&self, services: &[Service]) -> Duration {
        services.iter().flat_map(|&service| self.launcher.processes(service)).map(cpu_time).sum()
    }

    /// Returns the memory of the services, in bytes. A page that forks share counts once.
    pub fn memory(&self, services: &[Service]) -> u64 {
        services.iter().flat_map(|&service| self.launcher.processes(service)).map(proportional_memory).sum()
    }

    async fn assert_no_task_has_failed(&self) {
        let failed = "SELECT dag_id, run_id, task_id, try_number FROM task_instance WHERE state = 'failed' LIMIT 1";
        let rows = self.database.rows(failed).await;
        if let Some([dag, run, task, number]) = rows.first().map(Vec::as_slice) {
            let path = format!("logs/dag_id={dag}/run_id={run}/task_id={task}/attempt={number}.log");
            let log = fs::read_to_string(self.home().join(path)).unwrap_or_default();
            panic!("the task {task} failed in Airflow's run {run} of {dag}:\n{log}");
        }
    }

    /// Starts the scheduler or the triggerer for the first time, and waits until it has registered its job.
    async fn start_job(&mut self, service: Service) {
        self.launcher.start(service).await;
        let job = format!("job WHERE job_type = '{service:?}Job' AND state = 'running'");
        self.wait_for_rows(1, &job, START_DEADLINE).await;
    }

    async fn wait_for_server(&self) {
        let version = format!("{}/version", self.release.api());
        eventually_within(START_DEADLINE, "Airflow's server to answer", async || {
            assert!(!self.launcher.processes(Service::Server).is_empty(), "Airflow's server has ended");
            self.api.try_get(&version).await
        })
        .await;
    }

    async fn log_in(&mut self) {
        self.api = match self.release {
            AirflowRelease::Two => HttpClient::new(&self.conn_uri().replacen("airflow:", "http:", 1)),
            AirflowRelease::Three => {
                let login = json!({"username": Self::LOGIN, "password": Self::PASSWORD});
                let granted = self.api.post("/auth/token", login).await.success().body;
                self.api.with_token(granted["access_token"].as_str())
            }
        };
    }

    async fn wait_for_dags(&self, count: usize) {
        eventually_within(START_DEADLINE, &format!("Airflow to read {count} DAGs"), async || {
            let errors = self.database.rows("SELECT stacktrace FROM import_error").await;
            assert!(errors.is_empty(), "Airflow cannot read a file: {}", errors.concat().join("\n"));
            let found = self.count("dag WHERE dag_id IN (SELECT dag_id FROM serialized_dag)").await;
            if found >= count { Ok(()) } else { Err(found.to_string()) }
        })
        .await;
    }
}
