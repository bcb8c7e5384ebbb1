//! Which workers are alive, and what becomes of the tasks of one that is not.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::timers::Timer;
use super::{Engine, Heartbeat, Kill, WorkerUse};
use pitot_model::cluster::LeaseTiming;
use pitot_model::definition::{ANY_QUEUE, Task};
use pitot_model::record::{Attempt, Outcome, TaskInstance, TaskState};
use pitot_model::time::later;
use pitot_model::{Name, WorkerId};

/// Counted from when the silence is noticed, since it may be the scheduler that stood still.
const LAST_CALL: Duration = Duration::from_secs(3);

#[derive(Default, PartialEq)]
pub(super) struct Worker {
    slots: u32,
    queues: BTreeSet<Name>,
    /// Unknown until its first heartbeat.
    lease: Option<Duration>,
    silent: bool,
}

impl Worker {
    /// After a restart, only its name is known until its next heartbeat.
    pub fn is_known(&self) -> bool {
        self.lease.is_some()
    }

    /// The queue through which it takes a task.
    pub fn queue_for(&self, task: &Task) -> Name {
        let falls_back = !self.queues.contains(&task.queue) && self.queues.contains(ANY_QUEUE);
        if falls_back { ANY_QUEUE.into() } else { task.queue.clone() }
    }
}

fn node_of(worker: &str) -> Option<&str> {
    worker.rsplit_once('/').map(|(node, _)| node)
}

impl Engine {
    pub(super) fn on_heartbeat(&mut self, Heartbeat { worker, slots, queues, running, lease }: Heartbeat) {
        if !self.hear_from(&worker) {
            return;
        }
        let offer = Worker { slots, queues: BTreeSet::from_iter(queues), lease: Some(lease), silent: false };
        if self.workers.get(&worker) != Some(&offer) {
            self.workers.insert(worker.clone(), offer);
            self.expect_worker(&worker);
            self.count_capacity();
            self.reroute();
        }
        // This makes good any order to kill that was lost on its way.
        for attempt in running {
            self.on_started(attempt, worker.clone());
        }
    }

    pub(super) fn on_started(&mut self, attempt: Attempt, worker: WorkerId) {
        if !self.hear_from(&worker) {
            return;
        }
        match self.current(self.current_name(attempt)) {
            Some(TaskInstance { state: TaskState::Queued, .. }) => self.start_on(attempt, worker),
            Some(TaskInstance { state: TaskState::Running, worker: Some(owner), .. }) if *owner == worker => {}
            _ => self.batch.effects.kills.push(Kill { attempt, worker }),
        }
    }

    pub(super) fn start_on(&mut self, Attempt { run, instance_index, .. }: Attempt, worker: WorkerId) {
        let now = self.now;
        self.set_task_state(run, instance_index, TaskState::Running, None);
        let instance = self.instance_to_change(run, instance_index);
        instance.worker = Some(worker);
        instance.started_at.get_or_insert(now);
    }

    /// Renews a worker's lease, and ends its node's earlier lives. Gives false if it is itself an earlier life.
    pub(super) fn hear_from(&mut self, worker: &WorkerId) -> bool {
        if !self.workers.contains_key(worker) {
            let others = Vec::from_iter(self.workers.keys().filter(|other| node_of(other) == node_of(worker)).cloned());
            if others.iter().any(|other| other > worker) {
                return false;
            }
            others.iter().for_each(|earlier| self.lose_worker(earlier, "its worker was restarted while it ran"));
        }
        self.expect_worker(worker);
        true
    }

    pub(super) fn expect_worker(&mut self, worker: &WorkerId) {
        let known = self.workers.entry(worker.clone()).or_default();
        known.silent = false;
        let lease = known.lease.unwrap_or(LeaseTiming::DEFAULT.lease);
        self.timers.set(Timer::Worker(worker.clone()), Some(later(self.now, lease)));
    }

    pub(super) fn extend_worker_leases(&mut self, node: Option<&str>) {
        // Only one that has been heard from, since an earlier life of the node is not the one that is known to live.
        let is_excused =
            |(id, worker): &(&WorkerId, &Worker)| node.is_none() || (node == node_of(id) && !worker.queues.is_empty());
        for id in Vec::from_iter(self.workers.iter().filter(is_excused).map(|(id, _)| id.clone())) {
            self.expect_worker(&id);
        }
    }

    pub(super) fn on_worker_silent(&mut self, id: &WorkerId) {
        let Some(worker) = self.workers.get_mut(id) else { return };
        match std::mem::replace(&mut worker.silent, true) {
            false => self.timers.set(Timer::Worker(id.clone()), Some(later(self.now, LAST_CALL))),
            true => self.lose_worker(id, "its worker stopped answering while it ran"),
        }
    }

    fn lose_worker(&mut self, id: &WorkerId, reason: &str) {
        self.workers.remove(id);
        self.timers.set(Timer::Worker(id.clone()), None);
        self.count_capacity();
        for (key, instance_index) in self.slots.holders.clone().into_keys() {
            let instance = self.run(key).instance(instance_index);
            if instance.state == TaskState::Running && instance.worker.as_ref() == Some(id) {
                self.interrupt(key, instance_index);
                self.apply_outcome(
                    key,
                    instance_index,
                    Outcome::interrupted(self.run(key).task(instance_index), reason),
                );
            }
        }
        self.reroute();
    }

    pub(super) fn workers_in_use(&self) -> Vec<WorkerUse> {
        let idle = |(id, Worker { slots, queues, .. }): (&WorkerId, &Worker)| {
            let queues = queues.iter().cloned().collect();
            (id.clone(), WorkerUse { worker: id.clone(), slots: *slots, running: 0, queues })
        };
        let mut workers = BTreeMap::from_iter(self.workers.iter().map(idle));
        for &(key, instance_index) in self.slots.holders.keys() {
            let instance = self.run(key).instance(instance_index);
            let holder = instance.worker.as_ref().filter(|_| instance.state == TaskState::Running);
            holder.and_then(|id| workers.get_mut(id)).into_iter().for_each(|worker| worker.running += 1);
        }
        workers.into_values().collect()
    }

    fn count_capacity(&mut self) {
        self.slots.capacity.clear();
        for worker in self.workers.values() {
            for queue in &worker.queues {
                let capacity = self.slots.capacity.entry(queue.clone()).or_default();
                *capacity = capacity.saturating_add(worker.slots);
            }
        }
    }
}
