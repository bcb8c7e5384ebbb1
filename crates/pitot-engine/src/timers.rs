//! The times at which the engine must act without any other input.

use std::collections::{BTreeMap, BTreeSet};

use pitot_model::record::{InstanceIndex, RunKey};
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, WorkerId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// A retry, the next check of a `wait_command`, or sending an assignment again.
    Task(RunKey, InstanceIndex),
    /// The nearest of a run's window, cut-offs, SLAs and timeout.
    Run(RunKey),
    /// The next tick of a DAG's schedule.
    Schedule(DagId),
    /// The expiry of a DAG's oldest pending event.
    Expiry(DagId),
    /// The moment at which a dataset becomes late.
    Freshness(DatasetName),
    /// The end of a worker's lease.
    Worker(WorkerId),
}

/// The timers that are set, in the order in which they are due. Each is set to one instant at most.
#[derive(Default)]
pub(crate) struct Timers {
    order: BTreeSet<(Time, Timer)>,
    instants: BTreeMap<Timer, Time>,
}

impl Timers {
    /// Sets, moves or, with `None`, cancels a timer.
    pub fn set(&mut self, timer: Timer, at: Option<Time>) {
        if let Some(old) = self.instants.remove(&timer) {
            self.order.remove(&(old, timer.clone()));
        }
        if let Some(at) = at {
            self.instants.insert(timer.clone(), at);
            self.order.insert((at, timer));
        }
    }

    pub fn due_at(&self, timer: &Timer) -> Option<Time> {
        self.instants.get(timer).copied()
    }

    pub fn next(&self) -> Option<Time> {
        self.order.first().map(|(at, _)| *at)
    }

    #[cfg(test)]
    pub fn iter(&self) -> impl Iterator<Item = &(Time, Timer)> {
        self.order.iter()
    }

    pub fn pop_due(&mut self, through: Time) -> Option<Timer> {
        self.next().filter(|at| *at <= through)?;
        let (_, timer) = self.order.pop_first()?;
        self.instants.remove(&timer);
        Some(timer)
    }
}
