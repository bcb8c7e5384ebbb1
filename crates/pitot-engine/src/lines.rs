//! The order in which scheduled tasks get their slots. Each run keeps its own tickets, and puts only its best of each
//! line before the others, so that holding a run back costs the same however many of its tasks are scheduled.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::Engine;
use super::active_run::ActiveRun;
use pitot_model::Name;
use pitot_model::record::{InstanceIndex, RunKey};
use pitot_model::time::Time;

/// A scheduled instance's place in line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    priority: Reverse<i64>,
    logical_date: Time,
    pub run: RunKey,
    pub instance_index: InstanceIndex,
}

/// A pool, a queue and the limits of a task that has its own. Each such set has its own line, so that a full one holds
/// up only its own tasks.
pub(super) type Line = (Name, Name, Vec<Cap>);

/// What a task's own limit counts, and that limit.
pub(super) type Cap = (String, u32);

#[derive(Default)]
pub(super) struct Lines(BTreeMap<Line, BTreeSet<Ticket>>);

impl Lines {
    pub fn front(&self, line: &Line) -> Option<Ticket> {
        self.0.get(line)?.first().copied()
    }

    pub fn fronts(&self) -> impl Iterator<Item = (Ticket, Line)> {
        self.0.iter().filter_map(|(line, tickets)| Some((*tickets.first()?, line.clone())))
    }

    fn insert(&mut self, (ticket, line): (Ticket, Line)) {
        self.0.entry(line).or_default().insert(ticket);
    }

    fn remove(&mut self, (ticket, line): (Ticket, Line)) {
        if self.0.get_mut(&line).is_some_and(|tickets| tickets.remove(&ticket) && tickets.is_empty()) {
            self.0.remove(&line);
        }
    }
}

impl ActiveRun {
    /// Whether `max_active_tasks` lets another of its tasks have a slot.
    pub fn has_room(&self) -> bool {
        self.plan.dag.max_active_tasks.is_none_or(|limit| self.active_tasks < limit)
    }

    fn ticket(&self, instance_index: InstanceIndex) -> (Ticket, Line) {
        let task = self.task(instance_index);
        let priority = Reverse(self.plan.priority[self.instance(instance_index).task as usize]);
        let ticket = Ticket { priority, logical_date: self.record.logical_date, run: self.record.key, instance_index };
        (ticket, (task.pool.clone(), task.queue.clone(), self.caps(instance_index)))
    }

    pub fn caps(&self, instance_index: InstanceIndex) -> Vec<Cap> {
        let task = self.task(instance_index);
        let over_dag = task.max_active_per_dag.map(|limit| (format!("{} in DAG {}", task.id, self.record.dag), limit));
        let over_run = task.max_active_per_run.map(|limit| (format!("{} in run {}", task.id, self.record.key), limit));
        over_dag.into_iter().chain(over_run).collect()
    }
}

impl Engine {
    pub(super) fn enqueue(&mut self, key: RunKey, instance_index: InstanceIndex) {
        self.line_up(key, |run| run.scheduled.insert(run.ticket(instance_index)));
    }

    pub(super) fn dequeue(&mut self, key: RunKey, instance_index: InstanceIndex) {
        self.line_up(key, |run| run.scheduled.remove(run.ticket(instance_index)));
    }

    /// Makes a change to a run, after which its best tickets are in line unless it is full or paused.
    pub(super) fn line_up(&mut self, key: RunKey, change: impl FnOnce(&mut ActiveRun)) {
        self.runs[&key].scheduled.fronts().for_each(|front| self.slots.lines.remove(front));
        change(self.run_mut(key));
        if self.run(key).has_room() && !self.is_paused(key) {
            self.runs[&key].scheduled.fronts().for_each(|front| self.slots.lines.insert(front));
        }
    }
}
