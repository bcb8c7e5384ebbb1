//! Decides whether an instance may start, from its trigger rule and its setups. In a mapped group, an instance looks
//! only at the upstream instances that have its own map index.

use pitot_model::definition::{Role, Tally, TriggerRule, Verdict};
use pitot_model::record::InstanceIndex;

use super::ActiveRun;

impl ActiveRun {
    pub fn verdict(&self, index: InstanceIndex) -> Verdict {
        match (self.verdict_of_rule(index), self.verdict_of_sources(index)) {
            (Verdict::UpstreamFailed, _) | (_, Verdict::UpstreamFailed) => Verdict::UpstreamFailed,
            (_, Verdict::Skipped) => Verdict::Skipped,
            (by_rule, Verdict::Run | Verdict::Wait) => by_rule,
        }
    }

    /// Judges the tasks whose outputs a mapped task expands over. One that has been expanded itself does not count.
    fn verdict_of_sources(&self, index: InstanceIndex) -> Verdict {
        let sources = self.task(index).rules.expands_over.iter().copied();
        let unexpanded = sources.filter(|&source| self.mapped_instances(source).is_empty());
        TriggerRule::AllSuccess.judge(self.tally(index, unexpanded, Tally::default()))
    }

    fn verdict_of_rule(&self, index: InstanceIndex) -> Verdict {
        let task = self.task(index);
        if task.trigger_rule != TriggerRule::Always {
            let indirect = task.setups.iter().filter(|setup| task.upstream.binary_search(setup).is_err());
            match TriggerRule::AllSuccess.judge(self.tally(index, indirect.copied(), Tally::default())) {
                Verdict::Run => {}
                held_back => return held_back,
            }
        }
        match task.trigger_rule.judge(self.upstream_of(index)) {
            Verdict::Run if task.trigger_rule == TriggerRule::AllDoneSetupSuccess => {
                let setups = task.upstream.iter().filter(|&&parent| self.task(parent).role == Role::Setup);
                TriggerRule::OneSuccess.judge(self.tally(index, setups.copied(), Tally::default()))
            }
            verdict => verdict,
        }
    }

    /// Counts the states of an instance's parents. Parents in the same mapped group are counted here, and the others
    /// were counted as they ended.
    fn upstream_of(&self, index: InstanceIndex) -> Tally {
        let task = self.instance(index).task;
        let counted = self.instances[task as usize].upstream;
        match self.task(index).mapped_group {
            None => counted,
            Some(_) => self.tally(index, self.plan.parents_in_mapped_group(task), counted),
        }
    }

    fn tally(&self, index: InstanceIndex, parents: impl Iterator<Item = u32>, mut tally: Tally) -> Tally {
        for parent in parents {
            let upstream = self.instance_in_same_group(index, parent).unwrap_or(parent);
            tally.total += 1;
            tally.count(self.instance(upstream).outcome_for_others());
        }
        tally
    }

    /// Returns the instance of `task` that has the same map index as the instance at `index`, if both are in one
    /// mapped group.
    pub fn instance_in_same_group(&self, index: InstanceIndex, task: u32) -> Option<InstanceIndex> {
        let instance = self.instance(index);
        let map_index = instance.map_index.filter(|_| self.plan.share_mapped_group(instance.task, task))?;
        self.mapped_instances(task).get(map_index as usize).copied()
    }

    /// Returns how many instances a task of a mapped group gets, once a parent in that group has been expanded.
    pub fn size_of_group(&self, index: InstanceIndex) -> Option<usize> {
        let is_whole = self.instance(index).map_index.is_none() && self.task(index).mapped_group.is_some();
        let mut sizes = is_whole
            .then(|| self.plan.parents_in_mapped_group(index))?
            .map(|parent| self.mapped_instances(parent).len());
        sizes.find(|size| *size > 0)
    }

    /// Whether one of the run's leaf tasks has failed. A teardown neither hides a failure before it nor adds its own.
    pub fn has_failed(&self) -> bool {
        let counts = |task: u32| self.task(task).role != Role::Teardown;
        let last =
            |&task: &u32| counts(task) && !self.plan.downstream[task as usize].iter().any(|&child| counts(child));
        (0..self.plan.downstream.len() as u32).filter(last).any(|task| self.instance(task).state.is_failure())
    }
}
