//! The parts of a definition that only DAGs from Airflow's files have.

use serde::{Deserialize, Serialize};

use crate::DatasetName;
use crate::text::Template;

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
    /// How the task reaches other DAGs, as far as its arguments tell. This is only for people to read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<DagLink>,
}

/// A way in which a task in Python reaches another DAG. A DAG of `None` is known only when the task runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DagLink {
    /// The task is an `ExternalTaskSensor` for this DAG.
    WaitsFor(Option<Template>),
    /// The task is a `TriggerDagRunOperator` for this DAG.
    Triggers(Option<Template>),
    /// The task has this asset alias among its outlets.
    UpdatesAlias(DatasetName),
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
