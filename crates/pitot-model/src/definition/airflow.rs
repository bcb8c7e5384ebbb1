//! The parts of a definition that only DAGs from Airflow's files have.

use serde::{Deserialize, Serialize};

/// The Python file that a DAG came from. Its tasks load it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AirflowFile {
    /// Relative to the project's DAG folder.
    pub path: String,
    /// The file's text, which a run keeps with its version. It is `None` for a zip file.
    pub source: Option<String>,
    /// Whether to treat the file as written for Airflow 2 where its text does not show the version.
    pub assume_airflow_2: bool,
}

/// An operator that runs in Airflow's own task runner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AirflowOperator {
    /// The name of the operator's Python class.
    pub class: String,
    /// Why the task could not be converted to one of Pitot's own operators.
    pub why: String,
}

/// A task's part in setting something up for other tasks, and tearing it down after them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// An ordinary task.
    #[default]
    Work,
    /// Prepares something for the tasks downstream of it.
    Setup,
    /// Cleans up after a setup. Its outcome does not count towards the run's.
    Teardown,
    /// A teardown whose failure fails the run, as with Airflow's `on_failure_fail_dagrun`.
    VitalTeardown,
}
