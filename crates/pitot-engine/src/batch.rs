//! What the engine decided: changes to commit together, and effects to release afterwards.

use std::collections::BTreeSet;

use super::{Assignment, Changes, Engine, Kill, Question};
use pitot_model::record::{Attempt, InstanceIndex, RunKey};
use pitot_model::{DagId, DatasetName};

#[derive(Debug, Default)]
pub struct Batch {
    pub changes: Changes,
    pub effects: Effects,
}

#[derive(Debug, Default)]
pub struct Effects {
    pub assignments: Vec<Assignment>,
    pub kills: Vec<Kill>,
    pub waits_begun: Vec<Attempt>,
    pub waits_ended: Vec<Attempt>,
    pub watches_changed: bool,
    pub questions: Vec<Question>,
}

/// Records that have changed. Each is copied into the batch once, as it stands at the end.
#[derive(Default)]
pub(super) struct Dirty {
    pub cursor: bool,
    pub dags: BTreeSet<DagId>,
    pub datasets: BTreeSet<DatasetName>,
    pub runs: Vec<RunKey>,
    pub tasks: Vec<(RunKey, InstanceIndex)>,
    /// Runs that leave memory with this batch, if they are finished by then.
    pub retiring: Vec<RunKey>,
}

impl Engine {
    pub(super) fn seal_batch(&mut self) -> Batch {
        let mut batch = std::mem::take(&mut self.batch);
        let mut dirty = std::mem::take(&mut self.dirty);
        dirty.runs.sort_unstable();
        dirty.runs.dedup();
        dirty.tasks.sort_unstable();
        dirty.tasks.dedup();
        // A run that was laid out anew may have fewer slots than it had.
        dirty.tasks.retain(|(key, instance_index)| self.run(*key).all_slots().contains(instance_index));

        let changes = &mut batch.changes;
        changes.cursor = dirty.cursor.then_some(self.cursor);
        changes.dags = dirty.dags.iter().map(|id| self.dags[id].record.clone()).collect();
        changes.datasets = dirty.datasets.iter().map(|name| self.datasets[name].clone()).collect();
        changes.runs = dirty.runs.iter().map(|&key| self.run(key).record.clone()).collect();
        changes.tasks = dirty.tasks.iter().map(|&(key, instance_index)| self.run(key).row(instance_index)).collect();
        changes.counts.runs.retain(|_, moved| *moved != 0);
        changes.counts.tasks.retain(|_, moved| *moved != 0);

        for key in dirty.retiring {
            if self.runs.get(&key).is_some_and(|run| run.record.state.is_finished()) {
                self.evict(key);
            }
        }
        for id in &batch.changes.deleted_dags {
            self.dags.remove(id);
            self.dags_to_review.remove(id);
        }
        batch
    }

    fn evict(&mut self, key: RunKey) {
        self.hand_past_to_followers(key);
        self.stop_following(key);
        if let Some(run) = self.runs.remove(&key) {
            self.conf_bytes -= run.record.detail.conf_bytes();
            self.dag_mut(&run.record.dag).runs.remove(&run.record.run_id);
        }
    }
}
