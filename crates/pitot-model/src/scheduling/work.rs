//! What the scheduler and the workers say to each other.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::record::{Attempt, Outcome};
use crate::time::Time;
use crate::{Name, WorkerId};

/// A task for any worker that serves `queue`. The worker reads the rest from the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    /// The attempt that the worker is to make.
    pub attempt: Attempt,
    /// The task's queue.
    pub queue: Name,
}

/// Tells a worker to stop a task's process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kill {
    /// The attempt to stop.
    pub attempt: Attempt,
    /// The worker that runs it.
    pub worker: WorkerId,
}

/// A message to the scheduler from a worker or the triggerer. Any report may come late, or twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    /// A worker has taken an assignment.
    Started {
        /// The attempt that it was assigned.
        attempt: Attempt,
        /// The worker that took it.
        worker: WorkerId,
    },
    /// An attempt has ended.
    Finished {
        /// The attempt that ended.
        attempt: Attempt,
        /// The worker that ran it, or `None` for the triggerer.
        worker: Option<WorkerId>,
        /// How it ended.
        outcome: Outcome,
    },
    /// A worker is alive.
    Heartbeat(Heartbeat),
}

/// The report that a worker sends at regular times to renew its lease.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// See [`worker_id`].
    pub worker: WorkerId,
    /// How many tasks the worker can run at once. It is zero while the worker drains.
    pub slots: u32,
    /// The queues that the worker serves.
    pub queues: Vec<Name>,
    /// The attempts that the worker holds now.
    pub running: Vec<Attempt>,
    /// How long the worker counts as alive without another heartbeat.
    pub lease: Duration,
}

/// Names one incarnation of a worker. Only one Pitot at a time runs as `node`, so a later incarnation proves that the
/// earlier ones have ended.
pub fn worker_id(node: &str, booted: Time) -> WorkerId {
    format!("{node}/{:016x}", booted.timestamp_micros()).into()
}

/// Names the worker that a restart in place starts. `first` is the worker that the node began with, and `generation`
/// grows with each restart. The earlier generations may still be finishing their attempts.
pub fn successor_id(first: &str, generation: u32) -> WorkerId {
    format!("{first}+{generation:08x}").into()
}

/// Returns the id of the worker that `worker` descends from through restarts in place, which may be its own.
pub fn first_generation(worker: &str) -> &str {
    worker.rsplit_once('+').map_or(worker, |(first, _)| first)
}

const EXECUTOR_SUFFIX: &str = "-pods/kubernetes";

/// Names a Kubernetes executor. The id is the same at every start, because the executor's pods outlive its process.
pub fn executor_id(name: &str) -> WorkerId {
    format!("{name}{EXECUTOR_SUFFIX}").into()
}

/// Whether [`executor_id`] made this id.
pub fn is_executor(worker: &str) -> bool {
    worker.ends_with(EXECUTOR_SUFFIX)
}
