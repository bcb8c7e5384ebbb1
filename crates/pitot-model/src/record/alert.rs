//! Alerts, and their deliveries to destinations.

use serde::{Deserialize, Serialize};

use super::{InstanceIndex, RunKey};
use crate::definition::Sender;
use crate::time::Time;
use crate::{DagId, DatasetName, Name, RunId};

/// The occasion of an alert.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AlertKind {
    /// A run or task failed for good.
    Failure,
    /// A try failed, and another will follow.
    Retry,
    /// A run or task succeeded.
    Success,
    /// A task skipped itself.
    Skip,
    /// A run or task had not ended when its SLA passed.
    SlaMiss,
    /// A dataset went without an event for longer than its freshness.
    Late,
    /// Events waited too long for the rest of a DAG's condition, and were dropped.
    Expired,
    /// A project's new commits do not come into force.
    Deploy,
}

/// Something that people should hear of. Templates see it as `alert`, and a webhook's default body is its JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    /// What happened.
    pub kind: AlertKind,
    /// When the alert was raised.
    pub time: Time,
    /// One line, such as `Task load of sales failed`.
    pub title: String,
    /// The cause. It may hold outside text.
    pub message: String,
    /// The DAG concerned. The alert of a dataset or a project has none.
    pub dag: Option<DagId>,
    /// The run concerned, if there is one.
    pub run_id: Option<RunId>,
    /// The task concerned, if there is one.
    pub task: Option<Name>,
    /// The try of that task, counted from 1.
    #[serde(rename = "try")]
    pub try_number: Option<u32>,
    /// The dataset concerned, if there is one.
    pub dataset: Option<DatasetName>,
}

/// An alert bound for one destination. It stays in the store until it has been sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    /// What to tell.
    pub alert: Alert,
    /// Where to send it, and in what words.
    pub sender: Sender,
    /// The run whose names the sender's templates see.
    pub run: Option<RunKey>,
    /// The task instance, within `run`, whose names the sender's templates see.
    #[serde(rename = "slot")]
    pub instance_index: Option<InstanceIndex>,
    /// Set where an Airflow file's callback must know more than the alert's kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<AlertCause>,
}

/// What led to an alert, beyond its kind.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertCause {
    /// The run took longer than its `dagrun_timeout`.
    RunTimeout,
    /// A task of the run waited for one that the run does not have.
    Deadlock,
    /// The wait took longer than its `timeout`.
    WaitTimeout,
    /// The try took longer than its `execution_timeout`.
    ExecutionTimeout,
    /// The run has a deadline, at this position among its DAG's. The alert holds only if the run misses it.
    Deadline(usize),
}
