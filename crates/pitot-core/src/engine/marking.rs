//! Marking tasks and runs as a success or as failed, by hand.

use std::collections::{BTreeMap, BTreeSet};

use super::{Engine, Mark, Refusal, Touched};
use crate::Name;
use crate::record::{Emission, EndedBy, RunKey, RunState, Slot, Success, TaskState};

const BY_HAND: &str = "marked by hand";

impl Engine {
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
            let Some(instance) = run.instances.get(slot as usize).map(|instance| &instance.record) else { return true };
            let chose_to_skip = instance.outcome_for_others() == TaskState::Skipped;
            let left_alone =
                if fails_run { instance.state.is_finished() } else { mark.tasks.is_empty() && chose_to_skip };
            instance.state != state && !left_alone
        });
        let touched = Touched { runs: 1, tasks: run.labels(&slots), dry_run: mark.dry_run, ..Touched::default() };
        let has_failed = run.record.state == RunState::Failed;
        if mark.dry_run || (fails_run && has_failed) || (slots.is_empty() && !mark.tasks.is_empty()) {
            return Ok(touched);
        }
        if fails_run {
            self.fail_run_early(key, BY_HAND, TaskState::Failed);
            self.alert_run_end(key);
            return Ok(touched);
        }
        self.lay_out_tasks(key);
        self.retain_needs(key, |_| false);
        if state == TaskState::Success {
            self.revive_below(key, &slots);
        }
        self.prepare_marks(key, &slots);
        for &slot in &slots {
            let outlets = outlets.remove(&self.run(key).label(slot)).unwrap_or_default();
            match state {
                TaskState::Success => self.succeed(key, slot, Success { outlets, ..Success::default() }, Some(BY_HAND)),
                _ => self.fail(key, slot, BY_HAND),
            }
            self.instance_to_change(key, slot).ended_by = Some(EndedBy::Mark);
        }
        self.carry_on(key);
        Ok(touched)
    }

    /// Clears the tasks downstream of `slots` that never ran for want of them.
    fn revive_below(&mut self, key: RunKey, slots: &BTreeSet<Slot>) {
        let run = self.run(key);
        let below = run.plan.descendants(slots.iter().map(|&slot| run.task_of(slot)));
        let mut revived = run.cut_short_below(slots);
        revived.extend(below.filter(|&slot| run.instance(slot).state == TaskState::UpstreamFailed));
        revived.into_iter().rev().for_each(|slot| self.reset(key, slot));
    }

    /// Makes the instances unfinished, so that they can end by the usual path. Their tries stay as they were.
    fn prepare_marks(&mut self, key: RunKey, slots: &BTreeSet<Slot>) {
        for &slot in slots {
            self.retire_try(key, slot, TaskState::None, "stopped, since the task was marked by hand");
            self.instance_to_change(key, slot).serial += 1;
            self.reopen_mapping(key, slot);
        }
        self.run_mut(key).recount();
    }
}
