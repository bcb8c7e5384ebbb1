//! Clearing tasks so that they run again, and marking them by hand.

use std::collections::{BTreeMap, BTreeSet};

use super::active_run::ActiveRun;
use super::{Clear, Engine, Mark, OutputKey, Refusal, Touched};
use crate::Name;
use crate::record::{Emission, RunKey, RunState, Slot, Success, TaskRun, TaskState};
use crate::text::suggest;

const BY_HAND: &str = "marked by hand";

impl ActiveRun {
    /// The slots that `names` mean, each a task, a group or a mapped instance. No names mean every task.
    pub fn select(&self, names: &[Name]) -> Result<BTreeSet<Slot>, Refusal> {
        let dag = &self.plan.dag;
        let mut slots = BTreeSet::from_iter((0..dag.tasks.len() as Slot).filter(|_| names.is_empty()));
        for name in names {
            let found = self.slot_labelled(name).map_or_else(|| self.plan.tasks_named(name), |slot| vec![slot]);
            if found.is_empty() {
                let hint = suggest(name, dag.tasks.iter().map(|task| &*task.id));
                return Err(Refusal::NotFound(format!("run {} has no task {name:?}{hint}", self.record.run_id)));
            }
            slots.extend(found);
        }
        Ok(slots)
    }

    /// Puts the instances of each expanded task in place of the task.
    pub fn instances_of(&self, slots: BTreeSet<Slot>) -> BTreeSet<Slot> {
        let instances =
            |slot| Some(self.mapped_slots(slot).to_vec()).filter(|all| !all.is_empty()).unwrap_or(vec![slot]);
        slots.into_iter().flat_map(instances).collect()
    }

    /// Whether an instance was skipped only because its run was failed before its time, which gave both their note.
    fn was_cut_short(&self, slot: Slot) -> bool {
        let (instance, note) = (self.instance(slot), &self.record.detail.note);
        self.record.state == RunState::Failed
            && instance.state == TaskState::Skipped
            && note.is_some()
            && instance.note == *note
    }

    fn task_of(&self, slot: Slot) -> u32 {
        self.instances.get(slot as usize).map_or(slot, |instance| instance.record.task)
    }

    fn labels(&self, slots: &BTreeSet<Slot>) -> Vec<Name> {
        let label = |&slot: &Slot| match self.has_started() {
            true => self.label(slot),
            false => self.plan.dag.tasks[slot as usize].id.clone(),
        };
        slots.iter().map(label).collect()
    }
}

fn marked(flags: Vec<bool>) -> impl Iterator<Item = Slot> {
    (0..).zip(flags).filter_map(|(slot, flag)| flag.then_some(slot))
}

impl Engine {
    pub(super) fn clear(&mut self, key: RunKey, clear: &Clear) -> Result<Touched, Refusal> {
        let run = self.run(key);
        if clear.latest_version && !run.record.state.is_finished() {
            return Err(Refusal::Conflict(
                "only a finished run can move to the latest version; cancel it first".into(),
            ));
        }
        let mut slots = run.select(&clear.tasks)?;
        let (plan, tasks) = (&run.plan, Vec::from_iter(slots.iter().map(|&slot| run.task_of(slot) as usize)));
        if clear.downstream {
            slots.extend(marked(plan.with_descendants(tasks.iter().flat_map(|&at| plan.downstream[at].clone()))));
        }
        if clear.upstream {
            slots.extend(marked(plan.with_ancestors(tasks.iter().flat_map(|&at| plan.dag.tasks[at].upstream.clone()))));
        }
        if clear.only_failed && run.has_started() {
            slots = run.instances_of(slots);
            slots.retain(|&slot| run.instance(slot).state.is_failure() || run.was_cut_short(slot));
        }
        slots.extend(Vec::from_iter(slots.iter().flat_map(|&slot| plan.scaffolding(run.task_of(slot)))));
        let runs = usize::from(!slots.is_empty());
        let touched = Touched { runs, tasks: run.labels(&slots), dry_run: clear.dry_run, ..Touched::default() };
        if !clear.dry_run && !slots.is_empty() {
            self.rerun(key, &slots, clear.latest_version);
        }
        Ok(touched)
    }

    pub(super) fn rerun(&mut self, key: RunKey, slots: &BTreeSet<Slot>, latest_version: bool) {
        if self.run(key).has_started() {
            // Instances first: resetting a whole mapped task then removes them all.
            slots.iter().rev().for_each(|&slot| self.reset(key, slot));
        }
        if latest_version {
            self.move_to_latest_version(key);
        }
        self.carry_on(key);
    }

    /// Sends an instance back to `none`, with its history kept and its retries renewed.
    fn reset(&mut self, key: RunKey, slot: Slot) {
        for instance in self.run(key).mapped_slots(slot).to_vec() {
            self.retire_try(key, instance, TaskState::Removed);
            self.set_output(key, instance, None);
        }
        self.retire_try(key, slot, TaskState::None);
        self.reopen_mapping(key, slot);
        let label = self.run(key).label(slot);
        let is_own = |decider: &str| decider == &*label || decider.split('[').next() == Some(&label);
        self.run_to_change(key).record.detail.skips.retain(|decider, _| !is_own(decider));
    }

    fn retire_try(&mut self, key: RunKey, slot: Slot, next: TaskState) {
        let mut row = self.run(key).row(slot);
        let TaskRun { state, try_number, cleared_at_try, .. } = row.instance;
        if try_number > cleared_at_try && state != TaskState::UpForRetry {
            if !state.is_finished() {
                (row.instance.state, row.instance.ended_at) = (TaskState::Failed, Some(self.now));
                row.instance.note = Some("cleared".into());
            }
            self.batch.changes.past_tries.push(row);
        }
        self.interrupt(key, slot);
        if state != next {
            self.set_task_state(key, slot, next, None);
        }
        let instance = self.instance_to_change(key, slot);
        instance.cleared_at_try = try_number;
        (instance.first_started_at, instance.started_at, instance.worker) = (None, None, None);
    }

    /// A mapped task runs again as soon as one of its instances does.
    fn reopen_mapping(&mut self, key: RunKey, slot: Slot) {
        let run = self.run(key);
        let TaskRun { task, map_index, .. } = *run.instance(slot);
        if map_index.is_some() && run.instance(task).state.is_finished() {
            self.set_task_state(key, task, TaskState::Running, None);
        }
    }

    /// Lays a run out for its DAG's current version. Tasks keep their states by id, and new ones start from `none`.
    fn move_to_latest_version(&mut self, key: RunKey) {
        let plan = self.dags[&self.run(key).record.dag].plan.clone();
        let run = self.run_to_change(key);
        let old_plan = std::mem::replace(&mut run.plan, plan.clone());
        if old_plan.version == plan.version || !run.has_started() {
            return;
        }
        run.record.version = plan.version.clone();
        run.record
            .detail
            .skips
            .retain(|label, _| label.split('[').next().is_some_and(|id| plan.index.contains_key(id)));
        let old = std::mem::take(&mut run.instances);
        // Slots change their meaning, so every serial starts above all that have been used.
        let serial = old.iter().map(|instance| instance.record.serial).max().unwrap_or(0);
        run.lay_out();
        let mut dropped = Vec::new();
        for mut instance in old {
            let old_task = &old_plan.dag.tasks[instance.record.task as usize];
            let same_shape =
                |task: &&u32| plan.dag.tasks[**task as usize].expand.is_some() == old_task.expand.is_some();
            let Some(&task) = plan.index.get(&old_task.id).filter(same_shape) else {
                dropped.push((old_task.id.clone(), instance.record));
                continue;
            };
            instance.record.task = task;
            match instance.record.map_index {
                Some(_) => run.instances.push(instance),
                None => run.instances[task as usize] = instance,
            }
        }
        run.instances.iter_mut().for_each(|instance| instance.record.serial = serial);
        let slots = run.all_slots();
        for (task, TaskRun { state, map_index, .. }) in dropped {
            self.count_task(state, -1);
            self.batch.changes.outputs.insert(OutputKey { run: key, task, map_index, is_item: false }, None);
        }
        self.dirty.tasks.extend(slots.map(|slot| (key, slot)));
        self.batch.changes.relaid_runs.push(key);
    }

    /// Lets a run go on from states that were set by hand.
    fn carry_on(&mut self, key: RunKey) {
        let now = self.now;
        let run = self.run_to_change(key);
        let (started, state) = (run.has_started(), run.record.state);
        if started {
            run.recount();
        }
        if state == RunState::Running {
            self.resume_tasks(key);
            self.finish_if_done(key);
        } else if started && run.unfinished == 0 {
            run.record.detail.note = None;
            self.conclude(key);
        } else if state.is_finished() {
            // An SLA that fell due while the run was finished was not missed.
            (run.record.detail.note, run.record.detail.slas_judged) = (None, Some(now));
            self.set_run_state(key, RunState::Queued);
            if !started {
                self.run_mut(key).plan = self.dags[&self.run(key).record.dag].plan.clone();
                self.await_requirements(key);
            }
            self.review_queued(key);
        }
    }

    pub(super) fn mark(
        &mut self,
        key: RunKey,
        mark: &Mark,
        mut outlets: BTreeMap<Name, Vec<Emission>>,
    ) -> Result<Touched, Refusal> {
        let state = match mark.state {
            RunState::Success => TaskState::Success,
            RunState::Failed => TaskState::Failed,
            other => {
                return Err(Refusal::Invalid(format!("mark as success or failed, not {other}; clear runs it again")));
            }
        };
        let run = self.run(key);
        let fails_run = mark.tasks.is_empty() && state == TaskState::Failed;
        let mut slots = run.instances_of(run.select(&mark.tasks)?);
        slots.retain(|&slot| {
            let current = run.instances.get(slot as usize).map_or(TaskState::None, |instance| instance.record.state);
            let chose_to_skip = current == TaskState::Skipped && !run.was_cut_short(slot);
            let left_alone = if fails_run { current.is_finished() } else { mark.tasks.is_empty() && chose_to_skip };
            current != state && !left_alone
        });
        let touched = Touched { runs: 1, tasks: run.labels(&slots), dry_run: mark.dry_run, ..Touched::default() };
        let has_failed = run.record.state == RunState::Failed;
        if mark.dry_run || (fails_run && has_failed) || (slots.is_empty() && !mark.tasks.is_empty()) {
            return Ok(touched);
        }
        if fails_run {
            self.stop_tasks(key, BY_HAND, TaskState::Failed);
            self.abort_run(key, RunState::Failed, BY_HAND);
            self.alert_run_end(key);
            return Ok(touched);
        }
        self.lay_out_tasks(key);
        self.retain_needs(key, |_| false);
        self.prepare_marks(key, &slots, state);
        for &slot in &slots {
            let outlets = outlets.remove(&self.run(key).label(slot)).unwrap_or_default();
            match state {
                TaskState::Success => self.succeed(key, slot, Success { outlets, ..Success::default() }, Some(BY_HAND)),
                _ => self.fail(key, slot, BY_HAND),
            }
        }
        // By its leaves a cancelled run is a success, which one more failure must not make it.
        if !(has_failed && state == TaskState::Failed && self.run(key).unfinished == 0) {
            self.carry_on(key);
            self.review_queued(key);
        }
        Ok(touched)
    }

    /// Makes the instances unfinished, so that they can end by the usual path. What had failed for want of them is cleared.
    fn prepare_marks(&mut self, key: RunKey, slots: &BTreeSet<Slot>, state: TaskState) {
        let run = self.run(key);
        let below = marked(run.plan.with_descendants(slots.iter().map(|&slot| run.task_of(slot))));
        let starved =
            |slot: &Slot| state == TaskState::Success && run.instance(*slot).state == TaskState::UpstreamFailed;
        Vec::from_iter(below.filter(starved)).into_iter().for_each(|slot| self.reset(key, slot));
        for &slot in slots {
            self.interrupt(key, slot);
            if self.run(key).instance(slot).state != TaskState::None {
                self.set_task_state(key, slot, TaskState::None, None);
            }
            self.instance_to_change(key, slot).serial += 1;
            self.reopen_mapping(key, slot);
        }
        self.run_mut(key).recount();
    }
}
