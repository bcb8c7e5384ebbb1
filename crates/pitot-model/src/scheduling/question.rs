//! What the engine asks of history, which it does not hold.

use std::collections::HashMap;

use chrono::TimeDelta;

use crate::definition::{Dag, Requirement, RequirementMatch};
use crate::record::{EventSeq, Run, RunKey, TaskState};
use crate::time::{Time, earlier, show};
use crate::timetable::Tick;
use crate::{DagId, DatasetName, Name, RunId, partition};

/// A read of history that the engine needs. The store responds with the [`Answer`] of the same name.
#[derive(Clone, Debug)]
pub enum Question {
    /// Is there an event that meets `need`?
    HasEvent {
        /// The run that waits.
        run: RunKey,
        /// The event that it waits for.
        need: Need,
    },
    /// Does `dag` have a scheduled or backfill run for this tick?
    HasRun {
        /// The DAG whose schedule is due.
        dag: DagId,
        /// The scheduled time.
        tick: Tick,
        /// The id that a new run would get. Any run with this id counts too.
        run_id: RunId,
    },
    /// Which run of `dag` comes just before `run`, by logical date and then by key?
    PreviousRun {
        /// The run that depends on the past.
        run: RunKey,
        /// That run's DAG.
        dag: DagId,
        /// That run's logical date.
        logical_date: Time,
        /// Whether manual runs are passed over.
        skip_manual: bool,
    },
    /// Does `dag` have at least `count` runs, of which the `count` latest by logical date have all failed?
    LatestRunsFailed {
        /// The DAG that pauses itself after failures.
        dag: DagId,
        /// How many failures in a row that takes.
        count: u32,
    },
    /// Does `dag` still have a run with a key up to `through`?
    HasRunsThrough {
        /// The DAG that is being deleted.
        dag: DagId,
        /// The last run that is deleted with it.
        through: RunKey,
    },
}

/// The response to a [`Question`]. It repeats what the engine needs to match the two.
#[derive(Clone, Debug)]
pub enum Answer {
    /// Answers [`Question::HasEvent`].
    HasEvent {
        /// The run that waits.
        run: RunKey,
        /// The event that it waits for.
        need: Need,
        /// The newest event that meets the need.
        found: Option<EventSeq>,
    },
    /// Answers [`Question::HasRun`].
    HasRun {
        /// The DAG whose schedule is due.
        dag: DagId,
        /// The scheduled time.
        tick: Tick,
        /// The id that a new run would get.
        run_id: RunId,
        /// Whether such a run exists.
        found: bool,
    },
    /// Answers [`Question::PreviousRun`].
    PreviousRun {
        /// The run that depends on the past.
        run: RunKey,
        /// It is `None` if no run comes before.
        previous: Option<PreviousRun>,
    },
    /// Answers [`Question::LatestRunsFailed`].
    LatestRunsFailed {
        /// The DAG that pauses itself after failures.
        dag: DagId,
        /// Whether those runs have all failed.
        all_failed: bool,
    },
    /// Answers [`Question::HasRunsThrough`].
    HasRunsThrough {
        /// The DAG that is being deleted.
        dag: DagId,
        /// Whether it has such a run.
        found: bool,
    },
}

/// An event that something waits for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Need {
    /// The dataset that the event must belong to.
    pub dataset: DatasetName,
    /// Canonical partitions, any of which will do. Empty when the partition does not matter.
    pub partitions: Vec<String>,
    /// Events stored earlier do not count.
    pub since: Option<Time>,
}

/// What `depends_on_past` needs to know of the preceding run.
#[derive(Clone, Debug)]
pub struct PreviousRun {
    /// The preceding run's key.
    pub key: RunKey,
    /// Its id, for explaining a wait.
    pub run_id: RunId,
    /// The id of its backfill, if it belongs to one.
    pub backfill: Option<u64>,
    /// The states of its tasks by id, without the single instances of mapped tasks.
    pub tasks: HashMap<Name, TaskState>,
}

impl Need {
    /// Works out which event a requirement asks for in one run.
    pub fn of_requirement(requirement: &Requirement, run: &Run, dag: &Dag) -> Self {
        let (partitions, since) = match requirement.matching {
            RequirementMatch::Partition => {
                let mut covering = partition::covering(run.partition.as_deref(), run.logical_date);
                // A run that spans a day is not served by the day's first hour.
                if run.partition.is_none() && run.interval.end - run.interval.start > TimeDelta::hours(22) {
                    covering.remove(0);
                }
                (covering, None)
            }
            RequirementMatch::Latest { max_age } => (Vec::new(), max_age.map(|age| earlier(run.created_at, age))),
            RequirementMatch::New => {
                let due = run.interval.end.min(run.created_at);
                (Vec::new(), dag.timetable.as_ref().and_then(|timetable| timetable.before(due)))
            }
        };
        Self { dataset: requirement.dataset.clone(), partitions, since }
    }

    /// Whether an event with these properties meets the need. `partition` must be in its canonical form.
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
