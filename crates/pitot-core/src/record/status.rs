//! How waits and watchers explain themselves. This lives in the triggerer's memory, since a check writes nothing.

use serde::{Deserialize, Serialize};

use super::Attempt;
use crate::Name;
use crate::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WatchStatus {
    pub dataset: Name,
    pub source: String,
    pub state: WatchState,
    #[serde(flatten)]
    pub check: CheckStatus,
    /// At the cost of its latest round.
    pub requests_per_day: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WatchState {
    Starting,
    Watching,
    /// Its latest round failed. It keeps trying.
    Broken,
}
