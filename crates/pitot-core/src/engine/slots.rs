//! Hands scheduled tasks to workers, by priority, within the limits of pools, queues and `max_active_tasks`.
//! A queue is given no more tasks than its workers have slots, so that priority decides and not the order of arrival.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Engine;
use crate::Name;
use crate::definition::{ANY_QUEUE, DEFAULT_POOL, Task};
use crate::record::{Pool, RunKey, Slot, TaskState};
use crate::time::Time;

const DEFAULT_POOL_SLOTS: u32 = 128;

/// A scheduled instance's place in line. One whose instance has moved on is dropped when it reaches the front.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    priority: Reverse<i64>,
    logical_date: Time,
    run: RunKey,
    slot: Slot,
}

pub(super) struct Slots {
    pub pools: BTreeMap<Name, Pool>,
    pub used_of_pool: HashMap<Name, u32>,
    pub used_of_queue: HashMap<Name, u32>,
    /// The slots of the live workers that serve each queue.
    pub capacity: HashMap<Name, u32>,
    /// The instances that are queued or running, each with the queue that it was sent to.
    pub holders: BTreeMap<(RunKey, Slot), Name>,
    /// By pool and queue, so that a full one holds up only its own tasks.
    lines: BTreeMap<(Name, Name), BTreeSet<Ticket>>,
}

impl Default for Slots {
    fn default() -> Self {
        let pool = Pool { name: DEFAULT_POOL.into(), slots: Some(DEFAULT_POOL_SLOTS), description: None };
        Self {
            pools: BTreeMap::from([(pool.name.clone(), pool)]),
            used_of_pool: HashMap::new(),
            used_of_queue: HashMap::new(),
            capacity: HashMap::new(),
            holders: BTreeMap::new(),
            lines: BTreeMap::new(),
        }
    }
}

/// Why a scheduled task cannot be handed over now.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shortage {
    NoSuchPool,
    PoolTooSmall(u32),
    PoolFull(u32),
    NoWorker,
    WorkersBusy(u32),
}

impl Slots {
    fn route(&self, task: &Task) -> Name {
        let falls_back = !self.capacity.contains_key(&task.queue) && self.capacity.contains_key(ANY_QUEUE);
        if falls_back { ANY_QUEUE.into() } else { task.queue.clone() }
    }

    pub fn shortage(&self, task: &Task) -> Option<Shortage> {
        let count = |counts: &HashMap<Name, u32>, name: &Name| counts.get(name).copied().unwrap_or(0);
        let Some(pool) = self.pools.get(&task.pool) else { return Some(Shortage::NoSuchPool) };
        let queue = self.route(task);
        match (pool.slots, count(&self.capacity, &queue)) {
            // A pool of no slots is a closed one, which its tasks wait for.
            (Some(size), _) if size > 0 && task.pool_slots > size => Some(Shortage::PoolTooSmall(size)),
            (Some(size), _) if count(&self.used_of_pool, &task.pool).saturating_add(task.pool_slots) > size => {
                Some(Shortage::PoolFull(size))
            }
            (_, 0) => Some(Shortage::NoWorker),
            (_, capacity) => {
                (count(&self.used_of_queue, &queue) >= capacity).then_some(Shortage::WorkersBusy(capacity))
            }
        }
    }
}

impl Engine {
    pub(super) fn enqueue(&mut self, key: RunKey, slot: Slot) {
        let run = &self.runs[&key];
        let priority = Reverse(run.plan.priority[run.instance(slot).task as usize]);
        let ticket = Ticket { priority, logical_date: run.record.logical_date, run: key, slot };
        let task = run.task(slot);
        self.slots.lines.entry((task.pool.clone(), task.queue.clone())).or_default().insert(ticket);
    }

    pub(super) fn dispatch(&mut self) {
        while let Some((ticket, line)) = self.next_ticket() {
            if self.slots.lines.get_mut(&line).is_some_and(|tickets| tickets.remove(&ticket) && tickets.is_empty()) {
                self.slots.lines.remove(&line);
            }
            let Ticket { run: key, slot, .. } = ticket;
            let Some(task) = self.scheduled_task(&ticket) else {
                self.unpark(key);
                continue;
            };
            let run = self.run(key);
            if let Some(Shortage::PoolTooSmall(size)) = self.slots.shortage(task) {
                let reason = format!("it needs {} slots of pool {}, which has {size}", task.pool_slots, task.pool);
                self.fail(key, slot, &reason);
                self.evaluate_all();
            } else if run.plan.dag.max_active_tasks.is_some_and(|limit| run.active_tasks >= limit) {
                self.run_mut(key).parked.insert(ticket);
            } else {
                self.set_task_state(key, slot, TaskState::Queued, None);
                self.instance_to_change(key, slot).serial += 1;
                self.send_assignment(key, slot);
            }
            self.unpark(key);
        }
    }

    /// The best of the tickets at the front of their lines that need not wait.
    fn next_ticket(&self) -> Option<(Ticket, (Name, Name))> {
        let fronts = self.slots.lines.iter().filter_map(|(line, tickets)| Some((*tickets.first()?, line)));
        let movable = fronts.filter(|(ticket, _)| {
            let shortage = self.scheduled_task(ticket).and_then(|task| self.slots.shortage(task));
            matches!(shortage, None | Some(Shortage::PoolTooSmall(_)))
        });
        movable.min().map(|(ticket, line)| (ticket, line.clone()))
    }

    /// `None` if the ticket is void. Unpausing a DAG issues new ones.
    fn scheduled_task(&self, ticket: &Ticket) -> Option<&Task> {
        let run = self.runs.get(&ticket.run)?;
        let state = run.instances.get(ticket.slot as usize)?.record.state;
        (state == TaskState::Scheduled && !self.is_paused(ticket.run)).then(|| run.task(ticket.slot))
    }

    /// Puts a run's best parked task back in line, if the run has room for it.
    fn unpark(&mut self, key: RunKey) {
        while let Some(run) = self.runs.get_mut(&key)
            && run.plan.dag.max_active_tasks.is_none_or(|limit| run.active_tasks < limit)
            && let Some(ticket) = run.parked.pop_first()
        {
            let Some(task) = self.scheduled_task(&ticket) else { continue };
            // One that must wait for its pool would leave the room unused, so the next is let out too.
            let must_wait = matches!(self.slots.shortage(task), Some(Shortage::PoolFull(_) | Shortage::NoSuchPool));
            self.enqueue(key, ticket.slot);
            if !must_wait {
                return;
            }
        }
    }

    /// Gives the queue whose slot the instance now holds.
    pub(super) fn hold_slot(&mut self, key: RunKey, slot: Slot) -> Name {
        self.give_up_slot(key, slot);
        self.run_mut(key).active_tasks += 1;
        let task = self.runs[&key].task(slot);
        let queue = self.slots.route(task);
        *self.slots.used_of_pool.entry(task.pool.clone()).or_default() += task.pool_slots;
        *self.slots.used_of_queue.entry(queue.clone()).or_default() += 1;
        self.slots.holders.insert((key, slot), queue.clone());
        queue
    }

    pub(super) fn release_slot(&mut self, key: RunKey, slot: Slot) {
        if self.give_up_slot(key, slot) {
            self.unpark(key);
        }
    }

    fn give_up_slot(&mut self, key: RunKey, slot: Slot) -> bool {
        let Some(queue) = self.slots.holders.remove(&(key, slot)) else { return false };
        self.run_mut(key).active_tasks -= 1;
        let task = self.runs[&key].task(slot);
        *self.slots.used_of_pool.entry(task.pool.clone()).or_default() -= task.pool_slots;
        *self.slots.used_of_queue.entry(queue).or_default() -= 1;
        true
    }

    /// Sends the queued tasks again whose queue has gained or lost its own workers since they were sent.
    pub(super) fn reroute(&mut self) {
        for ((key, slot), queue) in self.slots.holders.clone() {
            let run = self.run(key);
            if run.instance(slot).state == TaskState::Queued && self.slots.route(run.task(slot)) != queue {
                self.send_assignment(key, slot);
            }
        }
    }
}
