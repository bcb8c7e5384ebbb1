//! The commands that set task states by hand: clear, which runs tasks again, and mark, which ends them.

use std::collections::{BTreeMap, BTreeSet};

use pitot_model::Name;
use pitot_model::record::{Emission, EndedBy, InstanceIndex, RunKey, RunState, Success, TaskInstance, TaskState};
use pitot_model::scheduling::{Affected, Clear, Mark, Refusal};
use serde_json::json;

use super::checks;
use super::contract::Contract;
use crate::{Engine, alerts};

const BY_HAND: &str = pitot_model::record::Run::MARKED_BY_HAND;

impl Engine {
    pub(super) fn clear(&mut self, key: RunKey, clear: &Clear, contract: &Contract) -> Result<Affected, Refusal> {
        let run = &self.runs[key];
        let entry = &self.catalog[&run.record.dag];
        checks::has_its_events(entry, &run.record)?;
        let next_plan = if clear.latest_version {
            checks::has_latest_version(entry)?;
            entry.plan()
        } else {
            &run.plan
        };
        let selected = run.select_to_clear(clear, next_plan)?;
        let mut affected = Affected { dry_run: clear.dry_run, ..Affected::default() };
        if !selected.is_empty() {
            affected.runs = 1;
            affected.tasks = run.labels(&selected);
            let cleared = BTreeSet::from_iter(affected.tasks.iter().cloned());
            affected.tasks.extend(next_plan.tasks_added_since(&run.plan).filter(|task| !cleared.contains(task)));
            let tasks = run.plan.dag.tasks.iter().map(|task| task.id.clone());
            affected.removed = tasks.filter(|task| !next_plan.index.contains_key(task)).collect();
        }
        let facts = json!(["clear", key, run.record.detail.reworked_at, affected.tasks, affected.removed]);
        affected.preview = contract.check(facts, clear.dry_run)?;
        if !clear.dry_run && !selected.is_empty() {
            self.rerun(key, &selected, clear.latest_version);
        }
        Ok(affected)
    }

    pub(super) fn mark(
        &mut self,
        key: RunKey,
        mark: &Mark,
        mut outlets: BTreeMap<Name, Vec<Emission>>,
        contract: &Contract,
    ) -> Result<Affected, Refusal> {
        let state = match mark.state {
            RunState::Success => TaskState::Success,
            RunState::Failed => TaskState::Failed,
            other @ (RunState::Queued | RunState::Running) => {
                return Err(Refusal::Invalid(format!("mark as success or failed, not {other}; clear runs it again")));
            }
        };
        let run = &self.runs[key];
        let selected = run.select_to_mark(&mark.tasks, state)?;
        checks::mark_keeps_requirements(run, &selected, &self.requirements)?;
        if !mark.tasks.is_empty() {
            checks::has_its_events(&self.catalog[&run.record.dag], &run.record)?;
        }
        let mut affected =
            Affected { runs: 1, tasks: run.labels(&selected), dry_run: mark.dry_run, ..Affected::default() };
        let facts = if mark.tasks.is_empty() {
            // Tasks that end meanwhile do not count as a change, or a busy run could never be marked.
            json!(run.record.state.is_finished())
        } else {
            affected.also_run = run.labels(&run.let_run_by_mark(&selected, state));
            json!([affected.tasks, affected.also_run])
        };
        affected.preview =
            contract.check(json!(["mark", key, run.record.detail.reworked_at, state, facts]), mark.dry_run)?;
        let fails_run = mark.tasks.is_empty() && state == TaskState::Failed;
        let has_failed = run.record.state == RunState::Failed;
        if mark.dry_run || (fails_run && has_failed) || (selected.is_empty() && !mark.tasks.is_empty()) {
            return Ok(affected);
        }
        if fails_run {
            self.runs.edit(key).record.detail.in_airflow = false;
            self.fail_run_early(key, BY_HAND, TaskState::Failed);
            alerts::run_ended(&self.runs[key], None, self.now, &mut self.batch);
            return Ok(affected);
        }
        let run = self.runs.edit(key);
        let may_lack_data = self.requirements.is_waiting(key) || run.record.state.is_finished();
        run.record.detail.owes_requirements |= may_lack_data && !run.has_started();
        self.create_instances(key);
        if state == TaskState::Success {
            let blocked = self.runs[key].blocked_below(&selected);
            self.reset_all(key, &blocked);
        }
        self.prepare_marks(key, &selected);
        for &index in &selected {
            if state == TaskState::Success {
                let outlets = outlets.remove(&self.runs[key].label(index)).unwrap_or_default();
                self.succeed(key, index, Success { outlets, ..Success::default() }, Some(BY_HAND));
            } else {
                self.fail(key, index, BY_HAND);
            }
            self.runs.edit_instance(key, index).ended_by = Some(EndedBy::Mark);
        }
        self.continue_run(key);
        Ok(affected)
    }

    /// Makes instances unfinished, so that a mark can end them by the usual path. Their tries are kept as they were.
    fn prepare_marks(&mut self, key: RunKey, indices: &BTreeSet<InstanceIndex>) {
        for &index in indices {
            self.archive_try(key, index, TaskState::None, "stopped, since the task was marked by hand");
            self.runs.edit_instance(key, index).serial += 1;
            self.reopen_mapped_task(key, index);
        }
        self.runs.get_mut(key).recount();
    }

    pub(crate) fn rerun(&mut self, key: RunKey, indices: &BTreeSet<InstanceIndex>, latest_version: bool) {
        if self.runs[key].has_started() {
            self.reset_all(key, indices);
            if latest_version {
                self.move_to_latest_version(key);
            }
        }
        self.continue_run(key);
    }

    /// Sends instances back to `none`, with their history kept and their retries renewed.
    fn reset_all(&mut self, key: RunKey, indices: &BTreeSet<InstanceIndex>) {
        // Mapped instances have the highest indices and must go first, since resetting their task removes them all.
        for &index in indices.iter().rev() {
            let mapped_instances = self.runs[key].mapped_instances(index).to_vec();
            for mapped in mapped_instances {
                self.archive_try(key, mapped, TaskState::Removed, "cleared");
                self.batch.set_output(&self.runs[key], mapped, None);
            }
            self.archive_try(key, index, TaskState::None, "cleared");
            self.reopen_mapped_task(key, index);
            self.runs.edit(key).forget_skips_of(index);
        }
    }

    /// Moves an instance's latest try into the history, and gives the instance the state `next`. A try that is under
    /// way is killed, and recorded as failed with the note `cause`.
    fn archive_try(&mut self, key: RunKey, index: InstanceIndex, next: TaskState, cause: &str) {
        let mut row = self.runs[key].row(index);
        let TaskInstance { state, try_number, cleared_at_try, .. } = row.instance;
        // The try before a retry went into the history when it failed.
        if try_number > cleared_at_try && state != TaskState::UpForRetry {
            if !state.is_finished() {
                row.instance.state = TaskState::Failed;
                row.instance.ended_at = Some(self.now);
                row.instance.note = Some(cause.into());
            }
            self.batch.add_past_try(row);
        }
        self.kill_if_running(key, index);
        if state != next {
            self.set_task_state(key, index, next, None);
        }
        let instance = self.runs.edit_instance(key, index);
        instance.cleared_at_try = try_number;
        instance.first_started_at = None;
        instance.started_at = None;
        instance.worker = None;
    }

    /// Sets a finished mapped task running again, if `index` is one of its instances.
    fn reopen_mapped_task(&mut self, key: RunKey, index: InstanceIndex) {
        let run = &self.runs[key];
        let TaskInstance { task, map_index, .. } = *run.instance(index);
        if map_index.is_some() && run.instance(task).state.is_finished() {
            self.set_task_state(key, task, TaskState::Running, None);
        }
    }

    /// Lets a run go on from task states that were set by hand. A finished run with work to do is queued again.
    fn continue_run(&mut self, key: RunKey) {
        let run = self.runs.edit(key);
        let has_started = run.has_started();
        let state = run.record.state;
        run.record.detail.reworked_at = Some(self.now);
        self.catalog.dag_mut(&run.record.dag).runs.note_change(run);
        run.record.detail.in_airflow = false;
        run.recount();
        if state == RunState::Running {
            self.resume_tasks(key);
            self.finish_if_done(key);
        } else if has_started && run.unfinished() == 0 {
            run.record.detail.note = None;
            run.record.detail.cancelled = false;
            self.finish_run(key);
        } else if state.is_finished() {
            run.record.detail.note = None;
            run.record.detail.cancelled = false;
            // An SLA that fell due while the run was finished was not missed.
            run.record.detail.slas_judged = Some(self.now);
            if !has_started {
                run.plan = self.catalog[&run.record.dag].plan().clone();
            }
            self.set_run_state(key, RunState::Queued);
        }
        let run = &self.runs[key];
        if run.record.state == RunState::Queued && (!has_started || run.record.detail.owes_requirements) {
            self.requirements.begin_waiting(run, &mut self.batch);
        }
        self.review_queued(key);
    }

    /// Moves a run that has started to its DAG's latest version and commit. Tasks keep their states by id, and new tasks start
    /// from `none`.
    fn move_to_latest_version(&mut self, key: RunKey) {
        let dag = self.runs[key].record.dag.clone();
        let plan = self.catalog[&dag].plan().clone();
        self.runs.edit(key).record.detail.revision = self.catalog.revision_of(&dag);
        if self.runs[key].plan.version == plan.version {
            return;
        }
        for index in self.runs[key].indices() {
            self.detach_instance(key, index);
        }
        let dropped = self.catalog.dag_mut(&dag).runs.update(self.runs.edit(key), |run| run.change_version(plan));
        self.dags_to_review.insert(dag);
        // The next run may have waited for a task that this one no longer has.
        self.followers.wake(key, None, &self.runs, &mut self.to_evaluate);
        self.batch.replace_task_rows(key, dropped);
        for index in self.runs[key].indices() {
            self.attach_instance(key, index);
        }
        if self.runs[key].record.state == RunState::Running {
            self.followers.find_previous(&self.runs[key], &mut self.batch);
            self.arm_run(key);
        }
    }

    /// Releases all that refers to an instance by its index, which a change of version is about to change.
    fn detach_instance(&mut self, key: RunKey, index: InstanceIndex) {
        let state = self.runs[key].instance(index).state;
        if state == TaskState::Queued {
            // No worker has been granted the instance, so it is assigned anew within the same try.
            self.set_task_state(key, index, TaskState::Scheduled, None);
        } else {
            self.stop_waiting_in(key, index, state);
            self.dispatch.release_slot(self.runs.get_mut(key), index, &self.catalog);
        }
    }

    /// Stores an instance under its new index, and undoes [`Self::detach_instance`] for the states that
    /// [`Self::resume_tasks`] does not cover.
    fn attach_instance(&mut self, key: RunKey, index: InstanceIndex) {
        let instance = self.runs.edit_instance(key, index);
        if instance.is_on_a_worker() {
            self.dispatch.hold_slot(self.runs.get_mut(key), index, &self.catalog);
        } else if instance.state == TaskState::Deferred {
            self.batch.begin_wait(self.runs[key].attempt(index));
        }
    }
}
