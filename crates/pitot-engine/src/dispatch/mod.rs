//! Decides which scheduled task gets a worker's slot next. Tasks go by priority, within the limits of pools, queues,
//! `max_active_tasks` and each task's own limits. A queue is given no more tasks than its workers have slots, so that
//! priority decides and not the order of arrival.
//!
//! A scheduled instance has a ticket, which is its place in a line. Instances share a line if they have the same pool,
//! queue and task limits, so a limit that is reached holds up only its own tasks.

mod lines;
mod slots;
mod workers;

use std::collections::{BTreeMap, HashMap};

use pitot_model::definition::DEFAULT_POOL;
use pitot_model::record::{InstanceIndex, Pool, RunKey};
use pitot_model::{Name, WorkerId};

use lines::Lines;
pub(crate) use slots::Shortage;
use workers::Worker;

const DEFAULT_POOL_SLOTS: u32 = 128;

/// The pools and the workers, the instances that hold their slots, and the instances that wait for one.
pub(crate) struct Dispatch {
    pools: BTreeMap<Name, Pool>,
    workers: BTreeMap<WorkerId, Worker>,
    /// The slots of the live workers that serve each queue.
    capacity: HashMap<Name, u32>,
    /// The instances that are queued or running, each with the queue that it was sent to.
    holders: BTreeMap<(RunKey, InstanceIndex), Name>,
    used_of_pool: HashMap<Name, u64>,
    used_of_queue: HashMap<Name, u32>,
    /// The instances that count towards each task's own limit, by the task and the DAG or run that the limit covers.
    used_of_task_limit: HashMap<String, u32>,
    /// The first ticket in each line of each run that is neither paused nor at its `max_active_tasks`.
    lines: Lines,
}

impl Default for Dispatch {
    /// Starts with only the default pool.
    fn default() -> Self {
        let pool = Pool { name: DEFAULT_POOL.into(), slots: Some(DEFAULT_POOL_SLOTS), description: None };
        Self {
            pools: BTreeMap::from([(pool.name.clone(), pool)]),
            workers: BTreeMap::new(),
            capacity: HashMap::new(),
            holders: BTreeMap::new(),
            used_of_pool: HashMap::new(),
            used_of_queue: HashMap::new(),
            used_of_task_limit: HashMap::new(),
            lines: Lines::default(),
        }
    }
}

/// The part of the dispatch state that each run carries with it. Only [`Dispatch`] changes it.
#[derive(Default)]
pub(crate) struct RunDispatch {
    /// The number of the run's instances that hold a slot.
    active_tasks: u32,
    /// The tickets of all the run's instances that wait for a slot.
    scheduled: Lines,
}

impl RunDispatch {
    pub fn active_tasks(&self) -> u32 {
        self.active_tasks
    }
}

#[cfg(test)]
impl Dispatch {
    /// Whether no instance holds a slot or waits for one.
    pub fn is_idle(&self) -> bool {
        self.holders.is_empty()
            && self.fronts().next().is_none()
            && self.used_of_pool.values().all(|&used| used == 0)
            && self.used_of_queue.values().all(|&used| used == 0)
            && self.used_of_task_limit.is_empty()
    }
}
