//! What is stored about the link to a running Airflow.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::EventSeq;
use crate::RunId;
use crate::time::Time;

/// The source of every event that was copied from the linked Airflow.
pub const AIRFLOW_SOURCE: &str = "pitot:airflow";

/// Where a DAG runs that both Pitot and the linked Airflow know.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Home {
    /// Airflow runs the DAG. Pitot keeps copies of its runs.
    Airflow,
    /// Airflow finishes its running runs, and Pitot then takes over.
    Adopting,
    /// Pitot runs the DAG. Airflow keeps copies of its runs.
    Pitot,
    /// Pitot finishes its running runs, and Airflow then takes over.
    Releasing,
}

impl Home {
    /// Whether it is Airflow that executes the DAG's tasks.
    pub fn is_airflow(self) -> bool {
        matches!(self, Self::Airflow | Self::Adopting)
    }
}

/// The state of a DAG that the linked Airflow has too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkRecord {
    /// Where the DAG runs.
    pub home: Home,
    /// When the DAG was linked, or last began to leave Airflow. From then on, Airflow may have dropped its events.
    pub since: Time,
    /// Whether the DAG was paused in Airflow at the last look.
    pub is_paused_there: bool,
    /// Whether the recent runs of each side have been copied to the other.
    pub has_history: bool,
    /// The runs that were deleted here, and whose copies in Airflow are still to be deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deleted_runs: Vec<RunId>,
}

/// How far the copying between Pitot and the linked Airflow has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LinkProgress {
    /// Airflow's changes from this time on, by its clock, are still to be read. It is `None` before the first look.
    pub read_since: Option<Time>,
    /// The last event that Airflow has been given.
    pub sent_event: EventSeq,
    /// The last entry of the feed whose run Airflow has been given.
    pub sent_feed: u64,
    /// Why the latest pass has failed.
    pub trouble: Option<String>,
}
