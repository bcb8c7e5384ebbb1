//! Assigns scheduled instances to workers, takes the reports on them, and ends the tries of a worker that is lost.

use std::collections::BTreeSet;
use std::time::Duration;

use pitot_model::WorkerId;
use pitot_model::definition::{Action, Operator};
use pitot_model::record::{Attempt, InstanceIndex, Outcome, RunKey, TaskInstance, TaskState};
use pitot_model::scheduling::{Assignment, Heartbeat, Kill};
use pitot_model::time::later;
use serde_json::Value;

use crate::Engine;
use crate::dispatch::Shortage;
use crate::timers::Timer;

/// An assignment that no worker has taken after this long is sent again, since the broker may have lost it.
const RESEND_AFTER: Duration = Duration::from_secs(10);

impl Engine {
    /// Assigns scheduled instances in the order of their priority, until the first of each line lacks a slot.
    pub(crate) fn assign_tasks(&mut self) {
        let mut fronts = BTreeSet::from_iter(self.dispatch.fronts());
        while let Some((ticket, line)) = fronts.pop_first() {
            // The instance has left the line if its run has reached `max_active_tasks` meanwhile.
            if self.dispatch.front(&line) == Some(ticket) {
                let key = ticket.run;
                let index = ticket.index;
                let task = self.runs[key].task(index);
                match self.dispatch.shortage(task, &line) {
                    None | Some(Shortage::PoolTooSmall(_)) if self.awaits_cancel(key) => {
                        self.dispatch.withdraw(&self.runs[key]);
                    }
                    None => {
                        self.set_task_state(key, index, TaskState::Queued, None);
                        self.runs.edit_instance(key, index).serial += 1;
                        self.send_assignment(key, index);
                    }
                    Some(Shortage::PoolTooSmall(size)) => {
                        let reason =
                            format!("it needs {} slots of pool {}, which has {size}", task.pool_slots, task.pool);
                        self.fail(key, index, &reason);
                        self.evaluate_all();
                        fronts.extend(self.dispatch.fronts());
                    }
                    Some(_) => continue,
                }
            }
            fronts.extend(self.dispatch.front(&line).map(|next| (next, line)));
        }
    }

    pub(crate) fn send_assignment(&mut self, key: RunKey, index: InstanceIndex) {
        let run = self.runs.get_mut(key);
        self.pace.note_work(&run.record.dag, self.now);
        let queue = self.dispatch.hold_slot(run, index, &self.catalog);
        self.batch.assign(Assignment { attempt: run.attempt(index), queue });
        self.timers.set(Timer::Task(key, index), Some(later(self.now, RESEND_AFTER)));
    }

    /// Tells the worker that runs an instance, if any, to kill it.
    pub(crate) fn kill_if_running(&mut self, key: RunKey, index: InstanceIndex) {
        let run = &self.runs[key];
        if let Some(worker) = run.worker_of(index) {
            self.batch.kill(Kill { attempt: run.attempt_on_worker(index), worker: worker.clone() });
        }
    }

    pub(crate) fn on_heartbeat(&mut self, Heartbeat { worker, slots, queues, running, lease }: Heartbeat) {
        if !self.hear_from(&worker) {
            return;
        }
        if self.dispatch.describe_worker(&worker, slots, queues, lease, self.now, &mut self.timers) {
            self.reroute();
        }
        // Checking each running attempt repeats any order to kill that was lost on its way.
        for attempt in running {
            self.on_started(attempt, worker.clone());
        }
    }

    /// Gives a queued attempt to the first worker that reports it. Any other worker is told to kill it.
    pub(crate) fn on_started(&mut self, attempt: Attempt, worker: WorkerId) {
        if !self.hear_from(&worker) {
            return;
        }
        self.cancel_if_selected(attempt.run);
        match self.runs.current_attempt(attempt).map(|(_, instance)| instance) {
            Some(TaskInstance { state: TaskState::Queued, .. }) => self.start_on(attempt, worker),
            Some(TaskInstance { state: TaskState::Running, worker: Some(owner), .. }) if *owner == worker => {}
            _ => self.batch.kill(Kill { attempt, worker }),
        }
    }

    /// Applies an attempt's outcome, unless the attempt is stale or belongs to someone else. A report without a worker
    /// comes from the triggerer.
    pub(crate) fn on_finished(&mut self, reported: Attempt, worker: Option<WorkerId>, outcome: Outcome) {
        let Some((attempt, instance)) = self.runs.current_attempt(reported) else { return };
        match (instance.state, worker) {
            (TaskState::Deferred, None) => self.forget_triggered_run(attempt),
            (TaskState::Running, Some(worker)) if instance.worker.as_ref() == Some(&worker) => {}
            // The report of the attempt's start is still on its way.
            (TaskState::Queued, Some(worker)) => self.start_on(attempt, worker),
            _ => return,
        }
        self.apply_outcome(attempt.run, attempt.instance_index, outcome);
    }

    /// While a task waits for the run that it has started, its output names that run. Airflow's task returns nothing.
    fn forget_triggered_run(&mut self, Attempt { run, instance_index, .. }: Attempt) {
        let run = &self.runs[run];
        let Action::Run(operator) = &run.task(instance_index).action else { return };
        if run.plan.dag.airflow.is_some() && matches!(**operator, Operator::TriggerDag(_)) {
            // Deleting the output would delete the task's XComs too.
            self.batch.set_output(run, instance_index, Some(Value::Null));
        }
    }

    fn start_on(&mut self, Attempt { run, instance_index, .. }: Attempt, worker: WorkerId) {
        self.set_task_state(run, instance_index, TaskState::Running, None);
        let instance = self.runs.edit_instance(run, instance_index);
        instance.worker = Some(worker);
        instance.started_at.get_or_insert(self.now);
    }

    /// Renews a worker's lease, and gives up its node's earlier incarnations. Returns false, and does neither, if the
    /// worker is itself an earlier incarnation.
    fn hear_from(&mut self, worker: &WorkerId) -> bool {
        let others = self.dispatch.other_incarnations(worker);
        if others.iter().any(|other| other > worker) {
            return false;
        }
        for earlier in &others {
            self.lose_worker(earlier, "its worker was restarted while it ran");
        }
        self.dispatch.renew_lease(worker, self.now, &mut self.timers);
        true
    }

    pub(crate) fn on_worker_silent(&mut self, worker: &WorkerId) {
        if self.dispatch.on_lease_expired(worker, &self.runs, self.now, &mut self.timers) {
            self.lose_worker(worker, "its worker stopped answering while it ran");
        }
    }

    fn lose_worker(&mut self, worker: &WorkerId, reason: &str) {
        self.dispatch.remove_worker(worker, &mut self.timers);
        for (key, index) in Vec::from_iter(self.dispatch.slot_holders()) {
            if self.runs[key].worker_of(index) == Some(worker) {
                self.kill_if_running(key, index);
                let outcome = Outcome::interrupted(self.runs[key].task(index), reason);
                self.apply_outcome(key, index, outcome);
            }
        }
        self.reroute();
    }

    /// Moves the slots that are held to the right queues, after the workers have changed or become known.
    fn reroute(&mut self) {
        for (key, index) in self.dispatch.misrouted(&self.runs) {
            if self.runs[key].instance(index).state == TaskState::Queued {
                self.send_assignment(key, index);
            } else {
                self.dispatch.hold_slot(self.runs.get_mut(key), index, &self.catalog);
            }
        }
    }
}
