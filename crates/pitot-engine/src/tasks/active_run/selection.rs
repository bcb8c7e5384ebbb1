//! Works out which instances a command means. In a run that has not started, an index stands for a task.

use std::collections::BTreeSet;

use pitot_model::Name;
use pitot_model::definition::TriggerRule;
use pitot_model::record::{InstanceIndex, TaskState};
use pitot_model::scheduling::{Clear, Refusal};
use pitot_model::text::suggest;

use super::ActiveRun;
use crate::catalog::Plan;

impl ActiveRun {
    /// Returns the instances that `names` mean, with each expanded task replaced by its instances.
    pub fn select_instances(&self, names: &[Name]) -> Result<BTreeSet<InstanceIndex>, Refusal> {
        Ok(self.with_mapped_instances(self.select(names)?))
    }

    pub fn labels(&self, indices: &BTreeSet<InstanceIndex>) -> Vec<Name> {
        indices.iter().map(|&index| self.label(index)).collect()
    }

    /// Returns the instances that `clear` sends back to `none`, if the run goes on under `next_plan`.
    pub fn select_to_clear(&self, clear: &Clear, next_plan: &Plan) -> Result<BTreeSet<InstanceIndex>, Refusal> {
        let mut selected = self.select(&clear.tasks)?;
        let named = BTreeSet::from_iter(selected.iter().map(|&index| self.task_of(index)));
        // An edge of either version counts, so that a task runs again after one that the new version puts before it.
        for plan in [&*self.plan, next_plan] {
            let named = || named.iter().filter_map(|&task| plan.counterpart(&self.plan, task));
            let downstream = plan.descendants(named().filter(|_| clear.downstream));
            let upstream = plan.ancestors(named().filter(|_| clear.upstream));
            selected.extend(downstream.chain(upstream).filter_map(|task| self.plan.counterpart(plan, task)));
        }
        if clear.only_failed && self.has_started() {
            selected = self.with_mapped_instances(selected);
            selected.retain(|&index| self.instance(index).outcome_for_others().is_failure());
        }
        if selected.is_empty() {
            return Ok(selected);
        }
        selected.extend(self.cut_short_below(&selected));
        selected.extend(self.unable_to_go_on_under(next_plan));
        let tasks = BTreeSet::from_iter(selected.iter().map(|&index| self.task_of(index)));
        selected.extend(tasks.into_iter().flat_map(|task| self.plan.setups_and_teardowns(task)));
        Ok(selected)
    }

    /// Returns the instances that change when the tasks `names` are marked as `state`. No names mean the whole run:
    /// marking it as failed leaves its finished instances alone, and marking it as a success leaves the skipped ones.
    pub fn select_to_mark(&self, names: &[Name], state: TaskState) -> Result<BTreeSet<InstanceIndex>, Refusal> {
        let mut selected = self.select_instances(names)?;
        selected.retain(|&index| {
            let Some(instance) = self.get_instance(index) else { return true };
            let is_kept_in_whole_run = match state == TaskState::Failed {
                true => instance.state.is_finished(),
                false => instance.outcome_for_others() == TaskState::Skipped,
            };
            let is_left_alone = names.is_empty() && is_kept_in_whole_run;
            instance.state != state && !is_left_alone
        });
        Ok(selected)
    }

    /// Returns the other instances that may run because `marked` are given `state`.
    pub fn let_run_by_mark(&self, marked: &BTreeSet<InstanceIndex>, state: TaskState) -> BTreeSet<InstanceIndex> {
        let below = BTreeSet::from_iter(self.plan.descendants(marked.iter().map(|&index| self.task_of(index))));
        // A mark starts a run that has not started.
        let mut tasks = match self.has_started() {
            true => below.clone(),
            false => BTreeSet::from_iter(0..self.plan.dag.tasks.len() as InstanceIndex),
        };
        tasks.retain(|&task| self.get_instance(task).is_none_or(|instance| instance.state == TaskState::None));
        if state == TaskState::Failed {
            // A failure holds back the tasks below it, down to those with a trigger rule of their own.
            let has_own_rule = |task: &u32| self.plan.dag.tasks[*task as usize].trigger_rule != TriggerRule::AllSuccess;
            let mut free = BTreeSet::from_iter(below.iter().copied().filter(has_own_rule));
            free.extend(self.plan.descendants(free.clone().into_iter()));
            tasks.retain(|task| !below.contains(task) || free.contains(task));
        } else if self.has_started() {
            tasks.extend(self.blocked_below(marked));
        }
        &tasks - marked
    }

    /// Returns the instances downstream of `indices` that were cut short or are `upstream_failed`.
    pub fn blocked_below(&self, indices: &BTreeSet<InstanceIndex>) -> BTreeSet<InstanceIndex> {
        let below = self.plan.descendants(indices.iter().map(|&index| self.task_of(index)));
        let mut blocked = self.cut_short_below(indices);
        blocked.extend(below.filter(|&task| self.instance(task).state == TaskState::UpstreamFailed));
        blocked
    }

    /// Returns the instances downstream of `indices` that were cut short. They resume when `indices` are cleared or
    /// marked as a success.
    fn cut_short_below(&self, indices: &BTreeSet<InstanceIndex>) -> BTreeSet<InstanceIndex> {
        if !self.has_started() {
            return BTreeSet::new();
        }
        let below = self.plan.descendants(indices.iter().map(|&index| self.task_of(index)));
        let mut instances = self.with_mapped_instances(below.collect());
        instances.retain(|&index| self.instance(index).was_cut_short());
        instances
    }

    /// Returns the indices that `names` mean, each a task, a group or a mapped instance. No names mean every task.
    fn select(&self, names: &[Name]) -> Result<BTreeSet<InstanceIndex>, Refusal> {
        let tasks = &self.plan.dag.tasks;
        if names.is_empty() {
            return Ok((0..tasks.len() as InstanceIndex).collect());
        }
        let mut selected = BTreeSet::new();
        for name in names {
            let found = self.index_of_label(name).map_or_else(|| self.plan.tasks_named(name), |index| vec![index]);
            if found.is_empty() {
                let hint = suggest(name, tasks.iter().map(|task| &*task.id));
                return Err(Refusal::NotFound(format!("run {} has no task {name:?}{hint}", self.record.run_id)));
            }
            selected.extend(found);
        }
        Ok(selected)
    }

    /// Replaces each expanded task by its instances.
    fn with_mapped_instances(&self, indices: BTreeSet<InstanceIndex>) -> BTreeSet<InstanceIndex> {
        let instances = |index: InstanceIndex| match self.mapped_instances(index) {
            [] => vec![index],
            mapped => mapped.to_vec(),
        };
        indices.into_iter().flat_map(instances).collect()
    }

    pub(super) fn task_of(&self, index: InstanceIndex) -> u32 {
        self.get_instance(index).map_or(index, |instance| instance.task)
    }
}
