//! What the scheduler and the workers say to each other.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::record::{Attempt, Outcome};
use crate::time::Time;
use crate::{Name, WorkerId};

/// A task for any worker that serves `queue`. The worker reads the rest from the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub attempt: Attempt,
    pub queue: Name,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kill {
    pub attempt: Attempt,
    pub worker: WorkerId,
}

/// Word from a worker or the triggerer. Any report may come late, or twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Started {
        attempt: Attempt,
        worker: WorkerId,
    },
    /// `worker` is `None` from the triggerer.
    Finished {
        attempt: Attempt,
        worker: Option<WorkerId>,
        outcome: Outcome,
    },
    Heartbeat(Heartbeat),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// See [`worker_id`].
    pub worker: WorkerId,
    /// Zero while it drains.
    pub slots: u32,
    pub queues: Vec<Name>,
    pub running: Vec<Attempt>,
    /// How long its silence may last.
    pub lease: Duration,
}

/// Names one life of a worker. Only one process at a time runs as `node`, so a later life proves the earlier ones over.
pub fn worker_id(node: &str, booted: Time) -> WorkerId {
    format!("{node}/{:016x}", booted.timestamp_micros()).into()
}
