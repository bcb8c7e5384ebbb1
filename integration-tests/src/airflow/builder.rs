//! The files and settings with which a test's Airflow starts.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::launcher::{self, Launcher};
use super::{Airflow, AirflowRelease, Service};
use crate::Postgres;
use crate::http::HttpClient;
use crate::system::{Port, prepared, programs, temp_folder};

const SETTINGS: [(&str, &str); 5] = [
    ("CORE__EXECUTOR", "LocalExecutor"),
    ("CORE__LOAD_EXAMPLES", "False"),
    ("CORE__DAGS_ARE_PAUSED_AT_CREATION", "False"),
    ("CORE__HOSTNAME_CALLABLE", "socket.gethostname"),
    ("CORE__FERNET_KEY", "0000000000000000000000000000000000000000000="),
];
/// The settings that save the tests time. A [deployed](AirflowBuilder::deployed) Airflow does not have them.
const QUICK_SETTINGS: [(&str, &str); 5] = [
    ("CORE__PARALLELISM", "2"),
    ("LOGGING__LOGGING_LEVEL", "WARNING"),
    ("SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME", "0.3"),
    // Each file is read once. Airflow 2 and 3 keep that setting in different sections.
    ("SCHEDULER__MIN_FILE_PROCESS_INTERVAL", "3600"),
    ("DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL", "3600"),
];
const POLICY: &str = "from airflow_provider_pitot.policy import task_policy\n";

pub struct AirflowBuilder {
    release: AirflowRelease,
    home: TempDir,
    env: BTreeMap<String, String>,
    runs_tasks: bool,
    is_deployed: bool,
}

impl AirflowBuilder {
    pub(super) fn new(release: AirflowRelease) -> Self {
        let home = temp_folder("airflow");
        Self { release, home, env: BTreeMap::new(), runs_tasks: true, is_deployed: false }
            .file("launcher.py", launcher::SCRIPT)
            .file("airflow.cfg", "")
            .file("passwords.json", &json!({(Airflow::LOGIN): Airflow::PASSWORD}).to_string())
    }

    /// Writes a file under Airflow's home, such as `dags/orders.py`.
    pub fn file(self, path: &str, text: &str) -> Self {
        let path = self.home.path().join(path);
        fs::create_dir_all(path.parent().expect("a file's path")).expect("make the file's folder");
        fs::write(path, text).expect("write a file");
        self
    }

    /// Has Airflow read this folder, in place of `dags` in its home.
    pub fn dags_folder(self, folder: &Path) -> Self {
        self.setting("CORE__DAGS_FOLDER", &folder.to_string_lossy())
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Changes a setting, whose name has the form `SECTION__KEY`.
    pub fn setting(self, name: &str, value: &str) -> Self {
        self.env(&format!("AIRFLOW__{name}"), value)
    }

    pub fn conn(self, id: &str, uri: &str) -> Self {
        self.env(&format!("AIRFLOW_CONN_{}", id.to_uppercase()), uri)
    }

    /// Installs Pitot's provider and its policy, which reach the Pitot at `url` with `token`.
    pub fn with_provider(self, url: &str, token: &str) -> Self {
        self.env("PYTHONPATH", &programs::provider_path().to_string_lossy())
            .file("config/airflow_local_settings.py", POLICY)
            .conn("pitot_default", &url.replacen("http://", &format!("http://:{token}@"), 1))
    }

    /// Leaves out the scheduler and the triggerer, so runs and tasks stay in whatever state they are given.
    pub fn without_scheduler(self) -> Self {
        Self { runs_tasks: false, ..self }
    }

    /// Starts Airflow as a team does, for measurements. Its database syncs every commit and is migrated from empty,
    /// and each service is a program of its own.
    pub fn deployed(self) -> Self {
        Self { is_deployed: true, ..self }
    }

    /// Starts the services, and waits until they run and Airflow has read `dags` DAGs.
    pub async fn start(self, dags: usize) -> Airflow {
        let port = Port::reserve();
        let url = format!("{}{}", port.url(), self.release.base_path());
        let database = self.database(&url).await;
        let apps = if self.runs_tasks { "all" } else { "core" };

        let mut command = self.launcher_command(&database, &url);
        if self.is_deployed {
            command.arg("exec");
        } else {
            command.args(["fork", apps]);
        }
        let mut launcher = Launcher::spawn(command, self.home.path(), self.release.server_command(&port, apps));
        launcher.start(Service::Server).await;
        launcher.start(Service::DagProcessor).await;

        let api = HttpClient::new(&url);
        let mut airflow = Airflow { release: self.release, url, api, launcher, database, _port: port, home: self.home };
        if self.runs_tasks {
            // The provider hands no wait over while there is no triggerer, so that must be there before the first task.
            airflow.start_job(Service::Triggerer).await;
            airflow.start_job(Service::Scheduler).await;
        }
        airflow.wait_for_server().await;
        airflow.log_in().await;
        airflow.wait_for_dags(dags).await;
        airflow
    }

    /// Runs a Python script in Airflow's environment, on a migrated database and with no service. It must succeed.
    pub async fn run_script(self, script: &Path) {
        let url = "http://127.0.0.1";
        let database = self.database(url).await;
        let mut command = self.python_command(&database, url);
        command.arg("-B").arg(script);
        programs::run(command).await;
    }

    /// Starts PostgreSQL with Airflow's tables. They come from a cached dump, unless Airflow is deployed.
    async fn database(&self, url: &str) -> Postgres {
        if self.is_deployed {
            let database = Postgres::durable().await;
            self.migrate(&database, url).await;
            return database;
        }
        let make_dump = async |folder: &Path| {
            let empty = Postgres::start().await;
            Self::new(self.release).migrate(&empty, url).await;
            empty.dump(&folder.join("dump")).await;
        };
        let recipe = (launcher::SCRIPT, Airflow::LOGIN, Airflow::PASSWORD, programs::postgres("pg_dump"));
        let cached = prepared::folder("airflow", &self.release.program("airflow"), recipe, make_dump).await;
        let database = Postgres::start().await;
        database.restore(&cached.path().join("dump")).await;
        database
    }

    async fn migrate(&self, database: &Postgres, url: &str) {
        let mut command = self.launcher_command(database, url);
        command.args(["migrate", Airflow::LOGIN, Airflow::PASSWORD]);
        programs::run(command).await;
    }

    fn launcher_command(&self, database: &Postgres, url: &str) -> Command {
        let mut command = self.python_command(database, url);
        command.arg("launcher.py");
        command
    }

    fn python_command(&self, database: &Postgres, url: &str) -> Command {
        let home = self.home.path();
        let mut command = programs::command(&self.release.program("python"), home);
        command.envs(["AIRFLOW_HOME", "TMPDIR", "ROOT"].map(|name| (name, home)));

        let quick_settings: &[_] = if self.is_deployed { &[] } else { &QUICK_SETTINGS };
        let mut settings = self.release.settings(home, url);
        settings.extend(SETTINGS.iter().chain(quick_settings).map(|&(name, value)| (name, value.to_owned())));
        settings.push(("DATABASE__SQL_ALCHEMY_CONN", database.url().replacen("postgres", "postgresql+psycopg2", 1)));
        command.envs(settings.into_iter().map(|(name, value)| (format!("AIRFLOW__{name}"), value))).envs(&self.env);
        command
    }
}
