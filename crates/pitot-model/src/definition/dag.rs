//! A DAG's definition, with the settings that decide when its runs start.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{Alerts, Condition, Task};
use crate::rollup::Rollup;
use crate::time::{Interval, Time, Zone};
use crate::timetable::{PythonSchedule, Schedule, Timetable};
use crate::{DagId, DatasetName, JsonMap, Name};

/// One version of a DAG. The version is a digest of its JSON, so the names and order of the fields are fixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dag {
    /// Unique among all DAGs.
    pub id: DagId,
    /// The project that defines the DAG.
    #[serde(skip_serializing_if = "super::is_default_project")]
    pub project: Name,
    /// The defining file's folder, relative to the project's DAG folder.
    pub folder: PathBuf,
    /// Free text for people to read.
    pub description: Option<String>,
    /// Longer documentation, in Markdown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doc_md: Option<String>,
    /// Who is responsible for the DAG. It grants no rights.
    pub owner: Option<String>,
    /// Labels by which people find the DAG.
    pub tags: Vec<String>,
    /// The events that start a run. With `None`, no event does.
    pub triggered_by: Option<Condition>,
    /// Set if a run needs a whole day, week or month of each dataset of `triggered_by`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollup: Option<Rollup>,
    /// The data that a run waits for before it starts.
    pub requires: Vec<Requirement>,
    /// How many events go into one run.
    pub grouping: Grouping,
    /// What happens to events that arrive while the DAG is paused.
    pub while_paused: WhilePaused,
    /// How long an event may wait for the rest of `triggered_by` before it is dropped.
    pub expire_after: Duration,
    /// When scheduled runs are due. It is `None` for a DAG without a schedule.
    pub timetable: Option<Timetable>,
    /// The zone in which the DAG's dates and times of day are read.
    pub timezone: Zone,
    /// Whether every missed scheduled time gets a run, and not only the latest.
    pub catchup: bool,
    /// How many runs may be running at once. `None` is unlimited.
    pub max_active_runs: Option<u32>,
    /// How many tasks of one run may be queued or running at once. `None` is unlimited.
    pub max_active_tasks: Option<u32>,
    /// How long a run may be running before it is failed.
    pub dagrun_timeout: Option<Duration>,
    /// How long after it is due a whole run may take.
    pub sla: Option<Duration>,
    /// The default parameters, which a run's `conf` overrides.
    pub params: JsonMap,
    /// The JSON Schemas of those params that have one.
    #[serde(skip_serializing_if = "JsonMap::is_empty")]
    pub param_schemas: JsonMap,
    /// As in Airflow 2, a scheduled run's id holds its logical date, and not the time when it is due.
    pub names_runs_by_date: bool,
    /// Sent when a run ends or is late, or an input expires. `on_retry` is unused.
    pub alerts: Alerts,
    /// Whether the DAG is paused when Pitot first sees it.
    pub starts_paused: bool,
    /// The Python file that defines the DAG. It is `None` for a DAG from YAML.
    pub airflow: Option<super::AirflowFile>,
    /// Only an Airflow file sets these.
    #[serde(skip_serializing_if = "super::RunRules::is_default")]
    pub rules: super::RunRules,
    /// Every task comes after its upstream tasks.
    pub tasks: Vec<Task>,
}

impl Default for Dag {
    fn default() -> Self {
        Self {
            id: "".into(),
            project: super::default_project(),
            folder: PathBuf::new(),
            description: None,
            doc_md: None,
            owner: None,
            tags: Vec::new(),
            triggered_by: None,
            rollup: None,
            requires: Vec::new(),
            grouping: Grouping::Each,
            while_paused: WhilePaused::Keep,
            expire_after: Duration::from_secs(30 * 86_400),
            timetable: None,
            timezone: Zone::UTC,
            catchup: false,
            max_active_runs: Some(1),
            max_active_tasks: Some(16),
            dagrun_timeout: None,
            sla: None,
            params: JsonMap::new(),
            alerts: Alerts::default(),
            starts_paused: false,
            airflow: None,
            param_schemas: JsonMap::new(),
            names_runs_by_date: false,
            rules: super::RunRules::default(),
            tasks: Vec::new(),
        }
    }
}

impl Dag {
    /// Returns the digest that names this version of the definition.
    pub fn version(&self) -> Name {
        crate::digest([serde_json::to_string(self).unwrap_or_default().as_str()]).into()
    }

    /// Returns the absolute path of the defining file's folder, given that of the project's DAG folder.
    pub fn folder_in(&self, dag_folder: &Path) -> PathBuf {
        dag_folder.components().chain(self.folder.components()).collect()
    }

    /// The data interval of a run that is started by hand for `date`.
    pub fn interval_of(&self, date: Time) -> Interval {
        match &self.timetable {
            None => Interval::at(date),
            Some(timetable) if self.airflow.is_some() => timetable.completed_by(date),
            Some(timetable) => timetable.infer(date),
        }
    }

    /// Returns the timetable in Python that names the DAG's scheduled runs, if it has one.
    pub fn python_schedule(&self) -> Option<&PythonSchedule> {
        self.timetable.as_ref()?.python()
    }

    /// Whether only the DAG's timetable in Python can tell a manual run's interval and id.
    pub fn asks_python_for_manual_runs(&self) -> bool {
        self.python_schedule().is_some_and(|python| python.like.is_none())
    }

    /// Whether the logical dates of the DAG's scheduled runs can be worked out without asking Python.
    pub fn has_predictable_dates(&self) -> bool {
        self.python_schedule().is_none_or(|python| match python.like {
            Some(Schedule::Cron(_)) => true,
            // Without catchup, Airflow counts a fixed interval from whenever it first ran the DAG.
            Some(Schedule::Every(_)) => self.catchup,
            Some(Schedule::Once | Schedule::Python(_)) | None => false,
        })
    }

    /// The datasets of `triggered_by`.
    pub fn inputs(&self) -> BTreeSet<DatasetName> {
        self.triggered_by.as_ref().map(Condition::datasets).unwrap_or_default()
    }

    /// The dataset of each outlet, in the order of the tasks. One may come more than once.
    pub fn outlet_datasets(&self) -> impl Iterator<Item = &DatasetName> {
        self.tasks.iter().flat_map(|task| &task.outlets).map(|outlet| &outlet.dataset)
    }

    /// Returns the position in `tasks` of the task with this id.
    pub fn task_index(&self, id: &str) -> Option<u32> {
        self.tasks.iter().position(|task| &*task.id == id).map(|index| index as u32)
    }

    /// The tasks that `name` stands for: the one with that id, else the members of that group.
    pub fn tasks_named(&self, name: &str) -> Vec<u32> {
        match self.task_index(name) {
            Some(index) => vec![index],
            None => {
                (0..self.tasks.len() as u32).filter(|&index| self.tasks[index as usize].is_in_group(name)).collect()
            }
        }
    }
}

/// Data that must exist before a run starts, and that the run does not use up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requirement {
    /// The dataset that must have an event.
    pub dataset: DatasetName,
    /// Which of the dataset's events count.
    pub matching: RequirementMatch,
    /// With `None`, the run waits without a limit.
    pub cutoff: Option<Cutoff>,
}

/// Which events meet a requirement.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequirementMatch {
    /// An event for the run's partition or, where that is an hour, for its day.
    Partition,
    /// Any event that is recent enough.
    Latest {
        /// How long before the run was created the event may have been stored. `None` is unlimited.
        max_age: Option<Duration>,
    },
    /// An event stored since the DAG's previous scheduled time.
    New,
}

/// When to stop waiting for a requirement.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cutoff {
    /// How long to wait, counted from the creation of the run.
    pub after: Duration,
    /// What happens to the run when that time is up.
    pub then: AtCutoff,
}

/// What happens to a run whose requirement is still unmet at the cutoff.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AtCutoff {
    /// End the run as a failure.
    #[default]
    Fail,
    /// Start without the data.
    Run,
    /// End the run as a success with every task skipped.
    Skip,
}

/// How a DAG's events are divided among its runs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    /// Create a run each time the condition is met.
    Each,
    /// Join a run of the same partition that is still queued.
    Coalesce,
    /// Like `Coalesce`, but partitions and the producers' dates are ignored, and a later event joins the queued run
    /// without meeting the condition again.
    LikeAirflow,
    /// Gather events of one partition for `window` from the first, or until there are `max`.
    Window {
        /// How long a run gathers events, counted from its first.
        window: Duration,
        /// The number of events at which the run stops gathering early.
        max: u32,
    },
}

/// What happens to the events that arrive for a paused DAG.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WhilePaused {
    /// Keep them all until the DAG is unpaused.
    Keep,
    /// Keep the newest event of each dataset and partition.
    Latest,
    /// Drop them, and record the reason.
    Drop,
}
