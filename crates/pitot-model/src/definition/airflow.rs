//! What DAGs from Airflow's files have beside the rest.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The Python file that a DAG came from. Its tasks load it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AirflowFile {
    /// The absolute path of the DAG folder.
    pub root: PathBuf,
    /// Relative to `root`.
    pub path: String,
    /// Its text, which a run keeps with its version. A zip file has none.
    pub source: Option<String>,
    /// Whether to take it for Airflow 2's where its text does not tell.
    pub assume_airflow_2: bool,
}

/// An operator that runs in Airflow's own task runner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AirflowOperator {
    pub class: String,
    /// Why it is not one of Pitot's own kinds.
    pub why: String,
}

/// A task's part in setting something up for other tasks, and tearing it down after them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Work,
    Setup,
    /// Its end does not count towards its run's.
    Teardown,
    VitalTeardown,
}
