//! Whether an instance may start, by its trigger rule, its setups and, in a mapped group, its own index upstream.

use super::active_run::ActiveRun;
use pitot_model::definition::{Role, Tally, TriggerRule, Verdict};
use pitot_model::record::InstanceIndex;

impl ActiveRun {
    pub fn verdict(&self, instance_index: InstanceIndex) -> Verdict {
        let task = self.task(instance_index);
        if task.trigger_rule != TriggerRule::Always {
            let indirect = task.setups.iter().filter(|setup| task.upstream.binary_search(setup).is_err());
            match TriggerRule::AllSuccess.judge(self.tally(instance_index, indirect.copied(), Tally::default())) {
                Verdict::Run => {}
                held_back => return held_back,
            }
        }
        match task.trigger_rule.judge(self.upstream_of(instance_index)) {
            Verdict::Run if task.trigger_rule == TriggerRule::AllDoneSetupSuccess => {
                let setups = task.upstream.iter().filter(|&&parent| self.task(parent).role == Role::Setup);
                TriggerRule::OneSuccess.judge(self.tally(instance_index, setups.copied(), Tally::default()))
            }
            verdict => verdict,
        }
    }

    /// Parents in the same mapped group are counted here, and all others as they end.
    fn upstream_of(&self, instance_index: InstanceIndex) -> Tally {
        let index = self.instance(instance_index).task;
        let counted = self.instances[index as usize].upstream;
        match self.task(instance_index).mapped_group {
            None => counted,
            Some(_) => self.tally(instance_index, self.plan.parents_in_step(index), counted),
        }
    }

    fn tally(&self, instance_index: InstanceIndex, parents: impl Iterator<Item = u32>, mut tally: Tally) -> Tally {
        for parent in parents {
            let twin = self.twin(instance_index, parent).unwrap_or(parent);
            tally.total += 1;
            tally.count(self.instance(twin).outcome_for_others());
        }
        tally
    }

    /// The instance of `task` that has the same index in the same mapped group as the one at `slot`.
    pub fn twin(&self, instance_index: InstanceIndex, task: u32) -> Option<InstanceIndex> {
        let instance = self.instance(instance_index);
        let index = instance.map_index.filter(|_| self.plan.in_step(instance.task, task))?;
        self.mapped_slots(task).get(index as usize).copied()
    }

    /// How many instances a task of a mapped group has, if one before it in that group has been expanded.
    pub fn size_of_group(&self, instance_index: InstanceIndex) -> Option<usize> {
        let is_whole =
            self.instance(instance_index).map_index.is_none() && self.task(instance_index).mapped_group.is_some();
        let mut sizes =
            is_whole.then(|| self.plan.parents_in_step(instance_index))?.map(|parent| self.mapped_slots(parent).len());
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
