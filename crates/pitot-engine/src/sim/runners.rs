//! The workers, the triggerer, and the messages on their way between them and the engine.

use std::collections::BTreeSet;

use super::store::Store;
use crate::Effects;
use pitot_model::record::{Attempt, Outcome, TaskState};
use pitot_model::scheduling::{Assignment, Heartbeat, Kill, Report, worker_id};
use pitot_model::time::Time;
use pitot_model::{Name, WorkerId};

/// The simulated workers and triggerer. `assignments`, `kills` and `reports` have been sent and not yet delivered.
#[derive(Default)]
pub struct Runners {
    pub workers: Vec<Worker>,
    /// The deferred attempts that the triggerer is waiting on.
    pub waits: BTreeSet<Attempt>,
    pub assignments: Vec<Assignment>,
    pub kills: Vec<Kill>,
    pub reports: Vec<Report>,
}

pub struct Worker {
    pub id: WorkerId,
    pub slots: u32,
    pub queues: Vec<Name>,
    pub running: BTreeSet<Attempt>,
    /// A frozen worker receives nothing and sends nothing.
    pub frozen: bool,
}

impl Worker {
    pub fn boot(node: &str, slots: u32, queues: &[&str], now: Time) -> Self {
        let queues = queues.iter().map(|&queue| queue.into()).collect();
        Self { id: worker_id(node, now), slots, queues, running: BTreeSet::new(), frozen: false }
    }

    /// Starts the node's next incarnation, which knows nothing of the previous one's tasks.
    pub fn reboot(&mut self, now: Time) {
        let (node, _) = self.id.rsplit_once('/').expect("a worker's id names its node");
        self.id = worker_id(node, now);
        self.running = BTreeSet::new();
        self.frozen = false;
    }

    fn has_room_for(&self, assignment: &Assignment) -> bool {
        !self.frozen && self.running.len() < self.slots as usize && self.queues.contains(&assignment.queue)
    }
}

impl Runners {
    /// Receives the effects that the scheduler released after a commit.
    pub fn hear(&mut self, effects: &Effects) {
        self.assignments.extend_from_slice(&effects.assignments);
        self.kills.extend_from_slice(&effects.kills);
        self.waits.extend(&effects.waits_begun);
        for wait in &effects.waits_ended {
            self.waits.remove(wait);
        }
    }

    /// Returns whether the worker with this id exists and is not frozen.
    pub fn answers(&self, id: &WorkerId) -> bool {
        self.workers.iter().any(|worker| worker.id == *id && !worker.frozen)
    }

    /// Sends a heartbeat from each worker that is not frozen.
    pub fn beat(&mut self) {
        for Worker { id, slots, queues, running, .. } in self.workers.iter().filter(|worker| !worker.frozen) {
            let running = running.iter().copied().collect();
            let heartbeat = Heartbeat {
                worker: id.clone(),
                slots: *slots,
                queues: queues.clone(),
                running,
                lease: pitot_model::cluster::LeaseTiming::DEFAULT.lease,
            };
            self.reports.push(Report::Heartbeat(heartbeat));
        }
    }

    /// Does all that needs no decision from the test: carries out kills, starts assignments and times out overdue
    /// waits.
    pub fn act(&mut self, store: &Store, now: Time) {
        for kill in std::mem::take(&mut self.kills) {
            self.kill(kill);
        }
        for assignment in std::mem::take(&mut self.assignments) {
            self.offer(assignment, store);
        }
        let overdue = self.waits.iter().filter(|&&wait| store.deadline(wait).is_some_and(|deadline| deadline <= now));
        for wait in Vec::from_iter(overdue.copied()) {
            self.end(wait, Outcome::TimedOut { last_seen: "nothing yet".into(), unsure: false });
        }
    }

    /// Starts an assignment that is still current on a worker with room, or else keeps it for later.
    pub fn offer(&mut self, assignment: Assignment, store: &Store) {
        let attempt = assignment.attempt;
        if store.current(attempt).is_none_or(|instance| instance.state != TaskState::Queued) {
            return;
        }
        let Some(worker) = self.workers.iter_mut().find(|worker| worker.has_room_for(&assignment)) else {
            self.assignments.push(assignment);
            return;
        };
        if worker.running.insert(attempt) {
            self.reports.push(Report::Started { attempt, worker: worker.id.clone() });
        }
    }

    pub fn kill(&mut self, Kill { attempt, worker: id }: Kill) {
        let worker = self.workers.iter_mut().find(|worker| worker.id == id && !worker.frozen);
        if worker.is_some_and(|worker| worker.running.remove(&attempt)) {
            self.reports.push(Report::Finished { attempt, worker: Some(id), outcome: Outcome::failed("killed") });
        }
    }

    /// Returns the attempts that the triggerer is waiting on, or that a worker that is not frozen is running.
    pub fn held_attempts(&self) -> Vec<Attempt> {
        let running = self.workers.iter().filter(|worker| !worker.frozen).flat_map(|worker| &worker.running);
        running.chain(&self.waits).copied().collect()
    }

    /// Reports the end of an attempt, from the worker or the triggerer that holds it.
    pub fn end(&mut self, attempt: Attempt, outcome: Outcome) {
        let owner = self.workers.iter_mut().find(|worker| !worker.frozen && worker.running.contains(&attempt));
        let worker = owner.map(|worker| {
            worker.running.remove(&attempt);
            worker.id.clone()
        });
        assert!(worker.is_some() || self.waits.contains(&attempt), "nobody has {attempt:?} in hand");
        self.reports.push(Report::Finished { attempt, worker, outcome });
    }
}
