//! A whole Airflow on PostgreSQL, set up to be as quick as it can on a small machine, to be measured beside Pitot.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::http::HttpClient;
use crate::system::{Port, Process, cpu_time, programs, proportional_memory, temp_folder, tree};
use crate::{Postgres, eventually_within};

/// The settings that make Airflow quick. docs/performance.md lists them.
const TUNING: [(&str, &str); 16] = [
    ("CORE__EXECUTOR", "LocalExecutor"),
    ("CORE__PARALLELISM", "16"),
    ("CORE__MAX_ACTIVE_TASKS_PER_DAG", "4096"),
    ("CORE__MAX_ACTIVE_RUNS_PER_DAG", "4096"),
    ("CORE__DEFAULT_POOL_TASK_SLOT_COUNT", "4096"),
    ("SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME", "0.1"),
    ("SCHEDULER__MAX_TIS_PER_QUERY", "0"),
    ("TRIGGERER__MAX_TRIGGER_TO_SELECT_PER_LOOP", "500"),
    ("DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL", "3600"),
    ("DAG_PROCESSOR__PARSING_PROCESSES", "1"),
    ("WORKERS__EXECUTION_API_TIMEOUT", "30"),
    ("SECRETS__USE_CACHE", "True"),
    ("CORE__LOAD_EXAMPLES", "False"),
    ("CORE__DAGS_ARE_PAUSED_AT_CREATION", "False"),
    ("CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS", "True"),
    ("CORE__HOSTNAME_CALLABLE", "socket.gethostname"),
];
/// Modules that the scheduler imports in advance. Tasks are forks of the scheduler, so they need not import them again.
const PLUGIN: &str = "
import sys
if 'scheduler' in sys.argv:
    import airflow.providers.amazon.aws.sensors.s3
    import airflow.providers.standard.operators.bash
";
const SERVICES: [&[&str]; 4] =
    [&["api-server"], &["scheduler", "--skip-serve-logs"], &["dag-processor"], &["triggerer", "--skip-serve-logs"]];

pub struct TunedAirflow {
    pub api: HttpClient,
    /// The time from an empty database until every service is healthy and the DAGs are read.
    pub ready_after: Duration,
    services: Vec<Process>,
    pub database: Postgres,
    _port: Port,
    home: TempDir,
}

impl TunedAirflow {
    /// Each of `dags` is a file with one DAG. Tasks find the home folder in `$ROOT`.
    pub async fn start(dags: &[String], aws_conn: &str) -> Self {
        let home = temp_folder("airflow");
        let port = Port::reserve();
        let database = Postgres::durable().await;
        let files = dags.iter().enumerate().map(|(number, text)| (format!("dags/{number}.py"), text.as_str()));
        for (name, text) in files.chain([("plugins/imports.py".to_owned(), PLUGIN)]) {
            let path = home.path().join(name);
            std::fs::create_dir_all(path.parent().expect("a folder")).expect("make a folder");
            std::fs::write(path, text).expect("write a file");
        }
        let command = |arguments| command(home.path(), &port, &database, aws_conn, arguments);
        let began = Instant::now();
        programs::run(command(&["db", "migrate"])).await;
        let service = |arguments: &'static [&str]| {
            let mut process = Process::new(arguments[0], command(arguments), home.path().join(arguments[0]));
            process.spawn();
            process
        };
        let services = SERVICES.map(service).into();
        let http = HttpClient::new(&port.url());
        eventually_within(Duration::from_secs(300), "Airflow to be ready", async || {
            let health = http.try_get("/api/v2/monitor/health").await?;
            let is_up =
                ["scheduler", "triggerer", "dag_processor"].iter().all(|part| health[part]["status"] == "healthy");
            let has_dags = database.count("SELECT count(DISTINCT dag_id) FROM serialized_dag").await == dags.len();
            if is_up && has_dags { Ok(()) } else { Err(health.to_string()) }
        })
        .await;
        let ready_after = began.elapsed();
        let api = http.with_token(http.get("/auth/token").await.success().body["access_token"].as_str());
        Self { api, ready_after, services, database, _port: port, home }
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Returns the memory of all services except PostgreSQL, in bytes. A page that forks share counts once.
    pub fn memory(&self) -> u64 {
        self.services.iter().flat_map(family).map(proportional_memory).sum()
    }

    pub fn triggerer_memory(&self) -> u64 {
        family(&self.services[3]).map(proportional_memory).sum()
    }

    pub fn cpu_time(&self) -> Duration {
        self.services.iter().flat_map(family).map(cpu_time).sum()
    }
}

fn family(service: &Process) -> impl Iterator<Item = u32> {
    tree::descendants(service.pid()).into_iter().chain([service.pid()]).filter(|&pid| tree::is_alive(pid))
}

fn command(home: &Path, port: &Port, database: &Postgres, aws_conn: &str, arguments: &[&str]) -> Command {
    let wiring = [
        ("API__HOST", "127.0.0.1".to_owned()),
        ("API__PORT", port.number().to_string()),
        ("API__BASE_URL", port.url()),
        ("API_AUTH__JWT_SECRET", "0".repeat(64)),
        ("CORE__EXECUTION_API_SERVER_URL", format!("{}/execution/", port.url())),
        ("DATABASE__SQL_ALCHEMY_CONN", database.url().replacen("postgres", "postgresql+psycopg2", 1)),
    ];
    let settings = TUNING.map(|(name, value)| (name, value.to_owned())).into_iter().chain(wiring);
    let mut command = programs::command(&programs::venv_program("airflow"), home);
    command.args(arguments).envs(settings.map(|(name, value)| (format!("AIRFLOW__{name}"), value)));
    command.envs(["AIRFLOW_HOME", "TMPDIR", "ROOT"].map(|name| (name, home))).env("AIRFLOW_CONN_LAKE", aws_conn);
    command
}
