//! A DAG file as `describe.py` describes it. Python must send every key of these types, and no other.
//!
//! A part that holds values from the file's author arrives as plain JSON and is checked later, on its own. A bad value
//! then spoils only that part, and not the whole file.

use std::path::PathBuf;
use std::time::Duration;

use pitot_model::definition::{Condition, DagLink, Grouping, Outlet, Retry, Role, Sender, TriggerRule, WeightRule};
use pitot_model::text::Template;
use pitot_model::{DagId, DatasetName, JsonMap, Name};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FileDescription {
    pub dags: Vec<DagDescription>,
    /// The file's import errors, each with its traceback.
    pub errors: Vec<String>,
    /// The files and folders that the file read while it loaded.
    pub inputs: Vec<PathBuf>,
    /// Whether the file connected to a database or a service while it loaded.
    pub reaches_out: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DagDescription {
    pub id: DagId,
    /// The JSON of [`DagFields`].
    pub dag: Value,
    pub tasks: Vec<TaskDescription>,
    /// The reasons why the DAG will not start when Airflow would start it. They are shown as errors.
    pub refused: Vec<String>,
    /// The settings that Pitot ignores. They are shown as warnings.
    pub unsupported: Vec<String>,
    /// The asset aliases among its tasks' outlets.
    pub aliases: Vec<DatasetName>,
    pub assets: Vec<crate::assets::AssetDescription>,
}

/// The fields of a DAG's definition that an Airflow file can set.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DagFields {
    pub description: Option<String>,
    pub doc_md: Option<String>,
    pub owner: Option<String>,
    pub tags: Vec<String>,
    pub max_active_runs: Option<u32>,
    pub max_active_tasks: Option<u32>,
    pub dagrun_timeout: Option<Duration>,
    pub params: JsonMap,
    pub param_schemas: JsonMap,
    pub names_runs_by_date: bool,
    pub starts_paused: bool,
    pub alerts: DagAlerts,
    pub rules: pitot_model::definition::RunRules,
    /// The name of a time zone.
    pub timezone: Value,
    pub catchup: bool,
    /// The JSON of an optional timetable.
    pub timetable: Value,
    pub triggered_by: Option<Condition>,
    pub rollup: Option<pitot_model::rollup::Rollup>,
    pub grouping: Grouping,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DagAlerts {
    pub on_success: Vec<Sender>,
    pub on_failure: Vec<Sender>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TaskDescription {
    /// The JSON of [`TaskFields`].
    pub task: Value,
    /// The name of the task's operator.
    pub class: String,
    /// Only a task that runs in Python keeps these.
    pub links: Vec<DagLink>,
    /// `None` means that the task is not mapped.
    pub instances: Option<InstanceCount>,
    pub runs: Runs,
}

/// How many instances a mapped task has.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InstanceCount {
    Fixed(usize),
    AtRunTime,
}

/// How a task is to be run.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Runs {
    Natively(Box<NativeFields>),
    InPython { why: String },
}

/// The fields of a task's definition that are the same whether it runs natively or in Python.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TaskFields {
    pub id: Name,
    pub group: Option<Name>,
    pub doc_md: Option<String>,
    pub owner: Option<String>,
    pub upstream: Vec<u32>,
    pub setups: Vec<u32>,
    pub trigger_rule: TriggerRule,
    pub retry: Retry,
    pub sla: Option<Duration>,
    pub depends_on_past: bool,
    pub wait_for_downstream: bool,
    pub pool: Name,
    pub pool_slots: u32,
    pub queue: Name,
    pub priority_weight: i32,
    pub weight_rule: WeightRule,
    pub max_active_per_dag: Option<u32>,
    pub max_active_per_run: Option<u32>,
    pub role: Role,
    pub mapped_group: Option<Name>,
    pub inlets: Vec<DatasetName>,
    pub outlets: Vec<Outlet>,
    pub alerts: TaskAlerts,
    pub rules: pitot_model::definition::TaskRules,
    /// The limit in Python, which has a margin. A native task has its own.
    pub execution_timeout: Option<Duration>,
    pub pod: Option<pitot_model::definition::PodSettings>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TaskAlerts {
    pub on_failure: Vec<Sender>,
    pub on_retry: Vec<Sender>,
    pub on_sla_miss: Vec<Sender>,
}

/// The fields that a native task has beside [`TaskFields`].
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NativeFields {
    /// The JSON of the task's action.
    pub action: Value,
    /// The JSON of a wait policy, or null for a task that never waits.
    pub wait_policy: Value,
    pub execution_timeout: Option<Duration>,
    pub params: JsonMap,
    /// Every template that `action` holds.
    pub templates: Vec<Template>,
    /// In Python, Airflow's task runner runs the callbacks for success and for a skip itself.
    pub on_success: Vec<Sender>,
    pub on_skip: Vec<Sender>,
}
