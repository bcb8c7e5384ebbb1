//! Whether an instance may start, by its trigger rule, its setups and, in a mapped group, its own index upstream.

use super::active_run::ActiveRun;
use crate::definition::{Role, Tally, TriggerRule, Verdict};
use crate::record::Slot;

impl ActiveRun {
    pub fn verdict(&self, slot: Slot) -> Verdict {
        let task = self.task(slot);
        if task.trigger_rule != TriggerRule::Always {
            let indirect = task.setups.iter().filter(|setup| task.upstream.binary_search(setup).is_err());
            match TriggerRule::AllSuccess.judge(self.tally(slot, indirect.copied(), Tally::default())) {
                Verdict::Run => {}
                held_back => return held_back,
            }
        }
        match task.trigger_rule.judge(self.upstream_of(slot)) {
            Verdict::Run if task.trigger_rule == TriggerRule::AllDoneSetupSuccess => {
                let setups = task.upstream.iter().filter(|&&parent| self.task(parent).role == Role::Setup);
                TriggerRule::OneSuccess.judge(self.tally(slot, setups.copied(), Tally::default()))
            }
            verdict => verdict,
        }
    }

    /// Parents in the same mapped group are counted here, and all others as they end.
    fn upstream_of(&self, slot: Slot) -> Tally {
        let index = self.instance(slot).task;
        let counted = self.instances[index as usize].upstream;
        match self.task(slot).mapped_group {
            None => counted,
            Some(_) => self.tally(slot, self.plan.parents_in_step(index), counted),
        }
    }

    fn tally(&self, slot: Slot, parents: impl Iterator<Item = u32>, mut tally: Tally) -> Tally {
        for parent in parents {
            let twin = self.twin(slot, parent).unwrap_or(parent);
            tally.total += 1;
            tally.count(self.instance(twin).outcome_for_others());
        }
        tally
    }

    /// The instance of `task` that has the same index in the same mapped group as the one at `slot`.
    pub fn twin(&self, slot: Slot, task: u32) -> Option<Slot> {
        let instance = self.instance(slot);
        let index = instance.map_index.filter(|_| self.plan.in_step(instance.task, task))?;
        self.mapped_slots(task).get(index as usize).copied()
    }

    /// How many instances a task of a mapped group has, if one before it in that group has been expanded.
    pub fn size_of_group(&self, slot: Slot) -> Option<usize> {
        let is_whole = self.instance(slot).map_index.is_none() && self.task(slot).mapped_group.is_some();
        let mut sizes =
            is_whole.then(|| self.plan.parents_in_step(slot))?.map(|parent| self.mapped_slots(parent).len());
        sizes.find(|size| *size > 0)
    }

    /// Whether the run's end is a failure. Teardowns hide neither a failure before them nor add one of their own.
    pub fn has_failed(&self) -> bool {
        let counts = |task: u32| self.task(task).role != Role::Teardown;
        let last =
            |&task: &u32| counts(task) && !self.plan.downstream[task as usize].iter().any(|&child| counts(child));
        (0..self.plan.downstream.len() as u32).filter(last).any(|task| self.instance(task).state.is_failure())
    }
}
