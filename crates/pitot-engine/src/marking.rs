//! Marking tasks and runs as a success or as failed, by hand.

use std::collections::{BTreeMap, BTreeSet};

use super::{Affected, Engine, Mark, Refusal};
use pitot_model::Name;
use pitot_model::record::{Emission, EndedBy, InstanceIndex, RunKey, RunState, Success, TaskState};

const BY_HAND: &str = "marked by hand";

impl Engine {
    pub(super) fn mark(
        &mut self,
        key: RunKey,
        mark: &Mark,
        mut outlets: BTreeMap<Name, Vec<Emission>>,
    ) -> Result<Affected, Refusal> {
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
        slots.retain(|&instance_index| {
            let Some(instance) = run.instances.get(instance_index as usize).map(|instance| &instance.record) else {
                return true;
            };
            let chose_to_skip = instance.outcome_for_others() == TaskState::Skipped;
            let left_alone =
                if fails_run { instance.state.is_finished() } else { mark.tasks.is_empty() && chose_to_skip };
            instance.state != state && !left_alone
        });
        let affected = Affected { runs: 1, tasks: run.labels(&slots), dry_run: mark.dry_run, ..Affected::default() };
        let has_failed = run.record.state == RunState::Failed;
        if mark.dry_run || (fails_run && has_failed) || (slots.is_empty() && !mark.tasks.is_empty()) {
            return Ok(affected);
        }
        if fails_run {
            self.fail_run_early(key, BY_HAND, TaskState::Failed);
            self.alert_run_end(key);
            return Ok(affected);
        }
        self.lay_out_tasks(key);
        self.retain_needs(key, |_| false);
        if state == TaskState::Success {
            self.revive_below(key, &slots);
        }
        self.prepare_marks(key, &slots);
        for &instance_index in &slots {
            let outlets = outlets.remove(&self.run(key).label(instance_index)).unwrap_or_default();
            match state {
                TaskState::Success => {
                    self.succeed(key, instance_index, Success { outlets, ..Success::default() }, Some(BY_HAND))
                }
                _ => self.fail(key, instance_index, BY_HAND),
            }
            self.instance_to_change(key, instance_index).ended_by = Some(EndedBy::Mark);
        }
        self.carry_on(key);
        Ok(affected)
    }

    /// Clears the tasks downstream of `slots` that never ran for want of them.
    fn revive_below(&mut self, key: RunKey, slots: &BTreeSet<InstanceIndex>) {
        let run = self.run(key);
        let below = run.plan.descendants(slots.iter().map(|&instance_index| run.task_of(instance_index)));
        let mut revived = run.cut_short_below(slots);
        revived.extend(below.filter(|&instance_index| run.instance(instance_index).state == TaskState::UpstreamFailed));
        revived.into_iter().rev().for_each(|instance_index| self.reset(key, instance_index));
    }

    /// Makes the instances unfinished, so that they can end by the usual path. Their tries stay as they were.
    fn prepare_marks(&mut self, key: RunKey, slots: &BTreeSet<InstanceIndex>) {
        for &instance_index in slots {
            self.retire_try(key, instance_index, TaskState::None, "stopped, since the task was marked by hand");
            self.instance_to_change(key, instance_index).serial += 1;
            self.reopen_mapping(key, instance_index);
        }
        self.run_mut(key).recount();
    }
}
