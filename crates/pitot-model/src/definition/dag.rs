use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use chrono_tz::Tz;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{Alerts, Condition, Task};
use crate::time::{Interval, Time};
use crate::timetable::Timetable;
use crate::{DagId, DatasetName, JsonMap, Name};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dag {
    pub id: DagId,
    /// The absolute path of the defining file's folder.
    pub folder: PathBuf,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub tags: Vec<String>,
    pub triggered_by: Option<Condition>,
    pub requires: Vec<Requirement>,
    pub grouping: Grouping,
    pub while_paused: WhilePaused,
    /// How long an event may stay unjoined.
    pub expire_after: Duration,
    pub timetable: Option<Timetable>,
    pub timezone: Tz,
    pub catchup: bool,
    /// `None` is unlimited.
    pub max_active_runs: Option<u32>,
    /// Queued and running tasks in one run. `None` is unlimited.
    pub max_active_tasks: Option<u32>,
    pub dagrun_timeout: Option<Duration>,
    /// How long after it is due a whole run may take.
    pub sla: Option<Duration>,
    pub params: JsonMap,
    /// The JSON Schemas of those params that have one.
    #[serde(skip_serializing_if = "JsonMap::is_empty")]
    pub param_schemas: JsonMap,
    /// As in Airflow 2, a scheduled run's id holds its logical date, and not the time when it is due.
    pub names_runs_by_date: bool,
    /// Sent when a run ends or is late, or an input expires. `on_retry` is unused.
    pub alerts: Alerts,
    /// Whether it is paused when it is first seen.
    pub starts_paused: bool,
    pub airflow: Option<super::AirflowFile>,
    /// Every task comes after its upstream tasks.
    pub tasks: Vec<Task>,
}

impl Default for Dag {
    fn default() -> Self {
        Self {
            id: "".into(),
            folder: PathBuf::new(),
            description: None,
            owner: None,
            tags: Vec::new(),
            triggered_by: None,
            requires: Vec::new(),
            grouping: Grouping::Each,
            while_paused: WhilePaused::Keep,
            expire_after: Duration::from_secs(30 * 86_400),
            timetable: None,
            timezone: Tz::UTC,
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
            tasks: Vec::new(),
        }
    }
}

impl Dag {
    /// Names this definition by its content.
    pub fn version(&self) -> Name {
        crate::digest([serde_json::to_string(self).unwrap_or_default().as_str()]).into()
    }

    /// The data interval of a run that is started by hand for `date`.
    pub fn interval_of(&self, date: Time) -> Interval {
        match &self.timetable {
            None => Interval::at(date),
            Some(timetable) if self.airflow.is_some() => timetable.completed_by(date),
            Some(timetable) => timetable.infer(date),
        }
    }

    /// The datasets of `triggered_by`.
    pub fn inputs(&self) -> BTreeSet<DatasetName> {
        self.triggered_by.as_ref().map(Condition::datasets).unwrap_or_default()
    }

    /// The dataset of each outlet, in the order of the tasks. One may come more than once.
    pub fn outlet_datasets(&self) -> impl Iterator<Item = &DatasetName> {
        self.tasks.iter().flat_map(|task| &task.outlets).map(|outlet| &outlet.dataset)
    }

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
    pub dataset: DatasetName,
    pub matching: RequirementMatch,
    pub cutoff: Option<Cutoff>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequirementMatch {
    /// An event for the run's partition or, where that is an hour, for its day.
    Partition,
    /// Any event, stored no longer than `max_age` before the run was made.
    Latest { max_age: Option<Duration> },
    /// An event stored since the DAG's previous scheduled time.
    New,
}

/// When to stop waiting for a requirement, counted from the making of the run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cutoff {
    pub after: Duration,
    pub then: AtCutoff,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AtCutoff {
    #[default]
    Fail,
    /// Start without the data.
    Run,
    /// End the run as a success with every task skipped.
    Skip,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    Each,
    /// Join a run of the same partition that is still queued.
    Coalesce,
    /// The same, but blind to partitions and to the dates of producers, and with the condition asked of no later event.
    LikeAirflow,
    /// Gather events of one partition for `window` from the first, or until there are `max`.
    Window {
        window: Duration,
        max: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WhilePaused {
    Keep,
    /// Keep the newest event of each dataset and partition.
    Latest,
    Drop,
}
