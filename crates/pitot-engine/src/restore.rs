//! Builds an engine from what the store holds, and brings stored runs back into memory.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::TimeDelta;
use pitot_model::Name;
use pitot_model::definition::Grouping;
use pitot_model::record::{RunKey, RunKind, RunState, TaskState};
use pitot_model::scheduling::{PendingEvent, Snapshot, StoredRun};
use pitot_model::time::{SMALLEST_JUMP, Time};

use crate::Engine;
use crate::batch::OpenBatch;
use crate::catalog::{Catalog, Datasets, Plan, Projects};
use crate::dispatch::Dispatch;
use crate::events::Pending;
use crate::link::LinkState;
use crate::tasks::ActiveRun;

/// The plans of versions that are no longer in force, shared by the runs that are loaded together.
pub(crate) type OlderPlans = HashMap<Name, Arc<Plan>>;

/// Corrects records that were dated by a clock that ran ahead, which would hold up a schedule, retry or alert until
/// that date. Only the engine's copy is changed, since it may as well be the present clock that is wrong.
fn correct_future_dates(snapshot: &mut Snapshot, now: Time) {
    let lead_of = |time: Time| if time > now + SMALLEST_JUMP { time - now } else { TimeDelta::zero() };
    let corrected = |time: Time| time - lead_of(time);
    for (record, _) in &mut snapshot.dags {
        record.first_seen = corrected(record.first_seen);
        record.last_tick = record.last_tick.map(corrected);
    }
    for record in &mut snapshot.datasets {
        record.fresh_at = corrected(record.fresh_at);
    }
    for StoredRun { run, tasks, .. } in &mut snapshot.runs {
        run.detail.gathers_until = run.detail.gathers_until.map(|until| until - lead_of(run.created_at));
        for (_, instance) in tasks {
            let lead = instance.ended_at.or(instance.started_at).map(lead_of).unwrap_or_default();
            instance.due_at = instance.due_at.map(|due| due - lead);
        }
    }
}

impl Engine {
    /// Builds an engine that goes on from `snapshot`. Its first batch sends again the assignments that were under way.
    /// Deferred waits need nothing, because the triggerer reads them from the store.
    pub fn restore(mut snapshot: Snapshot, now: Time) -> Self {
        snapshot.runs.retain(|stored| !stored.run.is_under_way_in_airflow());
        correct_future_dates(&mut snapshot, now);
        let mut engine = Self {
            now,
            restored_at: now,
            dags_to_review: snapshot.dags.iter().map(|(record, _)| record.id.clone()).collect(),
            dispatch: Dispatch::with_pools(snapshot.pools),
            link: if snapshot.is_linked { LinkState::Unheard } else { LinkState::Off },
            batch: OpenBatch::at(snapshot.cursor),
            ..Self::default()
        };
        let datasets = Datasets::restore(snapshot.datasets, &mut engine.timers);
        engine.catalog = Catalog::restore(snapshot.dags, datasets, Projects::restore(snapshot.projects));

        for count in &snapshot.resting {
            engine.catalog.dag_mut(&count.dag).runs.restore_count(count);
            // The first turn reads from the store when their first deadline is.
            engine.rests.set_first_end(Some(Time::MIN_UTC));
        }
        // Every run that does not rest is in memory before any is resumed.
        let mut older_plans = OlderPlans::new();
        let keys = Vec::from_iter(snapshot.runs.into_iter().map(|run| engine.load_run(run, &mut older_plans)));
        for key in keys {
            engine.resume_run(key);
        }
        for PendingEvent { dag, event, extra_bytes } in snapshot.pending {
            let entry = engine.catalog.dag_mut(&dag);
            let event = Pending { extra_bytes, ..Pending::of(&event) }.seen_by(&entry.plan().dag);
            entry.inbox.insert(event.join_key(), event);
            engine.arm_expiry(&dag);
        }
        engine.resume_sliced_work();
        engine.evaluate_all();
        engine
    }

    /// Brings a stored run back into memory. A finished one stays for this batch, or until it has finished again.
    pub(crate) fn reopen(&mut self, stored: StoredRun, older_plans: &mut OlderPlans) -> RunKey {
        let key = stored.run.key;
        if stored.run.rests_until.is_some() {
            self.wake(vec![stored], self.now);
        } else if self.runs.get(key).is_none() {
            self.load_run(stored, older_plans);
            self.runs.evict_after_batch(key);
        }
        key
    }

    pub(crate) fn load_run(&mut self, stored: StoredRun, older_plans: &mut OlderPlans) -> RunKey {
        let key = stored.run.key;
        let version = stored.run.version.clone();
        let latest = self.catalog[&stored.run.dag].plan();
        let plan = if stored.run.started_at.is_none() || latest.version == version {
            latest.clone()
        } else {
            older_plans.entry(version.clone()).or_insert_with(|| Plan::new(version, stored.dag.clone())).clone()
        };
        self.add_run(ActiveRun::from_stored(stored, plan));
        key
    }

    pub(crate) fn resume_run(&mut self, key: RunKey) {
        let run = &self.runs[key];
        if !run.has_started() && run.record.kind == RunKind::Dataset && run.plan.dag.grouping != Grouping::Each {
            self.catalog.dag_mut(&run.record.dag).runs.start_gathering(run.join_key(), key);
        }
        if !run.has_started() || run.record.detail.owes_requirements {
            self.requirements.begin_waiting(run, &mut self.batch);
        }
        if run.record.state == RunState::Queued {
            return self.review_queued(key);
        }
        for index in run.indices() {
            let instance = self.runs[key].instance(index);
            if instance.state == TaskState::Queued {
                self.send_assignment(key, index);
            } else if let Some(worker) = self.runs[key].worker_of(index) {
                self.dispatch.renew_lease(worker, self.now, &mut self.timers);
                self.dispatch.hold_slot(self.runs.get_mut(key), index, &self.catalog);
            }
        }
        self.followers.find_previous(&self.runs[key], &mut self.batch);
        self.arm_run(key);
        self.resume_tasks(key);
    }
}
