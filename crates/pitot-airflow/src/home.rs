//! Decides which `AIRFLOW_HOME`, `airflow.cfg` and plugins the code of an Airflow file sees, in Python or natively.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::Setup;

/// Airflow reads nothing from this `airflow.cfg`, and its command line writes no default settings to it.
const NO_SETTINGS: &str = "/dev/null";
const PLUGINS: &str = "AIRFLOW__CORE__PLUGINS_FOLDER";
const LOG_FOLDERS: [&str; 3] = [
    "AIRFLOW__LOGGING__BASE_LOG_FOLDER",
    "AIRFLOW__LOGGING__DAG_PROCESSOR_CHILD_PROCESS_LOG_DIRECTORY",
    "AIRFLOW__SCHEDULER__CHILD_PROCESS_LOG_DIRECTORY",
];

/// The folder that Airflow takes its `airflow.cfg`, `config/` and `plugins/` from. It is `$AIRFLOW_HOME`, or else the
/// folder that holds the DAG folder, as in Airflow's own layout.
pub struct Home<'a> {
    setup: &'a Setup,
    path: PathBuf,
}

impl<'a> Home<'a> {
    /// Returns the home of a project.
    pub fn of(setup: &'a Setup) -> Self {
        let dags = &setup.root;
        let above = || dags.file_name().and(dags.parent()).map_or_else(|| dags.join(".."), Path::to_owned);
        Self { setup, path: given_path(setup, "AIRFLOW_HOME").unwrap_or_else(above) }
    }

    /// Returns the variables to set on top of Pitot's and the project's own. Airflow's log files, if it writes any, go below `scratch`.
    ///
    /// `database` must not exist. A program that opens Airflow's database makes that file, which shows that its work
    /// has come to nothing.
    pub fn environment(&self, scratch: &Path, database: &Path) -> Vec<(&'static str, OsString)> {
        let mut variables: Vec<(&'static str, OsString)> = vec![
            ("AIRFLOW_HOME", self.path.clone().into()),
            ("AIRFLOW_CONFIG", self.settings_file().unwrap_or_else(|| NO_SETTINGS.into()).into()),
            ("AIRFLOW__CORE__DAGS_FOLDER", self.setup.root.clone().into()),
            ("AIRFLOW__CORE__LOAD_EXAMPLES", "False".into()),
            ("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", format!("sqlite:///{}", database.display()).into()),
            // The team's executor is never started, so it need not suit SQLite.
            ("_AIRFLOW__SKIP_DATABASE_EXECUTOR_COMPATIBILITY_CHECK", "1".into()),
        ];
        variables.extend(LOG_FOLDERS.map(|name| (name, scratch.join("airflow-logs").into_os_string())));
        // A checked-in airflow.cfg names the folders of the machine that it was written for.
        let plugins = self.path.join("plugins");
        let lies_beside = given_path(self.setup, "AIRFLOW_HOME").is_none() && plugins.is_dir();
        let inherits_another = !self.setup.inherits_airflow_home && std::env::var_os(PLUGINS).is_some();
        if (lies_beside || inherits_another) && given_path(self.setup, PLUGINS).is_none() {
            variables.push((PLUGINS, plugins.into()));
        }
        variables
    }

    /// Returns the folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns whether the team has changed any of Airflow's settings.
    pub(crate) fn has_settings(&self) -> bool {
        self.settings_file().is_some()
            || self.setup.env.keys().any(|name| name.starts_with("AIRFLOW__"))
            || std::env::vars_os().any(|(name, _)| name.as_encoded_bytes().starts_with(b"AIRFLOW__"))
    }

    fn settings_file(&self) -> Option<PathBuf> {
        Some(given_path(self.setup, "AIRFLOW_CONFIG").unwrap_or_else(|| self.path.join("airflow.cfg")))
            .filter(|it| it.is_file())
    }
}

/// Reads a path from the project's environment, and makes it absolute, since jobs start in other folders.
fn given_path(setup: &Setup, variable: &str) -> Option<PathBuf> {
    let inherited = || std::env::var_os(variable).filter(|_| setup.inherits_airflow_home);
    let path = PathBuf::from(setup.variable(variable).map(OsString::from).or_else(inherited)?);
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(below), Some(home)) => Some(home.join(below)),
        (Err(_), _) | (_, None) => std::path::absolute(&path).ok(),
    }
}
