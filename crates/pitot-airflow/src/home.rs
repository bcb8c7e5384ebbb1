//! Decides which `AIRFLOW_HOME`, `airflow.cfg` and plugins the code of an Airflow file sees, in Python or natively.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Airflow reads nothing from this `airflow.cfg`, and its command line writes no default settings to it.
const NO_SETTINGS: &str = "/dev/null";
const LOG_FOLDERS: [&str; 3] = [
    "AIRFLOW__LOGGING__BASE_LOG_FOLDER",
    "AIRFLOW__LOGGING__DAG_PROCESSOR_CHILD_PROCESS_LOG_DIRECTORY",
    "AIRFLOW__SCHEDULER__CHILD_PROCESS_LOG_DIRECTORY",
];

/// The folder that Airflow takes its `airflow.cfg`, `config/` and `plugins/` from. It is `$AIRFLOW_HOME`, or else the
/// folder that holds the DAG folder, as in Airflow's own layout.
pub struct Home {
    dags: PathBuf,
    path: PathBuf,
}

impl Home {
    /// `dags` is the absolute path of the DAG folder.
    pub fn of(dags: &Path) -> Self {
        let above = || dags.file_name().and(dags.parent()).map_or_else(|| dags.join(".."), Path::to_owned);
        Self { dags: dags.to_owned(), path: given_path("AIRFLOW_HOME").unwrap_or_else(above) }
    }

    /// Returns the variables to set on top of Pitot's own. Airflow's log files, if it writes any, go below `scratch`.
    ///
    /// `database` must not exist. A program that opens Airflow's database makes that file, which shows that its work
    /// has come to nothing.
    pub fn environment(&self, scratch: &Path, database: &Path) -> Vec<(&'static str, OsString)> {
        let mut variables: Vec<(&'static str, OsString)> = vec![
            ("AIRFLOW_HOME", self.path.clone().into()),
            ("AIRFLOW_CONFIG", self.settings_file().unwrap_or_else(|| NO_SETTINGS.into()).into()),
            ("AIRFLOW__CORE__DAGS_FOLDER", self.dags.clone().into()),
            ("AIRFLOW__CORE__LOAD_EXAMPLES", "False".into()),
            ("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", format!("sqlite:///{}", database.display()).into()),
            // The team's executor is never started, so it need not suit SQLite.
            ("_AIRFLOW__SKIP_DATABASE_EXECUTOR_COMPATIBILITY_CHECK", "1".into()),
        ];
        variables.extend(LOG_FOLDERS.map(|name| (name, scratch.join("airflow-logs").into_os_string())));
        // A checked-in airflow.cfg names the folders of the machine that it was written for.
        let plugins = self.path.join("plugins");
        let is_chosen = ["AIRFLOW_HOME", "AIRFLOW__CORE__PLUGINS_FOLDER"].iter().any(|name| given_path(name).is_some());
        if !is_chosen && plugins.is_dir() {
            variables.push(("AIRFLOW__CORE__PLUGINS_FOLDER", plugins.into()));
        }
        variables
    }

    /// Returns whether the team has changed any of Airflow's settings.
    pub(crate) fn has_settings(&self) -> bool {
        self.settings_file().is_some()
            || std::env::vars_os().any(|(name, _)| name.as_encoded_bytes().starts_with(b"AIRFLOW__"))
    }

    fn settings_file(&self) -> Option<PathBuf> {
        Some(given_path("AIRFLOW_CONFIG").unwrap_or_else(|| self.path.join("airflow.cfg"))).filter(|it| it.is_file())
    }
}

/// Reads a path from the environment, and makes it absolute, since jobs start in other folders.
fn given_path(variable: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(variable)?);
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(below), Some(home)) => Some(home.join(below)),
        (Err(_), _) | (_, None) => std::path::absolute(&path).ok(),
    }
}
