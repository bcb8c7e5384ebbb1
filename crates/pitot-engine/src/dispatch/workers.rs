//! Tracks which workers are alive, and how many slots they offer to each queue.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pitot_model::cluster::LeaseTiming;
use pitot_model::definition::{ANY_QUEUE, Task};
use pitot_model::scheduling::{WorkerUse, first_generation, is_executor};
use pitot_model::time::{Time, later};
use pitot_model::{Name, WorkerId};

use super::Dispatch;
use crate::runs::ActiveRuns;
use crate::timers::{Timer, Timers};

/// How long a worker whose lease has expired still has to answer. It counts from when the engine notices the expiry,
/// since it may be the scheduler that stood still.
const GRACE_PERIOD: Duration = Duration::from_secs(3);
/// The grace period of a Kubernetes executor that has pods. They run on without it, and its next start adopts them.
const GRACE_PERIOD_OF_PODS: Duration = Duration::from_secs(600);

#[derive(Default, PartialEq)]
pub(super) struct Worker {
    slots: u32,
    queues: BTreeSet<Name>,
    /// It is `None` until the worker's first heartbeat.
    lease: Option<Duration>,
    is_in_grace_period: bool,
}

impl Worker {
    /// Whether a heartbeat has described the worker. After the scheduler restarts, at first only its id is known.
    pub fn is_known(&self) -> bool {
        self.lease.is_some()
    }

    /// Returns the queue through which the worker takes a task.
    pub fn queue_for(&self, task: &Task) -> Name {
        let falls_back = !self.queues.contains(&task.queue) && self.queues.contains(ANY_QUEUE);
        if falls_back { ANY_QUEUE.into() } else { task.queue.clone() }
    }
}

/// Returns the node in an id that [`pitot_model::scheduling::worker_id`] made.
fn node_of(worker: &str) -> Option<&str> {
    worker.rsplit_once('/').map(|(node, _)| node)
}

impl Dispatch {
    pub fn worker_count(&self) -> usize {
        self.workers.len()
    }

    /// For a worker that is new to the engine, returns the other workers of its node. A later one has a greater id.
    /// Those that only restarts in place separate from it are left out, since they run side by side with it.
    pub fn other_incarnations(&self, id: &WorkerId) -> Vec<WorkerId> {
        if self.workers.contains_key(id) {
            return Vec::new();
        }
        let of_node = self.workers.keys().filter(|other| node_of(other) == node_of(id));
        of_node.filter(|other| first_generation(other) != first_generation(id)).cloned().collect()
    }

    /// Records what a heartbeat says of a worker. Returns whether that has changed.
    pub fn describe_worker(
        &mut self,
        id: &WorkerId,
        slots: u32,
        queues: Vec<Name>,
        lease: Duration,
        now: Time,
        timers: &mut Timers,
    ) -> bool {
        let worker =
            Worker { slots, queues: BTreeSet::from_iter(queues), lease: Some(lease), is_in_grace_period: false };
        if self.workers.get(id) == Some(&worker) {
            return false;
        }
        self.workers.insert(id.clone(), worker);
        self.renew_lease(id, now, timers);
        self.count_capacity();
        true
    }

    /// Counts a worker as alive for the length of its lease, and adds it if it is new.
    pub fn renew_lease(&mut self, id: &WorkerId, now: Time, timers: &mut Timers) {
        let worker = self.workers.entry(id.clone()).or_default();
        worker.is_in_grace_period = false;
        let lease = worker.lease.unwrap_or(LeaseTiming::DEFAULT.lease);
        timers.set(Timer::Worker(id.clone()), Some(later(now, lease)));
    }

    /// Renews the lease of one node's worker or, with `None`, of every worker.
    pub fn extend_leases(&mut self, node: Option<&str>, now: Time, timers: &mut Timers) {
        // A node's worker must have sent a heartbeat. One that is known only from the store may be an earlier
        // incarnation, of which the node's being alive says nothing.
        let is_meant =
            |(id, worker): &(&WorkerId, &Worker)| node.is_none() || (node == node_of(id) && !worker.queues.is_empty());
        let mut meant = Vec::from_iter(self.workers.iter().filter(is_meant).map(|(id, _)| id.clone()));
        if node.is_some() {
            // After a restart in place, only the node's latest worker is in the node's current process.
            meant = Vec::from_iter(meant.pop());
        }
        for id in meant {
            self.renew_lease(&id, now, timers);
        }
    }

    /// Starts a silent worker's grace period. Returns true if that has passed too, so that the worker is lost.
    pub fn on_lease_expired(&mut self, id: &WorkerId, runs: &ActiveRuns, now: Time, timers: &mut Timers) -> bool {
        let has_pods =
            is_executor(id) && self.slot_holders().any(|(key, index)| runs[key].worker_of(index) == Some(id));
        let Some(worker) = self.workers.get_mut(id) else { return false };
        if worker.is_in_grace_period {
            return true;
        }
        worker.is_in_grace_period = true;
        if has_pods {
            // Nothing new is to be assigned to it meanwhile. Its next heartbeat brings the slots back.
            worker.slots = 0;
            self.count_capacity();
        }
        let grace_period = if has_pods { GRACE_PERIOD_OF_PODS } else { GRACE_PERIOD };
        timers.set(Timer::Worker(id.clone()), Some(later(now, grace_period)));
        false
    }

    pub fn remove_worker(&mut self, id: &WorkerId, timers: &mut Timers) {
        self.workers.remove(id);
        timers.set(Timer::Worker(id.clone()), None);
        self.count_capacity();
    }

    pub fn workers_in_use(&self, runs: &ActiveRuns) -> Vec<WorkerUse> {
        let mut running = BTreeMap::<&WorkerId, u32>::new();
        for id in self.slot_holders().filter_map(|(key, index)| runs[key].worker_of(index)) {
            *running.entry(id).or_default() += 1;
        }
        let workers = self.workers.iter().map(|(id, worker)| WorkerUse {
            worker: id.clone(),
            slots: worker.slots,
            running: running.get(&id).copied().unwrap_or(0),
            queues: worker.queues.iter().cloned().collect(),
        });
        workers.collect()
    }

    fn count_capacity(&mut self) {
        self.capacity.clear();
        for worker in self.workers.values() {
            for queue in &worker.queues {
                let capacity = self.capacity.entry(queue.clone()).or_default();
                *capacity = capacity.saturating_add(worker.slots);
            }
        }
    }
}
