//! What the engine asks of history, which it does not hold.

use std::collections::HashMap;

use crate::record::{EventSeq, RunKey, TaskState};
use crate::time::{Time, show};
use crate::timetable::Tick;
use crate::{DagId, DatasetName, Name, RunId};

#[derive(Clone, Debug)]
pub enum Question {
    /// Is there an event that meets `need`?
    HasEvent { run: RunKey, need: Need },
    /// Does `dag` have a scheduled or backfill run for this tick?
    HasRun { dag: DagId, tick: Tick, run_id: RunId },
    /// Which run of `dag` comes just before `run`, by logical date and then by key?
    PreviousRun { run: RunKey, dag: DagId, logical_date: Time, skip_manual: bool },
}

#[derive(Clone, Debug)]
pub enum Answer {
    HasEvent { run: RunKey, need: Need, found: Option<EventSeq> },
    HasRun { dag: DagId, tick: Tick, run_id: RunId, found: bool },
    PreviousRun { run: RunKey, previous: Option<PreviousRun> },
}

/// An event that something waits for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Need {
    pub dataset: DatasetName,
    /// Canonical partitions, any of which will do. Empty when the partition does not matter.
    pub partitions: Vec<String>,
    /// Events stored earlier do not count.
    pub since: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct PreviousRun {
    pub key: RunKey,
    pub run_id: RunId,
    pub backfill: Option<u64>,
    pub tasks: HashMap<Name, TaskState>,
}

impl Need {
    /// `partition` is the event's canonical one.
    pub fn is_met_by(&self, dataset: &str, partition: Option<&String>, stored_at: Time) -> bool {
        *self.dataset == *dataset
            && (self.partitions.is_empty() || partition.is_some_and(|name| self.partitions.contains(name)))
            && self.since.is_none_or(|since| since <= stored_at)
    }
}

impl std::fmt::Display for Need {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "an event of {}", self.dataset)?;
        if !self.partitions.is_empty() {
            write!(out, " for partition {}", self.partitions.join(" or "))?;
        }
        self.since.map_or(Ok(()), |since| write!(out, " since {}", show(since)))
    }
}
