use serde::{Deserialize, Serialize};

use super::{InstanceIndex, RunKey};
use crate::definition::Sender;
use crate::time::Time;
use crate::{DagId, DatasetName, Name, RunId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AlertKind {
    Failure,
    Retry,
    Success,
    Skip,
    SlaMiss,
    /// A dataset went without an event for longer than its freshness.
    Late,
    /// Events stayed unjoined for too long, and were dropped.
    Expired,
}

/// Something that people should hear of. Templates see it as `alert`, and a webhook's default body is its JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alert {
    pub kind: AlertKind,
    pub time: Time,
    /// One line, such as `Task load of sales failed`.
    pub title: String,
    /// The cause. It may hold outside text.
    pub message: String,
    pub dag: Option<DagId>,
    pub run_id: Option<RunId>,
    pub task: Option<Name>,
    #[serde(rename = "try")]
    pub try_number: Option<u32>,
    pub dataset: Option<DatasetName>,
}

/// An alert bound for one destination. It stays in the store until it has been sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub alert: Alert,
    pub sender: Sender,
    /// The run and task instance whose names the sender's templates see.
    pub run: Option<RunKey>,
    #[serde(rename = "slot")]
    pub instance_index: Option<InstanceIndex>,
}
