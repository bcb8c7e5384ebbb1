//! Clearing tasks, so that they run again.

use std::collections::BTreeSet;

use super::active_run::ActiveRun;
use super::plan::Plan;
use super::{Affected, Clear, Engine, Refusal};
use pitot_model::Name;
use pitot_model::record::{InstanceIndex, RunKey, RunState, TaskInstance, TaskState};
use pitot_model::text::suggest;

impl ActiveRun {
    /// The slots that `names` mean, each a task, a group or a mapped instance. No names mean every task.
    pub fn select(&self, names: &[Name]) -> Result<BTreeSet<InstanceIndex>, Refusal> {
        let dag = &self.plan.dag;
        let mut slots = BTreeSet::from_iter((0..dag.tasks.len() as InstanceIndex).filter(|_| names.is_empty()));
        for name in names {
            let found = self
                .slot_labelled(name)
                .map_or_else(|| self.plan.tasks_named(name), |instance_index| vec![instance_index]);
            if found.is_empty() {
                let hint = suggest(name, dag.tasks.iter().map(|task| &*task.id));
                return Err(Refusal::NotFound(format!("run {} has no task {name:?}{hint}", self.record.run_id)));
            }
            slots.extend(found);
        }
        Ok(slots)
    }

    /// Puts the instances of each expanded task in place of the task.
    pub fn instances_of(&self, slots: BTreeSet<InstanceIndex>) -> BTreeSet<InstanceIndex> {
        let instances = |instance_index| {
            Some(self.mapped_slots(instance_index).to_vec())
                .filter(|all| !all.is_empty())
                .unwrap_or(vec![instance_index])
        };
        slots.into_iter().flat_map(instances).collect()
    }

    pub fn task_of(&self, instance_index: InstanceIndex) -> u32 {
        self.instances.get(instance_index as usize).map_or(instance_index, |instance| instance.record.task)
    }

    pub fn labels(&self, slots: &BTreeSet<InstanceIndex>) -> Vec<Name> {
        let label = |&instance_index: &InstanceIndex| match self.has_started() {
            true => self.label(instance_index),
            false => self.plan.dag.tasks[instance_index as usize].id.clone(),
        };
        slots.iter().map(label).collect()
    }

    /// The instances downstream of `slots` that were cut short. They resume when `slots` are cleared or marked a success.
    pub fn cut_short_below(&self, slots: &BTreeSet<InstanceIndex>) -> BTreeSet<InstanceIndex> {
        if !self.has_started() {
            return BTreeSet::new();
        }
        let below = self.plan.descendants(slots.iter().map(|&instance_index| self.task_of(instance_index)));
        let mut instances = self.instances_of(below.collect());
        instances.retain(|&instance_index| self.instance(instance_index).was_cut_short());
        instances
    }

    /// The instances that `clear` sends back to `none`, if the run goes on under `next_plan`.
    fn to_clear(&self, clear: &Clear, next_plan: &Plan) -> Result<BTreeSet<InstanceIndex>, Refusal> {
        let mut slots = self.select(&clear.tasks)?;
        let named = BTreeSet::from_iter(slots.iter().map(|&instance_index| self.task_of(instance_index)));
        // An edge of either version counts, so that a task runs again after one that the fix has put before it.
        for plan in [&*self.plan, next_plan] {
            let named = || named.iter().filter_map(|&task| plan.counterpart(&self.plan, task));
            let downstream = plan.descendants(named().filter(|_| clear.downstream));
            let upstream = plan.ancestors(named().filter(|_| clear.upstream));
            slots.extend(downstream.chain(upstream).filter_map(|task| self.plan.counterpart(plan, task)));
        }
        if clear.only_failed && self.has_started() {
            slots = self.instances_of(slots);
            slots.retain(|&instance_index| self.instance(instance_index).outcome_for_others().is_failure());
        }
        if slots.is_empty() {
            return Ok(slots);
        }
        slots.extend(self.cut_short_below(&slots));
        slots.extend(self.unable_to_go_on_under(next_plan));
        slots.extend(Vec::from_iter(
            slots.iter().flat_map(|&instance_index| self.plan.scaffolding(self.task_of(instance_index))),
        ));
        Ok(slots)
    }
}

impl Engine {
    pub(super) fn clear(&mut self, key: RunKey, clear: &Clear) -> Result<Affected, Refusal> {
        let run = self.run(key);
        let entry = &self.dags[&run.record.dag];
        if clear.latest_version && entry.is_outdated {
            return Err(Refusal::Conflict(format!(
                "{} has an error, so the latest version of DAG {} is not loaded; `pitot dags problems` shows it. \
                 Fix the file, or clear with --latest-version=false to run the old code again",
                entry.record.file, entry.record.id
            )));
        }
        let next_plan = if clear.latest_version { &entry.plan } else { &run.plan };
        let slots = run.to_clear(clear, next_plan)?;
        let mut affected = Affected { dry_run: clear.dry_run, ..Affected::default() };
        if slots.is_empty() {
            return Ok(affected);
        }
        affected.runs = 1;
        affected.tasks = run.labels(&slots);
        affected.tasks.extend(next_plan.tasks_added_since(&run.plan));
        if !clear.dry_run {
            self.rerun(key, &slots, clear.latest_version);
        }
        Ok(affected)
    }

    pub(super) fn rerun(&mut self, key: RunKey, slots: &BTreeSet<InstanceIndex>, latest_version: bool) {
        if self.run(key).has_started() {
            // Instances first: resetting a whole mapped task then removes them all.
            slots.iter().rev().for_each(|&instance_index| self.reset(key, instance_index));
            if latest_version {
                self.move_to_latest_version(key);
            }
        }
        self.carry_on(key);
    }

    /// Sends an instance back to `none`, with its history kept and its retries renewed.
    pub(super) fn reset(&mut self, key: RunKey, instance_index: InstanceIndex) {
        for instance in self.run(key).mapped_slots(instance_index).to_vec() {
            self.retire_try(key, instance, TaskState::Removed, "cleared");
            self.set_output(key, instance, None);
        }
        self.retire_try(key, instance_index, TaskState::None, "cleared");
        self.reopen_mapping(key, instance_index);
        let label = self.run(key).label(instance_index);
        let is_own = |decider: &str| decider == &*label || decider.split('[').next() == Some(&label);
        self.run_to_change(key).record.detail.skips.retain(|decider, _| !is_own(decider));
    }

    /// Moves an instance's latest try into the history as it ended. A try that is under way ends as failed, by `cause`.
    pub(super) fn retire_try(&mut self, key: RunKey, instance_index: InstanceIndex, next: TaskState, cause: &str) {
        let mut row = self.run(key).row(instance_index);
        let TaskInstance { state, try_number, cleared_at_try, .. } = row.instance;
        if try_number > cleared_at_try && state != TaskState::UpForRetry {
            if !state.is_finished() {
                row.instance.state = TaskState::Failed;
                row.instance.ended_at = Some(self.now);
                row.instance.note = Some(cause.into());
            }
            self.batch.changes.past_tries.push(row);
        }
        self.interrupt(key, instance_index);
        if state != next {
            self.set_task_state(key, instance_index, next, None);
        }
        let instance = self.instance_to_change(key, instance_index);
        instance.cleared_at_try = try_number;
        instance.first_started_at = None;
        instance.started_at = None;
        instance.worker = None;
    }

    /// A mapped task runs again as soon as one of its instances does.
    pub(super) fn reopen_mapping(&mut self, key: RunKey, instance_index: InstanceIndex) {
        let run = self.run(key);
        let TaskInstance { task, map_index, .. } = *run.instance(instance_index);
        if map_index.is_some() && run.instance(task).state.is_finished() {
            self.set_task_state(key, task, TaskState::Running, None);
        }
    }

    /// Lets a run go on from states that were set by hand.
    pub(super) fn carry_on(&mut self, key: RunKey) {
        let now = self.now;
        let run = self.run_to_change(key);
        let started = run.has_started();
        let state = run.record.state;
        run.recount();
        if state == RunState::Running {
            self.resume_tasks(key);
            self.finish_if_done(key);
        } else if started && run.unfinished == 0 {
            run.record.detail.note = None;
            self.conclude(key);
        } else if state.is_finished() {
            run.record.detail.note = None;
            // An SLA that fell due while the run was finished was not missed.
            run.record.detail.slas_judged = Some(now);
            self.set_run_state(key, RunState::Queued);
            if !started {
                self.run_mut(key).plan = self.dags[&self.run(key).record.dag].plan.clone();
                self.await_requirements(key);
            }
        }
        self.review_queued(key);
    }
}
