//! `depends_on_past` and `wait_for_downstream`.

use super::active_run::ActiveRun;
use super::{Engine, PreviousRun, Question};
use pitot_model::record::{InstanceIndex, RunKey, RunState, TaskState};
use pitot_model::{DagId, Name};

pub(super) enum Past {
    Irrelevant,
    /// The store has been asked.
    Unknown,
    /// Its `tasks` count only while that run is out of memory.
    Run(Box<PreviousRun>),
}

impl ActiveRun {
    /// Whether only the previous run keeps it from going on, once its tasks have been evaluated.
    fn is_stalled(&self) -> bool {
        // An expanded task shows as running even while none of its instances can start.
        let is_expanded =
            |&&task: &&u32| self.instance(task).state == TaskState::Running && !self.mapped_slots(task).is_empty();
        self.record.state == RunState::Running
            && matches!(self.past, Past::Run(_))
            && self.under_way as usize == self.mappings.keys().filter(is_expanded).count()
    }
}

impl Engine {
    pub(super) fn find_previous(&mut self, key: RunKey) {
        self.stop_following(key);
        let run = self.run_mut(key);
        if run.plan.uses_past {
            run.past = Past::Unknown;
            let dag = run.record.dag.clone();
            let logical_date = run.record.logical_date;
            let question = Question::PreviousRun { run: key, dag, logical_date, skip_manual: run.plan.dag.catchup };
            self.batch.effects.questions.push(question);
        }
    }

    pub(super) fn on_previous_found(&mut self, key: RunKey, previous: Option<PreviousRun>) {
        let Some(run) = self.runs.get_mut(&key).filter(|run| matches!(run.past, Past::Unknown)) else { return };
        // A backfill's first run has no past.
        let previous = previous.filter(|previous| run.lane().is_none() || run.lane() == previous.backfill);
        if let Some(previous) = &previous {
            self.followers.entry(previous.key).or_default().insert(key);
        }
        run.past = previous.map_or(Past::Irrelevant, |previous| Past::Run(Box::new(previous)));
        self.to_evaluate.extend(run.all_slots().map(|instance_index| (key, instance_index)));
        self.review_if_stalled(key);
    }

    pub(super) fn review_if_stalled(&mut self, key: RunKey) {
        let run = &self.runs[&key];
        if run.is_stalled() {
            self.dags_to_review.insert(run.record.dag.clone());
        }
    }

    /// Queues a stalled run again if an earlier one waits for its place, since each might wait for the other for ever.
    pub(super) fn make_way_for_the_past(&mut self, dag: &DagId) {
        let Some(entry) = self.dags.get(dag).filter(|entry| entry.is_live()) else { return };
        let later = entry.lanes.values().filter_map(|lane| Some(lane.running.range(lane.ready.first()?..).rev()));
        if let Some(&(_, key)) = later.flatten().find(|(_, key)| self.run(*key).is_stalled()) {
            self.stop_following(key);
            self.set_run_state(key, RunState::Queued);
            self.review_queued(key);
        }
    }

    /// What in the previous run holds an instance back, in words.
    pub(super) fn past_blocker(&self, key: RunKey, instance_index: InstanceIndex) -> Option<String> {
        let run = self.run(key);
        let task = Some(run.task(instance_index)).filter(|task| task.depends_on_past || task.wait_for_downstream)?;
        let previous = match &run.past {
            // A task waits before it expands, except in a mapped group, where it expands with the one before it.
            _ if run.instance(instance_index).map_index.is_some() && task.mapped_group.is_none() => return None,
            Past::Irrelevant => return None,
            Past::Unknown => return Some("the previous run is being looked up".to_owned()),
            Past::Run(previous) => previous,
        };
        let own = run.instance(instance_index).task;
        let children = run.plan.downstream[own as usize].iter().filter(|_| task.wait_for_downstream);
        std::iter::once(&own).chain(children).find_map(|&index| {
            let id = &run.plan.dag.tasks[index as usize].id;
            let state = self
                .state_in(previous, id)
                .filter(|state| !matches!(state, TaskState::Success | TaskState::Skipped))?;
            Some(format!("it depends on the past, and {id} is {state} in run {}", previous.run_id))
        })
    }

    /// `None` if the previous run has no such task.
    fn state_in(&self, previous: &PreviousRun, task: &Name) -> Option<TaskState> {
        let Some(run) = self.runs.get(&previous.key) else { return previous.tasks.get(task).copied() };
        let instance = run.instances.get(*run.plan.index.get(task)? as usize);
        instance.map(|instance| instance.record.state).or((!run.record.state.is_finished()).then_some(TaskState::None))
    }

    /// Lets the runs that follow `key` look again, after one of its tasks or, with `None`, the whole of it has ended.
    pub(super) fn wake_followers(&mut self, key: RunKey, task: Option<u32>) {
        for &follower in self.followers.get(&key).into_iter().flatten() {
            let run = &self.runs[&follower];
            let tasks = match task.map(|task| run.plan.index.get(&self.runs[&key].task(task).id)) {
                Some(Some(&same)) => [&[same], &*run.plan.dag.tasks[same as usize].upstream].concat(),
                Some(None) => Vec::new(),
                None => (0..run.plan.dag.tasks.len() as u32).collect(),
            };
            let slots = tasks.iter().flat_map(|task| run.mapped_slots(*task).iter().chain([task]));
            self.to_evaluate.extend(slots.map(|&instance_index| (follower, instance_index)));
        }
    }

    /// Leaves a run's final states with its followers, as it leaves memory.
    pub(super) fn hand_past_to_followers(&mut self, key: RunKey) {
        for follower in self.followers.get(&key).cloned().unwrap_or_default() {
            let run = self.run(key);
            let states = run.plan.dag.tasks.iter().zip(&run.instances);
            let tasks = states.map(|(task, instance)| (task.id.clone(), instance.record.state)).collect();
            if let Past::Run(previous) = &mut self.run_mut(follower).past {
                previous.tasks = tasks;
            }
        }
    }

    pub(super) fn stop_following(&mut self, key: RunKey) {
        let Past::Run(previous) = std::mem::replace(&mut self.run_mut(key).past, Past::Irrelevant) else { return };
        if self.followers.get_mut(&previous.key).is_some_and(|runs| runs.remove(&key) && runs.is_empty()) {
            self.followers.remove(&previous.key);
        }
    }
}
