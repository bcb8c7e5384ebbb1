//! What is read from the store: snapshots, answers and recalled runs, and the lookups that tests share.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::store::Store;
use pitot_model::definition::{Dag, Task};
use pitot_model::record::*;
use pitot_model::scheduling::{Answer, PendingEvent, Question, Recall, Resting, RestingCount, Snapshot, StoredRun};
use pitot_model::time::{Time, later};
use pitot_model::{DagId, Name, partition};

impl Store {
    pub fn snapshot(&self) -> Snapshot {
        let pending = |(seq, dag): &(EventSeq, DagId)| {
            let event = self.event(*seq).expect("a pending event is stored").clone();
            PendingEvent { dag: dag.clone(), extra_bytes: event.body.extra.bytes() as u32, event }
        };
        Snapshot {
            is_linked: self.is_linked,
            cursor: self.cursor,
            dags: self.dags.values().map(|record| (record.clone(), self.versions[&record.version].clone())).collect(),
            datasets: self.datasets.values().cloned().collect(),
            projects: self.projects.clone(),
            pools: self.pools.values().cloned().collect(),
            runs: self.unfinished().filter(|run| run.rests_until.is_none()).map(|run| self.with_tasks(run)).collect(),
            resting: self.dags.keys().filter_map(|dag| self.resting_count(dag)).collect(),
            pending: self.pending().map(pending).collect(),
        }
    }

    pub fn answer(&self, question: Question) -> Answer {
        match question {
            Question::HasEvent { run, need } => {
                let meets = |event: &&Event| {
                    let partition = event.body.partition.as_deref().map(partition::canonical);
                    need.is_met_by(&event.body.dataset, partition.as_ref(), event.stored_at)
                };
                let mut new_data = self.events.iter().filter(|event| !event.body.is_replay());
                Answer::HasEvent { run, found: new_data.rfind(meets).map(|event| event.seq), need }
            }
            Question::HasRun { dag, tick, run_id } => {
                let dated = |run: &Run| {
                    run.logical_date == tick.logical_date && matches!(run.kind, RunKind::Scheduled | RunKind::Backfill)
                };
                let found = self.runs_of(&dag).any(|run| dated(run) || run.run_id == run_id);
                Answer::HasRun { dag, tick, run_id, found }
            }
            Question::PreviousRun { run: key, dag, logical_date, skip_manual } => {
                let earlier = self.runs_of(&dag).filter(|run| (run.logical_date, run.key) < (logical_date, key));
                let counted = earlier.filter(|run| !(skip_manual && run.kind == RunKind::Manual));
                let previous = counted.max_by_key(|run| (run.logical_date, run.key));
                Answer::PreviousRun { run: key, previous: previous.map(|run| self.with_tasks(run).into_previous()) }
            }
            Question::HasRunsThrough { dag, through } => {
                let found = self.runs_of(&dag).any(|run| run.key <= through);
                Answer::HasRunsThrough { dag, found }
            }
            Question::LatestRunsFailed { dag, count } => {
                let mut runs = Vec::from_iter(self.runs_of(&dag));
                runs.sort_by_key(|run| (run.logical_date, run.key));
                let failed = runs.iter().rev().take_while(|run| run.state == RunState::Failed).count();
                Answer::LatestRunsFailed { dag, all_failed: failed >= count as usize }
            }
        }
    }

    pub fn resting_runs(&self, which: Resting<'_>) -> Vec<StoredRun> {
        let runs = Vec::from_iter(self.resting().filter(|run| match which {
            Resting::Among(keys) => keys.contains(&run.key),
            Resting::OfDag { dag, after, .. } => *run.dag == *dag && run.key > after,
        }));
        let limit = if let Resting::OfDag { limit, .. } = which { limit } else { usize::MAX };
        runs.into_iter().take(limit).map(|run| self.with_tasks(run)).collect()
    }

    pub fn resting(&self) -> impl Iterator<Item = &Run> {
        self.runs.values().filter(|run| run.rests_until.is_some())
    }

    fn resting_count(&self, dag: &DagId) -> Option<RestingCount> {
        let runs = || self.resting().filter(|run| run.dag == *dag);
        let scheduled = runs().filter(|run| run.kind == RunKind::Scheduled).count() as u32;
        runs().next().map(|_| RestingCount { dag: dag.clone(), runs: runs().count() as u32, scheduled })
    }

    pub fn recall(&self, recall: Recall<'_>) -> Vec<StoredRun> {
        let is_named = |run: &&Run| match recall {
            Recall::Nothing => false,
            Recall::Run { dag, run_id } => (&*run.dag, &*run.run_id) == (dag, run_id),
            Recall::Dates { dag, from, to } => *run.dag == *dag && (from..=to).contains(&run.logical_date),
        };
        self.runs.values().filter(is_named).map(|run| self.with_tasks(run)).collect()
    }

    fn with_tasks(&self, run: &Run) -> StoredRun {
        let rows = self.rows(run.key).filter(|_| run.started_at.is_some());
        let tasks = rows.map(|(instance_index, instance)| (instance_index, instance.clone())).collect();
        StoredRun { run: run.clone(), dag: self.version_of(run.key).clone(), tasks }
    }

    /// Returns every task instance of a run in order of instance index, or none if it has not started.
    pub fn instances(&self, key: RunKey) -> Vec<TaskInstance> {
        let StoredRun { run, dag, tasks } = self.with_tasks(&self.runs[&key]);
        run.started_at.map(|_| StoredRun::instances(&dag, tasks)).unwrap_or_default()
    }

    /// Returns the task instances of a run that have a stored row.
    pub fn rows(&self, key: RunKey) -> impl Iterator<Item = (InstanceIndex, &TaskInstance)> {
        self.tasks
            .range((key, 0)..=(key, InstanceIndex::MAX))
            .map(|((_, instance_index), instance)| (*instance_index, instance))
    }

    pub fn events_after(&self, seq: EventSeq) -> &[Event] {
        &self.events[self.events.partition_point(|event| event.seq <= seq)..]
    }

    pub fn event(&self, seq: EventSeq) -> Option<&Event> {
        self.events.binary_search_by_key(&seq, |event| event.seq).ok().map(|index| &self.events[index])
    }

    pub fn pending(&self) -> impl Iterator<Item = &(EventSeq, DagId)> {
        self.fates.iter().filter(|(_, fate)| **fate == Fate::Pending).map(|(key, _)| key)
    }

    pub fn runs_of<'a>(&'a self, dag: &str) -> impl Iterator<Item = &'a Run> {
        self.runs.values().filter(move |run| *run.dag == *dag)
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &Run> {
        self.runs.values().filter(|run| run.ended_at.is_none())
    }

    pub fn deferred(&self) -> BTreeSet<Attempt> {
        let deferred = self.tasks.iter().filter(|(_, instance)| instance.state == TaskState::Deferred);
        deferred
            .map(|(&(run, instance_index), instance)| Attempt { run, instance_index, serial: instance.serial })
            .collect()
    }

    /// Returns the task instance that an attempt names, or `None` if the attempt is stale.
    pub fn current(&self, attempt: Attempt) -> Option<&TaskInstance> {
        self.tasks.get(&(attempt.run, attempt.instance_index)).filter(|instance| instance.serial == attempt.serial)
    }

    /// Returns when a wait times out, or `None` if the attempt is stale or has not started.
    pub fn deadline(&self, wait: Attempt) -> Option<Time> {
        let instance = self.current(wait)?;
        Some(later(instance.first_started_at?, self.task(wait.run, instance).wait_policy.timeout))
    }

    /// Returns the DAG's current version, which new runs use.
    pub fn in_force(&self, dag: &str) -> &Dag {
        &self.versions[&self.dags[dag].version]
    }

    pub fn version_of(&self, key: RunKey) -> &Arc<Dag> {
        &self.versions[&self.runs[&key].version]
    }

    pub fn task(&self, key: RunKey, instance: &TaskInstance) -> &Task {
        &self.version_of(key).tasks[instance.task as usize]
    }

    pub fn label(&self, key: RunKey, instance: &TaskInstance) -> Name {
        task_label(&self.task(key, instance).id, instance.map_index)
    }
}
