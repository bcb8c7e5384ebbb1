//! What watchers learn and remember.

use serde::{Deserialize, Serialize};

use super::NewEvent;
use crate::{DatasetName, ObjectStore};

/// An object that a bucket notification says was written. It only prompts a check.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ObjectNotification {
    /// The store that has the bucket. The notices of earlier releases lack it, and are about S3.
    #[serde(default)]
    pub store: ObjectStore,
    /// The bucket's name, without a scheme.
    pub bucket: String,
    /// The object's key within the bucket.
    pub key: String,
}

/// A watcher's new events, and the changes to its memory that are committed with them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WatchUpdate {
    /// The dataset whose watcher reports.
    pub dataset: DatasetName,
    /// The events for what is new in the source.
    pub events: Vec<NewEvent>,
    /// Keys and what to remember of each.
    pub remember: Vec<(String, String)>,
    /// The keys to remove from the watcher's memory.
    pub forget: Vec<String>,
    /// What was seen and could not become an event.
    pub rejected: Vec<super::DeadLetter>,
}
