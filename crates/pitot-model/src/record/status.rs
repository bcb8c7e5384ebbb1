//! How waits and watchers explain themselves. This lives in the triggerer's memory, since a check writes nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Attempt;
use crate::DatasetName;
use crate::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckStatus {
    pub seeks: String,
    /// What the latest check that worked saw.
    pub last_seen: Option<String>,
    /// Set if the latest check failed.
    pub error: Option<String>,
    pub checked_at: Option<Time>,
    /// `None` when changes are pushed, or a check is under way.
    pub next_check: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitStatus {
    pub attempt: Attempt,
    pub check: CheckStatus,
    /// How many waits share the check, this one included.
    pub shared_by: u32,
}

/// The waits on one bucket, database or server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WaitGroup {
    pub source: String,
    /// Empty for a source that has only one, such as the clock.
    pub place: String,
    pub waits: u64,
    /// How many distinct things they seek.
    pub checks: u64,
    /// How many of the waits had an error at their latest check.
    pub failing: u64,
    /// One of those errors.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WatchStatus {
    pub dataset: DatasetName,
    pub source: String,
    pub state: WatchState,
    #[serde(flatten)]
    pub check: CheckStatus,
    /// At the cost of its latest round.
    pub requests_per_day: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WatchState {
    Starting,
    Watching,
    /// Its latest round failed. It keeps trying.
    Broken,
}
