//! What watchers learn and remember.

use serde::{Deserialize, Serialize};

use super::NewEvent;
use crate::DatasetName;

/// An object that a bucket notification says was written. It only prompts a check.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ObjectNotification {
    pub bucket: String,
    pub key: String,
}

/// A watcher's new events, and the changes to its memory that are committed with them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WatchUpdate {
    pub dataset: DatasetName,
    pub events: Vec<NewEvent>,
    /// Keys and what to remember of each.
    pub remember: Vec<(String, String)>,
    pub forget: Vec<String>,
    /// What was seen and could not become an event.
    pub rejected: Vec<super::DeadLetter>,
}
