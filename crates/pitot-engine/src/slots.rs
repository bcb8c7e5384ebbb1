//! Hands scheduled tasks to workers, by priority, within the limits of pools, queues and `max_active_tasks`.
//! A queue is given no more tasks than its workers have slots, so that priority decides and not the order of arrival.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Engine;
use super::lines::{Cap, Lines};
use pitot_model::Name;
use pitot_model::definition::{ANY_QUEUE, DEFAULT_POOL, Task};
use pitot_model::record::{InstanceIndex, Pool, RunKey, TaskState};

const DEFAULT_POOL_SLOTS: u32 = 128;

pub(super) struct Slots {
    pub pools: BTreeMap<Name, Pool>,
    pub used_of_pool: HashMap<Name, u64>,
    pub used_of_queue: HashMap<Name, u32>,
    pub used_of_cap: HashMap<String, u32>,
    /// The slots of the live workers that serve each queue.
    pub capacity: HashMap<Name, u32>,
    /// The instances that are queued or running, each with the queue that it was sent to.
    pub holders: BTreeMap<(RunKey, InstanceIndex), Name>,
    pub lines: Lines,
}

impl Default for Slots {
    fn default() -> Self {
        let pool = Pool { name: DEFAULT_POOL.into(), slots: Some(DEFAULT_POOL_SLOTS), description: None };
        Self {
            pools: BTreeMap::from([(pool.name.clone(), pool)]),
            used_of_pool: HashMap::new(),
            used_of_queue: HashMap::new(),
            used_of_cap: HashMap::new(),
            capacity: HashMap::new(),
            holders: BTreeMap::new(),
            lines: Lines::default(),
        }
    }
}

/// Why a scheduled task cannot be handed over now.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shortage {
    NoSuchPool,
    PoolTooSmall(u32),
    PoolFull(u32),
    TaskFull(u32),
    NoWorker,
    WorkersBusy(u32),
}

impl Slots {
    fn route(&self, task: &Task) -> Name {
        let falls_back = !self.capacity.contains_key(&task.queue) && self.capacity.contains_key(ANY_QUEUE);
        if falls_back { ANY_QUEUE.into() } else { task.queue.clone() }
    }

    pub fn shortage(&self, task: &Task, caps: &[Cap]) -> Option<Shortage> {
        let is_full = |(name, limit): &&Cap| self.used_of_cap.get(name).unwrap_or(&0) >= limit;
        if let Some((_, limit)) = caps.iter().find(is_full) {
            return Some(Shortage::TaskFull(*limit));
        }
        let count = |counts: &HashMap<Name, u32>, name: &Name| counts.get(name).copied().unwrap_or(0);
        let Some(pool) = self.pools.get(&task.pool) else { return Some(Shortage::NoSuchPool) };
        let queue = self.route(task);
        let used = self.used_of_pool.get(&task.pool).copied().unwrap_or(0);
        match (pool.slots, count(&self.capacity, &queue)) {
            // A pool of no slots is a closed one, which its tasks wait for.
            (Some(size), _) if size > 0 && task.pool_slots > size => Some(Shortage::PoolTooSmall(size)),
            (Some(size), _) if used + u64::from(task.pool_slots) > size.into() => Some(Shortage::PoolFull(size)),
            (_, 0) => Some(Shortage::NoWorker),
            (_, capacity) => {
                (count(&self.used_of_queue, &queue) >= capacity).then_some(Shortage::WorkersBusy(capacity))
            }
        }
    }
}

impl Engine {
    pub(super) fn dispatch(&mut self) {
        let mut fronts = BTreeSet::from_iter(self.slots.lines.fronts());
        while let Some((ticket, line)) = fronts.pop_first() {
            // It has left the line if its run has filled up meanwhile.
            if self.slots.lines.front(&line) == Some(ticket) {
                let key = ticket.run;
                let instance_index = ticket.instance_index;
                let task = self.run(key).task(instance_index);
                match self.slots.shortage(task, &line.2) {
                    None => {
                        self.set_task_state(key, instance_index, TaskState::Queued, None);
                        self.instance_to_change(key, instance_index).serial += 1;
                        self.send_assignment(key, instance_index);
                    }
                    Some(Shortage::PoolTooSmall(size)) => {
                        let reason =
                            format!("it needs {} slots of pool {}, which has {size}", task.pool_slots, task.pool);
                        self.fail(key, instance_index, &reason);
                        self.evaluate_all();
                        fronts.extend(self.slots.lines.fronts());
                    }
                    Some(_) => continue,
                }
            }
            fronts.extend(self.slots.lines.front(&line).map(|next| (next, line)));
        }
    }

    /// Gives the queue whose slot the instance now holds.
    pub(super) fn hold_slot(&mut self, key: RunKey, instance_index: InstanceIndex) -> Name {
        self.release_slot(key, instance_index);
        self.line_up(key, |run| run.active_tasks += 1);
        let queue = self.queue_of(key, instance_index);
        let task = self.runs[&key].task(instance_index);
        *self.slots.used_of_pool.entry(task.pool.clone()).or_default() += u64::from(task.pool_slots);
        *self.slots.used_of_queue.entry(queue.clone()).or_default() += 1;
        self.runs[&key]
            .caps(instance_index)
            .into_iter()
            .for_each(|(name, _)| *self.slots.used_of_cap.entry(name).or_default() += 1);
        self.slots.holders.insert((key, instance_index), queue.clone());
        queue
    }

    pub(super) fn release_slot(&mut self, key: RunKey, instance_index: InstanceIndex) {
        let Some(queue) = self.slots.holders.remove(&(key, instance_index)) else { return };
        self.line_up(key, |run| run.active_tasks -= 1);
        let task = self.runs[&key].task(instance_index);
        *self.slots.used_of_pool.entry(task.pool.clone()).or_default() -= u64::from(task.pool_slots);
        *self.slots.used_of_queue.entry(queue).or_default() -= 1;
        for (name, _) in self.runs[&key].caps(instance_index) {
            if let Some(used @ 2..) = self.slots.used_of_cap.remove(&name) {
                self.slots.used_of_cap.insert(name, used - 1);
            }
        }
    }

    /// The queue that a queued instance belongs in, or through which a running one's worker took it.
    fn queue_of(&self, key: RunKey, instance_index: InstanceIndex) -> Name {
        let run = self.run(key);
        let instance = run.instance(instance_index);
        let task = run.task(instance_index);
        match instance.worker.as_ref().and_then(|id| self.workers.get(id)) {
            Some(worker) if instance.state == TaskState::Running && worker.is_known() => worker.queue_for(task),
            _ => self.slots.route(task),
        }
    }

    /// Moves the slots that are held to the right queues, after the workers have changed or become known.
    pub(super) fn reroute(&mut self) {
        for ((key, instance_index), queue) in self.slots.holders.clone() {
            match self.run(key).instance(instance_index).state {
                _ if self.queue_of(key, instance_index) == queue => {}
                TaskState::Queued => self.send_assignment(key, instance_index),
                _ => _ = self.hold_slot(key, instance_index),
            }
        }
    }
}
