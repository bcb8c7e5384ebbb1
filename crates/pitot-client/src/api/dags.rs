//! DAGs and their tasks.

use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, JsonMap, Name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::RunBrief;

/// A DAG as listings show it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dag {
    /// Its id.
    pub dag: DagId,
    /// The project that defines it.
    pub project: Name,
    /// Whether its file has yet to be read since the scheduler started. Its stored definition is in force meanwhile.
    pub loading: bool,
    /// The file that defines it, relative to the project's DAG folder.
    pub file: Name,
    /// Identifies its current definition, and changes with it.
    pub version: Name,
    /// Its author's text.
    pub description: Option<String>,
    /// Who answers for it, as its file says.
    pub owner: Option<String>,
    /// The labels that its file gives it.
    pub tags: Vec<String>,
    /// While it is paused, it starts no runs or tasks.
    pub paused: bool,
    /// Set while no file defines it.
    pub missing_since: Option<Time>,
    /// Where it runs, if a linked Airflow has it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub home: Option<pitot_model::record::Home>,
    /// Its schedule as text, such as a cron expression. Null if it has none.
    pub schedule: Option<String>,
    /// When its schedule makes the next run. Null if there is none, or the DAG is paused or missing.
    pub next_run_at: Option<Time>,
    /// The condition on datasets that starts a run, such as `a & b`.
    pub triggered_by: Option<String>,
    /// Newest first; as many as the request asked for.
    pub latest_runs: Vec<RunBrief>,
}

/// A DAG with its settings and tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DagDetail {
    /// What listings show of it.
    #[serde(flatten)]
    pub dag: Dag,
    /// Its documentation, in Markdown.
    pub doc_md: Option<String>,
    /// The IANA time zone in which its schedule is read.
    pub timezone: String,
    /// Its params with their default values.
    pub params: JsonMap,
    /// The JSON Schema of each param that has one.
    pub param_schemas: JsonMap,
    /// How many of its runs may be running at once. Null is unlimited.
    pub max_active_runs: Option<u32>,
    /// The datasets of `triggered_by`.
    pub inputs: Vec<DatasetName>,
    /// `day`, `week` or `month`, if a run needs that much of each input. Null if it has no `rollup`.
    pub rollup: Option<String>,
    /// The datasets that a run needs, but that start none.
    pub requires: Vec<DatasetName>,
    /// The next runs of its schedule, up to five.
    pub next_runs: Vec<NextRun>,
    /// Its tasks, in an order that they can run in.
    pub tasks: Vec<TaskOutline>,
}

/// A run that a schedule is going to make.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NextRun {
    /// When it is due.
    pub run_after: Time,
    /// The date that it is for.
    pub logical_date: Time,
}

/// A task as its DAG defines it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskOutline {
    /// Its id.
    pub task: Name,
    /// What it does, such as `bash` or `wait_s3`.
    pub kind: String,
    /// Its author's text.
    pub description: Option<String>,
    /// Its documentation, in Markdown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doc_md: Option<String>,
    /// The full id of the innermost group.
    pub group: Option<Name>,
    /// Which states of its upstream tasks let it run, such as `all_success`.
    pub trigger_rule: String,
    /// Whether it expands to an instance for each item of a list.
    pub mapped: bool,
    /// The tasks directly upstream of it.
    pub after: Vec<Name>,
    /// The datasets for which it emits an event when it succeeds.
    pub outlets: Vec<DatasetName>,
}

/// The `doc_md` of a DAG or a task, ready to be put into a web page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Doc {
    /// HTML that the author wrote is text in this. It has no images, and its links lead only to web pages.
    pub html: String,
}

/// How long a task has taken in its DAG's latest runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskDurations {
    /// The median of the successful tries in `items`. Null if there is none.
    pub usual_seconds: Option<f64>,
    /// The latest try in each run in which that has ended, newest run first.
    pub items: Vec<TaskDuration>,
}

/// How long a task's latest try in one run took. A mapped task lasts until its last instance has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskDuration {
    /// The run.
    pub run_id: pitot_model::RunId,
    /// The date that the run is for.
    pub logical_date: Time,
    /// How the try ended.
    pub state: pitot_model::record::TaskState,
    /// The time from the try's start to its end.
    pub seconds: f64,
    /// Set if the try took far more or far less time than is usual.
    pub unusual: Option<Unusual>,
}

/// How a duration stands out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unusual {
    /// It is at least twice the usual one.
    Slow,
    /// It is at most half the usual one, and the try has succeeded.
    Fast,
}

/// The file that defines a DAG.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DagSource {
    /// Its path, relative to the DAG folder.
    pub file: Name,
    /// Its content, with secrets masked.
    pub text: String,
}
