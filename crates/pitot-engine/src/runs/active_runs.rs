//! The set of runs in memory.

use std::collections::BTreeMap;
use std::ops::Index;

use pitot_model::record::{Attempt, InstanceIndex, RunKey, TaskInstance, TaskState};
use pitot_model::scheduling::{Changes, Refusal};
use pitot_model::time::Time;
use pitot_model::{JsonMap, PackedMap, limits};

use crate::tasks::ActiveRun;

const RUN_STAYS: &str = "a run stays in memory until its last batch is taken";

/// The unfinished runs, except those that rest in the store, and the finished ones until their batch is taken. It
/// tracks which records of runs and task instances the next batch must store.
#[derive(Default)]
pub(crate) struct ActiveRuns {
    /// A hash map would move all its entries whenever it grows, and a large backlog would then hold up every DAG.
    runs: BTreeMap<RunKey, Box<ActiveRun>>,
    /// The bytes of `conf` in `runs`.
    conf_bytes: usize,
    changed_runs: Vec<RunKey>,
    changed_instances: Vec<(RunKey, InstanceIndex)>,
    /// The runs that may have come to rest without a change to their records.
    touched: Vec<RunKey>,
    /// The runs that leave memory after this batch, if they are finished by then.
    to_evict: Vec<RunKey>,
}

impl Index<RunKey> for ActiveRuns {
    type Output = ActiveRun;

    fn index(&self, key: RunKey) -> &ActiveRun {
        self.get(key).expect(RUN_STAYS)
    }
}

impl ActiveRuns {
    pub fn get(&self, key: RunKey) -> Option<&ActiveRun> {
        self.runs.get(&key).map(|run| &**run)
    }

    #[cfg(test)]
    pub fn iter(&self) -> impl Iterator<Item = &ActiveRun> {
        self.runs.values().map(|run| &**run)
    }

    #[cfg(test)]
    pub fn conf_bytes(&self) -> usize {
        self.conf_bytes
    }

    /// Returns the present name of an attempt that a worker or the triggerer reports on, with its instance.
    /// Returns `None` if the attempt is stale.
    pub fn current_attempt(&self, reported: Attempt) -> Option<(Attempt, &TaskInstance)> {
        let run = self.get(reported.run)?;
        let attempt = run.record.detail.current_name(reported);
        let instance = run.get_instance(attempt.instance_index)?;
        (instance.serial == attempt.serial).then_some((attempt, instance))
    }

    /// Returns a run for a change to what is kept only in memory. To change its record, use [`Self::edit`].
    pub fn get_mut(&mut self, key: RunKey) -> &mut ActiveRun {
        self.runs.get_mut(&key).expect(RUN_STAYS)
    }

    /// Returns a run for a change to its record, which the next batch will store.
    pub fn edit(&mut self, key: RunKey) -> &mut ActiveRun {
        self.changed_runs.push(key);
        self.get_mut(key)
    }

    /// Returns a task instance for a change, which the next batch will store.
    pub fn edit_instance(&mut self, key: RunKey, index: InstanceIndex) -> &mut TaskInstance {
        self.mark_instance(key, index);
        self.get_mut(key).instance_mut(index)
    }

    /// Changes an instance's state, and returns the old one.
    pub fn set_instance_state(
        &mut self,
        key: RunKey,
        index: InstanceIndex,
        state: TaskState,
        note: Option<&str>,
        now: Time,
    ) -> TaskState {
        self.mark_instance(key, index);
        self.get_mut(key).set_instance_state(index, state, note, now)
    }

    /// Gives a mapped task its next instance, and returns that instance's index.
    pub fn add_mapped_instance(&mut self, key: RunKey, task: u32) -> InstanceIndex {
        let index = self.get_mut(key).add_mapped_instance(task);
        self.mark_instance(key, index);
        index
    }

    /// Has the batch review whether a run rests, even if nothing about the run is stored.
    pub fn touch(&mut self, key: RunKey) {
        self.touched.push(key);
    }

    /// Returns the runs that this batch has changed or touched.
    pub fn take_touched(&mut self) -> Vec<RunKey> {
        let mut keys = std::mem::take(&mut self.touched);
        keys.extend(&self.changed_runs);
        keys.extend(self.changed_instances.iter().map(|(key, _)| key));
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    fn mark_instance(&mut self, key: RunKey, index: InstanceIndex) {
        if self.changed_instances.last() != Some(&(key, index)) {
            self.changed_instances.push((key, index));
        }
    }

    pub(super) fn insert(&mut self, run: ActiveRun) {
        self.conf_bytes += run.record.detail.conf_bytes();
        self.runs.insert(run.record.key, Box::new(run));
    }

    /// Packs the `conf` that `new_runs` runs will each hold, unless the runs in memory would then hold too much.
    pub fn admit_conf(&self, conf: Option<JsonMap>, new_runs: usize) -> Result<Option<Box<PackedMap>>, Refusal> {
        let Some(conf) = conf.map(PackedMap::from) else { return Ok(None) };
        let total = self.conf_bytes + new_runs * conf.bytes();
        if total > limits::UNFINISHED_CONF_BYTES {
            return Err(Refusal::Conflict(format!(
                "the unfinished runs would hold {total} bytes of conf; the limit is {}",
                limits::UNFINISHED_CONF_BYTES
            )));
        }
        Ok(Some(Box::new(conf)))
    }

    pub fn replace_conf(&mut self, key: RunKey, conf: Box<PackedMap>) {
        self.conf_bytes += conf.bytes();
        let old = self.edit(key).record.detail.conf.replace(conf);
        self.conf_bytes -= old.map_or(0, |old| old.bytes());
    }

    /// Copies into `changes` the records that have changed since the last call.
    pub fn write_changes(&mut self, changes: &mut Changes) {
        let mut runs = std::mem::take(&mut self.changed_runs);
        runs.sort_unstable();
        runs.dedup();
        // A run that was taken over from Airflow in this batch is there already, as it stood then.
        changes.runs.retain(|run| runs.binary_search(&run.key).is_err());
        changes.runs.extend(runs.iter().map(|&key| self[key].record.clone()));

        let mut instances = std::mem::take(&mut self.changed_instances);
        instances.sort_unstable();
        instances.dedup();
        // A run that has moved to another version may have fewer instances than it had.
        instances.retain(|(key, index)| self[*key].indices().contains(index));
        changes.tasks.retain(|row| instances.binary_search(&(row.run, row.instance_index)).is_err());
        changes.tasks.extend(instances.iter().map(|&(key, index)| self[key].row(index)));
    }

    /// Lets a run leave memory once the batch is taken, unless it is unfinished by then.
    pub fn evict_after_batch(&mut self, key: RunKey) {
        self.to_evict.push(key);
    }

    /// Removes and returns one of the runs that are due to leave memory.
    pub fn evict_next(&mut self) -> Option<Box<ActiveRun>> {
        while let Some(key) = self.to_evict.pop() {
            if self.get(key).is_some_and(|run| run.record.state.is_finished()) {
                return self.remove(key);
            }
        }
        None
    }

    /// Takes a run out of memory. It must have no change that is still to be stored.
    pub fn remove(&mut self, key: RunKey) -> Option<Box<ActiveRun>> {
        let run = self.runs.remove(&key)?;
        self.conf_bytes -= run.record.detail.conf_bytes();
        Some(run)
    }
}
