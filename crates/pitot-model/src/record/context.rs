//! The data that templates are rendered with, for a run and for a task instance.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Run, RunEvents, TaskInstance};
use crate::definition::{Dag, Task};
use crate::rollup::Period;
use crate::time::{Time, later};
use crate::timetable::{Semantics, Timetable};
use crate::{JsonMap, Name, Shared};

/// Outputs by task id, and XComs by `task:key`. A mapped task has the list of its instances' values.
pub type Outputs = BTreeMap<String, Shared<Value>>;

/// What a run's templates see.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunContext {
    /// The version of the DAG that the run uses.
    pub dag: Arc<Dag>,
    /// Where this process keeps the DAG folder of the run's project and commit, if it knows.
    #[serde(skip)]
    pub dag_folder: Option<Arc<Path>>,
    /// The run's record, as it was when the context was read.
    pub run: Run,
    /// The events that the run claimed, in the store's order.
    pub events: Shared<RunEvents>,
    /// Only those outputs that the templates at hand can read.
    pub outputs: Outputs,
}

impl RunContext {
    /// Returns the logical date that comes before this run's.
    pub fn previous_date(&self) -> Option<Time> {
        if let Some(planned) = &self.run.detail.planned {
            return planned.previous;
        }
        // Airflow knows a previous date only for a schedule of intervals.
        let is_trigger = self.dag.timetable.as_ref().is_some_and(|timetable| timetable.semantics == Semantics::Trigger);
        if self.dag.names_runs_by_date && self.run.kind.is_timed() && is_trigger {
            return None;
        }
        self.neighbour(Period::previous, Timetable::before, Time::checked_sub_signed)
    }

    /// Returns the logical date that comes after this run's.
    pub fn next_date(&self) -> Option<Time> {
        if let Some(planned) = &self.run.detail.planned {
            return planned.next;
        }
        self.neighbour(Period::next, Timetable::after, Time::checked_add_signed)
    }

    /// Returns the adjacent logical date: by the rollup, by the schedule, or else one data interval away. In a DAG
    /// from Airflow's files, a run that is off the schedule is its own neighbour.
    fn neighbour(
        &self,
        adjacent: fn(&Period) -> Period,
        scheduled: fn(&Timetable, Time) -> Option<Time>,
        shifted: fn(Time, TimeDelta) -> Option<Time>,
    ) -> Option<Time> {
        let Run { logical_date, interval, kind, .. } = self.run;
        if self.dag.airflow.is_some() && !kind.is_timed() {
            return Some(logical_date);
        }
        if let Some(period) = self.period() {
            return Some(adjacent(&period).logical_date());
        }
        let by_schedule = self.dag.timetable.as_ref().and_then(|timetable| scheduled(timetable, logical_date));
        by_schedule.or(shifted(logical_date, interval.end - interval.start))
    }

    /// Returns the period of the DAG's rollup from which the run has its dates, if there is one.
    fn period(&self) -> Option<Period> {
        let period = self.dag.rollup.as_ref()?.period_named(self.run.partition.as_deref()?)?;
        (period.logical_date() == self.run.logical_date).then_some(period)
    }
}

/// What one task instance's templates see.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskContext {
    /// The run's context, with the outputs that this task reads.
    pub run: Arc<RunContext>,
    /// The instance's record, as it was when the context was read.
    pub instance: TaskInstance,
    /// The item of a mapped instance.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    pub item: Option<Value>,
    /// What the instance itself has left as its output so far.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    pub output: Option<Value>,
}

/// Reads a value that is present as `Some`. By default, serde would take a null for a missing value.
fn even_if_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// All that a pod is told when it starts an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartedAttempt {
    /// The attempt that the pod's token names.
    pub attempt: super::Attempt,
    /// The id of the store that the attempt belongs to.
    pub installation: String,
    /// The task instance with its run and its DAG. Its secrets are in the clear.
    pub context: TaskContext,
    /// The settings of the DAG's project, or why the server does not have them.
    pub project: Result<ProjectInPod, String>,
}

/// What a pod must know to run the files of a project.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProjectInPod {
    /// The path of the DAG folder in the project's archive.
    pub dags: std::path::PathBuf,
    /// The project's interpreter on the server: a path, or a name on the `PATH`.
    pub python: std::path::PathBuf,
    /// The project's environment variables, as the settings spell them.
    pub env: BTreeMap<String, String>,
    /// Whether a file counts as Airflow 2's where its text does not tell.
    pub assume_airflow_2: bool,
}

impl TaskContext {
    /// Returns the definition of the instance's task.
    pub fn task(&self) -> &Task {
        &self.run.dag.tasks[self.instance.task as usize]
    }

    /// Whether the task was written in an Airflow file, and so must end as it would in Airflow.
    pub fn is_from_airflow(&self) -> bool {
        self.run.dag.airflow.is_some()
    }

    /// Returns when the task's wait began, which stays the same across restarts.
    pub fn wait_started_at(&self) -> Time {
        self.task().wait_policy.start(&self.instance).unwrap_or(self.run.run.created_at)
    }

    /// Returns when the task's wait times out.
    pub fn deadline(&self) -> Time {
        later(self.wait_started_at(), self.task().wait_policy.timeout)
    }

    /// `load`, or `load[3]` for a mapped instance.
    pub fn label(&self) -> Name {
        task_label(&self.task().id, self.instance.map_index)
    }
}

/// How people name a task instance: `load`, or `load[3]` for a mapped one.
pub fn task_label(id: &Name, map_index: Option<u32>) -> Name {
    map_index.map_or_else(|| id.clone(), |index| format!("{id}[{index}]").into())
}

/// A variable or connection may exist, and cannot be read. The text says why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnreadableSecret(pub String);

impl From<UnreadableSecret> for String {
    fn from(error: UnreadableSecret) -> Self {
        error.to_string()
    }
}

/// Where templates find variables and connections.
pub trait Lookup: Send + Sync {
    /// Returns `None` if there is no such variable. An error means that it exists and cannot be read, and no default
    /// may stand in for it then.
    fn variable(&self, key: &str) -> Option<Result<String, UnreadableSecret>>;

    /// Airflow's fields: `conn_id`, `conn_type`, `host`, `port`, `login`, `password`, `schema`, `extra_dejson` and
    /// `uri`. `None` and an error mean what they mean for a variable.
    fn connection(&self, id: &str) -> Option<Result<JsonMap, UnreadableSecret>>;
}
