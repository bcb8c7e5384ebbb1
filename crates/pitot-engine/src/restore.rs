//! Builds an engine from what the store holds.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::TimeDelta;

use super::active_run::{ActiveInstance, ActiveRun};
use super::catalog::DagEntry;
use super::inbox::Pending;
use super::plan::Plan;
use super::{Engine, PendingEvent, Snapshot, StoredRun};
use pitot_model::definition::Grouping;
use pitot_model::record::{RunKey, RunKind, RunState, TaskInstance, TaskState};
use pitot_model::time::{SMALLEST_JUMP, Time};
use pitot_model::{Name, partition};

/// The plans of versions that are no longer in force, shared by the runs that are brought in together.
pub(super) type OlderPlans = HashMap<Name, Arc<Plan>>;

/// A record that was dated by a clock that ran ahead would hold up its schedule, retry or alert until that date.
/// Only the engine's copy is changed, since it may as well be the present clock that is wrong.
fn bring_back_from_the_future(snapshot: &mut Snapshot, now: Time) {
    let lead_of = |time: Time| if time > now + SMALLEST_JUMP { time - now } else { TimeDelta::zero() };
    let bring_back = |time: &mut Time| *time -= lead_of(*time);
    for (record, _) in &mut snapshot.dags {
        [Some(&mut record.first_seen), record.last_tick.as_mut()].into_iter().flatten().for_each(bring_back);
    }
    snapshot.datasets.iter_mut().for_each(|record| bring_back(&mut record.fresh_at));
    for StoredRun { run, tasks, .. } in &mut snapshot.runs {
        run.detail.gathers_until = run.detail.gathers_until.map(|until| until - lead_of(run.created_at));
        for (_, instance) in tasks {
            let lead = instance.ended_at.or(instance.started_at).map(lead_of).unwrap_or_default();
            instance.due_at = instance.due_at.map(|due| due - lead);
        }
    }
}

impl ActiveRun {
    fn from_stored(stored: StoredRun, plan: Arc<Plan>) -> ActiveRun {
        let started = stored.run.started_at.is_some();
        let mut run = ActiveRun::new(stored.run, plan);
        if started {
            let instances = StoredRun::instances(&stored.dag, stored.tasks).into_iter();
            run.instances = instances.map(|record| ActiveInstance { record, ..ActiveInstance::default() }).collect();
            run.recount();
        }
        run
    }
}

impl Engine {
    /// The first batch sends again the assignments that were under way. Deferred waits need nothing: the triggerer
    /// reads them from the store.
    pub fn restore(mut snapshot: Snapshot, now: Time) -> Self {
        bring_back_from_the_future(&mut snapshot, now);
        let mut engine = Self { now, restored_at: now, cursor: snapshot.cursor, ..Self::default() };
        for (record, dag) in snapshot.dags {
            let plan = Plan::new(record.version.clone(), dag);
            engine.dags_to_review.insert(record.id.clone());
            engine.dags.insert(record.id.clone(), DagEntry::new(record, plan));
        }
        engine.index_dags();
        engine.slots.pools.extend(snapshot.pools.into_iter().map(|pool| (pool.name.clone(), pool)));
        for record in snapshot.datasets {
            let name = record.definition.name.clone();
            engine.datasets.insert(name.clone(), record);
            engine.arm_freshness(&name);
        }
        let mut older_plans = OlderPlans::new();
        let keys = Vec::from_iter(snapshot.runs.into_iter().map(|run| engine.take_in(run, &mut older_plans)));
        keys.into_iter().for_each(|key| engine.resume_run(key));
        for PendingEvent { dag, event, extra_bytes } in snapshot.pending {
            let event = Pending { extra_bytes, ..Pending::of(&event) }.seen_by(&engine.dags[&dag].plan.dag);
            engine.dag_mut(&dag).inbox.insert(event.join_key(), event);
            engine.arm_expiry(&dag);
        }
        engine.evaluate_all();
        engine
    }

    /// Brings a finished run back into memory, for this batch or until it has finished again.
    pub(super) fn reopen(&mut self, stored: StoredRun, older_plans: &mut OlderPlans) -> RunKey {
        let key = stored.run.key;
        if !self.runs.contains_key(&key) {
            self.take_in(stored, older_plans);
            self.dirty.retiring.push(key);
        }
        key
    }

    fn take_in(&mut self, stored: StoredRun, older_plans: &mut OlderPlans) -> RunKey {
        let key = stored.run.key;
        let version = stored.run.version.clone();
        let current = &self.dags[&stored.run.dag].plan;
        let plan = match stored.run.started_at.is_none() || current.version == version {
            true => current.clone(),
            false => {
                older_plans.entry(version.clone()).or_insert_with(|| Plan::new(version, stored.dag.clone())).clone()
            }
        };
        self.adopt(ActiveRun::from_stored(stored, plan));
        key
    }

    fn resume_run(&mut self, key: RunKey) {
        let run = self.run(key);
        if !run.has_started() {
            if run.record.kind == RunKind::Dataset && run.plan.dag.grouping != Grouping::Each {
                let dag = run.record.dag.clone();
                let partition = run.record.partition.as_deref().map(partition::canonical);
                self.dag_mut(&dag).gathering.insert(partition, key);
            }
            self.await_requirements(key);
        }
        if self.run(key).record.state == RunState::Queued {
            return self.review_queued(key);
        }
        for instance_index in self.run(key).all_slots() {
            match self.run(key).instance(instance_index) {
                TaskInstance { state: TaskState::Queued, .. } => self.send_assignment(key, instance_index),
                TaskInstance { state: TaskState::Running, worker: Some(worker), .. } => {
                    self.expect_worker(&worker.clone());
                    self.hold_slot(key, instance_index);
                }
                _ => {}
            }
        }
        self.find_previous(key);
        self.arm_run(key);
        self.resume_tasks(key);
    }
}
