//! Implements `depends_on_past` and `wait_for_downstream`. A run that uses either one follows its previous run.

use std::collections::{BTreeSet, HashMap};

use pitot_model::Name;
use pitot_model::record::{InstanceIndex, RunKey, RunState, TaskState};
use pitot_model::scheduling::{PreviousRun, Question};

use super::ActiveRuns;
use crate::batch::OpenBatch;
use crate::tasks::{ActiveRun, EvaluationQueue};

/// Which run follows which, in both directions.
#[derive(Default)]
pub(crate) struct Followers {
    /// A run that follows no other has no entry.
    previous: HashMap<RunKey, Previous>,
    /// The runs that follow each run.
    followers: HashMap<RunKey, BTreeSet<RunKey>>,
}

enum Previous {
    /// The store has been asked, and has not answered yet.
    Unknown,
    /// The states in `tasks` count only while the previous run is not in memory.
    Run(Box<PreviousRun>),
}

impl Followers {
    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.previous.is_empty() && self.followers.is_empty()
    }

    /// Forgets the run that `run` follows and, if its DAG depends on the past, asks the store for it again.
    pub fn find_previous(&mut self, run: &ActiveRun, batch: &mut OpenBatch) {
        let key = run.record.key;
        self.stop_following(key);
        if run.plan.uses_past {
            self.previous.insert(key, Previous::Unknown);
            batch.ask(Question::PreviousRun {
                run: key,
                dag: run.record.dag.clone(),
                logical_date: run.record.logical_date,
                skip_manual: run.plan.dag.catchup,
            });
        }
    }

    /// Takes the store's answer. Returns false if the run no longer waits for one.
    pub fn on_answer(&mut self, run: &ActiveRun, previous: Option<PreviousRun>) -> bool {
        let key = run.record.key;
        if !matches!(self.previous.get(&key), Some(Previous::Unknown)) {
            return false;
        }
        self.previous.remove(&key);
        // A backfill's first run has no previous run.
        let backfill = run.backfill_id();
        if let Some(previous) = previous.filter(|previous| backfill.is_none() || backfill == previous.backfill) {
            self.followers.entry(previous.key).or_default().insert(key);
            self.previous.insert(key, Previous::Run(Box::new(previous)));
        }
        true
    }

    /// Makes the followers of a run that is being deleted or overwritten look for their previous run again.
    pub fn on_replaced(&mut self, key: RunKey, runs: &ActiveRuns, batch: &mut OpenBatch) {
        for follower in self.followers.get(&key).cloned().unwrap_or_default() {
            self.find_previous(&runs[follower], batch);
        }
    }

    /// Copies the final task states of a run that leaves memory to its followers.
    pub fn on_evicted(&mut self, run: &ActiveRun) {
        for follower in self.followers.get(&run.record.key).into_iter().flatten() {
            if let Some(Previous::Run(previous)) = self.previous.get_mut(follower) {
                let tasks = run.plan.dag.tasks.iter().zip(run.indices());
                previous.tasks = tasks.map(|(task, index)| (task.id.clone(), run.instance(index).state)).collect();
            }
        }
        self.stop_following(run.record.key);
    }

    pub fn stop_following(&mut self, key: RunKey) {
        if let Some(Previous::Run(previous)) = self.previous.remove(&key)
            && let Some(followers) = self.followers.get_mut(&previous.key)
        {
            followers.remove(&key);
            if followers.is_empty() {
                self.followers.remove(&previous.key);
            }
        }
    }

    /// Whether only its previous run keeps a running run from going on, once its tasks have been evaluated.
    pub fn is_stalled(&self, run: &ActiveRun) -> bool {
        run.record.state == RunState::Running
            && matches!(self.previous.get(&run.record.key), Some(Previous::Run(_)))
            && run.has_nothing_under_way()
    }

    /// Says in words what in the previous run holds an instance back, or returns `None` if nothing does.
    pub fn blocker(&self, run: &ActiveRun, index: InstanceIndex, runs: &ActiveRuns) -> Option<String> {
        let task = run.task(index);
        let instance = run.instance(index);
        // A task waits before it expands, except in a mapped group, where it expands together with its parent.
        let has_waited = instance.map_index.is_some() && task.mapped_group.is_none();
        if has_waited || !(task.depends_on_past || task.wait_for_downstream) {
            return None;
        }
        let previous = match self.previous.get(&run.record.key)? {
            Previous::Unknown => return Some("the previous run is being looked up".to_owned()),
            Previous::Run(previous) => previous,
        };
        let children = run.plan.downstream[instance.task as usize].iter().filter(|_| task.wait_for_downstream);
        std::iter::once(&instance.task).chain(children).find_map(|&awaited| {
            let id = &run.plan.dag.tasks[awaited as usize].id;
            let state = state_in(previous, id, runs)?;
            let has_ended_well = matches!(state, TaskState::Success | TaskState::Skipped | TaskState::Removed);
            (!has_ended_well).then(|| format!("it depends on the past, and {id} is {state} in run {}", previous.run_id))
        })
    }

    /// Queues for evaluation the followers' instances that may have waited for `task` of the run `key`, which has
    /// ended. `None` means that the whole run has ended.
    pub fn wake(&self, key: RunKey, task: Option<u32>, runs: &ActiveRuns, queue: &mut EvaluationQueue) {
        for &follower in self.followers.get(&key).into_iter().flatten() {
            let run = &runs[follower];
            let tasks: Vec<u32> = match task.map(|task| run.plan.index.get(&runs[key].task(task).id)) {
                Some(Some(&same)) => [&[same], &*run.plan.dag.tasks[same as usize].upstream].concat(),
                Some(None) => Vec::new(),
                None => (0..run.plan.dag.tasks.len() as u32).collect(),
            };
            let indices = tasks.iter().flat_map(|task| run.mapped_instances(*task).iter().chain([task]));
            queue.extend(indices.map(|&index| (follower, index)));
        }
    }
}

/// Returns a task's state in the previous run, or `None` if that run has no such task.
fn state_in(previous: &PreviousRun, task: &Name, runs: &ActiveRuns) -> Option<TaskState> {
    let Some(run) = runs.get(previous.key) else { return previous.tasks.get(task).copied() };
    match run.get_instance(*run.plan.index.get(task)?) {
        Some(instance) => Some(instance.state),
        None => (!run.record.state.is_finished()).then_some(TaskState::None),
    }
}
