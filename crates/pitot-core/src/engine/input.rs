use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Answer;
use crate::Name;
use crate::definition::{Dag, Dataset};
use crate::record::{Attempt, Event, Outcome};
use crate::time::Time;

#[derive(Clone, Debug)]
pub enum Input {
    Definitions(Definitions),
    /// The next event in the store's order.
    Event(Event),
    Report(Report),
    Answer(Answer),
    /// The silence of this node's worker, or with `None` of any worker, is no sign of its death.
    Excuse {
        node: Option<String>,
    },
    /// Fires the timers that are due by `through`. While stored events are unread, that must be no later than the
    /// last one read, so that a timer never overtakes an event that came before it.
    Tick {
        through: Time,
    },
}

/// All that the DAG folder defines at one moment.
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    pub dags: Vec<DefinedDag>,
    /// Each with its file.
    pub datasets: Vec<(Name, Arc<Dataset>)>,
    /// What these files defined before stays in force.
    pub broken_files: HashSet<Name>,
}

#[derive(Clone, Debug)]
pub struct DefinedDag {
    pub file: Name,
    pub version: Name,
    pub dag: Arc<Dag>,
}

/// Word from a worker or the triggerer. Any report may come late, or twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Report {
    Started {
        attempt: Attempt,
        worker: Name,
    },
    /// `worker` is `None` from the triggerer.
    Finished {
        attempt: Attempt,
        worker: Option<Name>,
        outcome: Outcome,
    },
    Heartbeat(Heartbeat),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// See [`worker_id`].
    pub worker: Name,
    /// Zero while it drains.
    pub slots: u32,
    pub queues: Vec<Name>,
    pub running: Vec<Attempt>,
    /// How long its silence may last.
    pub lease: Duration,
}

/// Names one life of a worker. Only one process at a time runs as `node`, so a later life proves the earlier ones over.
pub fn worker_id(node: &str, booted: Time) -> Name {
    format!("{node}/{:016x}", booted.timestamp_micros()).into()
}
