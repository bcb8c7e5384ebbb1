//! How waits and watchers explain themselves. This lives in the triggerer's memory, since a check writes nothing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Attempt;
use crate::DatasetName;
use crate::time::Time;

/// What a wait or a watcher looks for, and what it last found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckStatus {
    /// What is looked for, in words.
    pub seeks: String,
    /// What the latest check that worked saw.
    pub last_seen: Option<String>,
    /// Set if the latest check failed.
    pub error: Option<String>,
    /// When the latest check was made. It is absent before the first.
    pub checked_at: Option<Time>,
    /// `None` when changes are pushed, or a check is under way.
    pub next_check: Option<Time>,
}

/// The triggerer's account of one deferred task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitStatus {
    /// The attempt that waits.
    pub attempt: Attempt,
    /// The state of its check.
    pub check: CheckStatus,
    /// How many waits share the check, this one included.
    pub shared_by: u32,
    /// The `source` of the wait's [`WaitGroup`].
    #[serde(default)]
    pub source: String,
    /// The `place` of that group.
    #[serde(default)]
    pub place: String,
}

/// The waits on one bucket, database or server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WaitGroup {
    /// The kind of source that is checked.
    pub source: String,
    /// Empty for a source that has only one, such as the clock.
    pub place: String,
    /// How many tasks wait there.
    pub waits: u64,
    /// How many distinct things they seek.
    pub checks: u64,
    /// How many of the waits had an error at their latest check.
    pub failing: u64,
    /// One of those errors.
    pub error: Option<String>,
}

/// The state of one dataset's watcher.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WatchStatus {
    /// The dataset that gets the watcher's events.
    pub dataset: DatasetName,
    /// The kind of source that is watched.
    pub source: String,
    /// Whether the watcher works.
    pub state: WatchState,
    /// What the watcher looks for, and what it last found.
    #[serde(flatten)]
    pub check: CheckStatus,
    /// How many requests a day the watcher makes, if every round costs what its latest did.
    pub requests_per_day: u64,
}

/// Whether a watcher works.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WatchState {
    /// Its first round has not ended yet.
    Starting,
    /// Its latest round worked.
    Watching,
    /// Its latest round failed. It keeps trying.
    Broken,
}
