//! The order in which scheduled instances get their slots. Each run keeps its own tickets, and enters only its first
//! of each line in the shared lines. So holding a run back costs the same however many of its tasks are scheduled.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use pitot_model::Name;
use pitot_model::record::{InstanceIndex, RunKey};
use pitot_model::time::Time;

use super::{Dispatch, RunDispatch};
use crate::catalog::Catalog;
use crate::tasks::ActiveRun;

/// A scheduled instance's place in its line. The lowest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    priority: Reverse<i64>,
    logical_date: Time,
    pub run: RunKey,
    pub index: InstanceIndex,
}

/// The limits that an instance waits for. Instances wait in the same line only if they have the same limits, so that
/// a limit that is reached holds up only its own tasks.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Line {
    pool: Name,
    queue: Name,
    pub(super) task_limits: Vec<TaskLimit>,
}

/// A task's own limit on how many of its instances hold a slot, across its DAG or within one run.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TaskLimit {
    /// Names the instances that count towards the limit.
    pub scope: String,
    pub limit: u32,
}

#[derive(Default)]
pub(super) struct Lines(BTreeMap<Line, BTreeSet<Ticket>>);

impl Lines {
    fn fronts(&self) -> impl Iterator<Item = (Ticket, Line)> {
        self.0.iter().filter_map(|(line, tickets)| Some((*tickets.first()?, line.clone())))
    }

    fn insert(&mut self, ticket: Ticket, line: Line) {
        self.0.entry(line).or_default().insert(ticket);
    }

    fn remove(&mut self, ticket: Ticket, line: &Line) {
        let Some(tickets) = self.0.get_mut(line) else { return };
        tickets.remove(&ticket);
        if tickets.is_empty() {
            self.0.remove(line);
        }
    }
}

impl ActiveRun {
    /// Whether `max_active_tasks` lets another of the run's instances have a slot.
    pub fn has_room(&self) -> bool {
        self.plan.dag.max_active_tasks.is_none_or(|limit| self.dispatch.active_tasks < limit)
    }

    pub fn line(&self, index: InstanceIndex) -> Line {
        let task = self.task(index);
        Line { pool: task.pool.clone(), queue: task.queue.clone(), task_limits: self.task_limits(index) }
    }

    fn ticket(&self, index: InstanceIndex) -> Ticket {
        let priority = Reverse(self.plan.priority[self.instance(index).task as usize]);
        Ticket { priority, logical_date: self.record.logical_date, run: self.record.key, index }
    }

    pub(super) fn task_limits(&self, index: InstanceIndex) -> Vec<TaskLimit> {
        let task = self.task(index);
        let in_dag = |limit| TaskLimit { scope: format!("{} in DAG {}", task.id, self.record.dag), limit };
        let in_run = |limit| TaskLimit { scope: format!("{} in run {}", task.id, self.record.key), limit };
        task.max_active_per_dag.map(in_dag).into_iter().chain(task.max_active_per_run.map(in_run)).collect()
    }
}

impl Dispatch {
    /// Returns the first ticket of a line.
    pub fn front(&self, line: &Line) -> Option<Ticket> {
        self.lines.0.get(line)?.first().copied()
    }

    /// Returns the first ticket of each line.
    pub fn fronts(&self) -> impl Iterator<Item = (Ticket, Line)> {
        self.lines.fronts()
    }

    pub fn enqueue(&mut self, run: &mut ActiveRun, index: InstanceIndex, catalog: &Catalog) {
        let ticket = run.ticket(index);
        let line = run.line(index);
        self.update_run(run, catalog, |state| state.scheduled.insert(ticket, line));
    }

    pub fn dequeue(&mut self, run: &mut ActiveRun, index: InstanceIndex, catalog: &Catalog) {
        let ticket = run.ticket(index);
        let line = run.line(index);
        self.update_run(run, catalog, |state| state.scheduled.remove(ticket, &line));
    }

    /// Takes a run's tickets out of the shared lines. They return with the next change to the run, unless its DAG is
    /// paused then.
    pub fn withdraw(&mut self, run: &ActiveRun) {
        for (ticket, line) in run.dispatch.scheduled.fronts() {
            self.lines.remove(ticket, &line);
        }
    }

    /// Changes a run's dispatch state. Afterwards its first tickets are in the shared lines, unless the run is at its
    /// `max_active_tasks` or its DAG is paused.
    pub(super) fn update_run(&mut self, run: &mut ActiveRun, catalog: &Catalog, change: impl FnOnce(&mut RunDispatch)) {
        self.withdraw(run);
        change(&mut run.dispatch);
        if run.has_room() && !catalog.is_paused(&run.record.dag) {
            for (ticket, line) in run.dispatch.scheduled.fronts() {
                self.lines.insert(ticket, line);
            }
        }
    }
}
