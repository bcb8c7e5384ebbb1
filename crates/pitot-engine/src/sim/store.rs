//! The store, in memory. It applies changes as the real one does, and panics where that would fail or lose something.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use pitot_model::definition::Dag;
use pitot_model::record::*;
use pitot_model::scheduling::{Changes, Counts, Cursor, OutputKey, Purge, Reply, StoredRun, TaskRow};
use pitot_model::time::Time;
use pitot_model::{DagId, DatasetName, Name, RunId};

#[derive(Default)]
pub struct Store {
    pub cursor: Cursor,
    pub versions: HashMap<Name, Arc<Dag>>,
    pub dags: BTreeMap<DagId, DagRecord>,
    pub datasets: BTreeMap<DatasetName, DatasetRecord>,
    pub projects: Vec<ProjectStatus>,
    pub pools: BTreeMap<Name, Pool>,
    pub runs: BTreeMap<RunKey, Run>,
    pub tasks: BTreeMap<(RunKey, InstanceIndex), TaskInstance>,
    /// The earlier tries of tasks, keyed by run, task label and try number.
    pub past_tries: BTreeMap<(RunKey, Name, u32), TaskInstance>,
    pub outputs: BTreeMap<OutputKey, Value>,
    pub events: Vec<Event>,
    pub fates: BTreeMap<(EventSeq, DagId), Fate>,
    pub needs_met: BTreeSet<NeedMet>,
    pub replies: BTreeMap<Name, Reply>,
    pub deliveries: Vec<Delivery>,
    pub feed: Vec<FeedItem>,
    pub counts: Counts,
    /// Whether the scheduler's settings link it to an Airflow.
    pub is_linked: bool,
    /// An event that has its number and its time, and whose commit is still under way.
    being_published: Option<(NewEvent, Time)>,
    /// The runs that retention must leave alone until the next commit.
    spared: BTreeSet<RunKey>,
    last_seq: EventSeq,
    event_ids: HashSet<(DatasetName, String, String)>,
    run_ids: HashSet<(DagId, RunId)>,
}

impl Store {
    /// Stores an event, and returns whether it is new. A duplicate still uses up a sequence number.
    pub fn append(&mut self, body: NewEvent, stored_at: Time) -> bool {
        self.finish_publishing();
        self.last_seq += 1;
        let is_new = self.event_ids.insert((body.dataset.clone(), body.source.clone(), body.id.clone()));
        if is_new {
            self.events.push(Event { seq: self.last_seq, stored_at, body });
        }
        is_new
    }

    /// Begins to store an event. Other publishers wait for it, and readers do not see it yet.
    pub fn begin_publishing(&mut self, body: NewEvent, stored_at: Time) {
        self.finish_publishing();
        self.being_published = Some((body, stored_at));
    }

    pub fn finish_publishing(&mut self) {
        if let Some((body, stored_at)) = self.being_published.take() {
            self.append(body, stored_at);
        }
    }

    pub fn last_event(&self) -> EventSeq {
        self.last_seq
    }

    /// Protects runs that the engine has just recalled from retention, until the next commit.
    pub fn spare(&mut self, recalled: &[StoredRun]) {
        self.spared.extend(recalled.iter().map(|stored| stored.run.key));
    }

    /// Prunes as the shortest retention would. A finished run stays if it is spared, if it is its DAG's latest, or if
    /// an unfinished run may depend on it as its past.
    pub fn sweep(&mut self) {
        let sort_key = |run: &Run| (run.logical_date, run.key);
        let is_next_finished = |run: &Run, counts: fn(&&Run) -> bool| {
            let later = self.runs_of(&run.dag).filter(counts).filter(|other| sort_key(other) > sort_key(run));
            later.min_by_key(|other| sort_key(other)).map(|next| next.ended_at.is_some())
        };
        let is_old = |run: &&Run| {
            run.ended_at.is_some()
                && is_next_finished(run, |_| true) == Some(true)
                && is_next_finished(run, |next| next.kind != RunKind::Manual) != Some(false)
        };
        let old = self.runs.values().filter(is_old).filter(|run| !self.spared.contains(&run.key));
        for key in Vec::from_iter(old.map(|run| run.key)) {
            self.delete_run(key);
        }
    }

    pub fn apply(&mut self, changes: &Changes, now: Time) {
        self.spared.clear();
        self.cursor = changes.cursor.unwrap_or(self.cursor);
        self.write_catalog(changes);
        for run in &changes.runs {
            self.write_run(run);
        }
        self.write_tasks(changes);
        self.fates.extend(changes.fates.clone());
        self.replies.extend(changes.replies.clone());
        self.needs_met.extend(changes.needs_met.clone());
        self.deliveries.extend_from_slice(&changes.deliveries);
        self.feed.extend_from_slice(&changes.feed);
        for (state, change) in &changes.counts.runs {
            *self.counts.runs.entry(*state).or_default() += change;
        }
        for (state, change) in &changes.counts.tasks {
            *self.counts.tasks.entry(*state).or_default() += change;
        }
        for &key in &changes.deleted_runs {
            self.delete_run(key);
        }
        for Purge { dag, through, limit } in &changes.purges {
            let keys = self.runs_of(dag).map(|run| run.key).filter(|key| key <= through).take(*limit);
            for key in Vec::from_iter(keys) {
                assert!(
                    self.runs[&key].state.is_finished() || self.runs[&key].detail.in_airflow,
                    "run {key} is purged"
                );
                self.delete_run(key);
            }
        }
        for dag in &changes.deleted_dags {
            let keys = Vec::from_iter(self.runs_of(dag).map(|run| run.key));
            for key in keys {
                self.delete_run(key);
            }
            self.dags.remove(dag);
        }
        for event in &changes.events {
            assert!(self.append(event.clone(), now), "an outlet repeats the id {}", event.id);
        }
    }

    fn write_catalog(&mut self, changes: &Changes) {
        self.versions.extend(changes.versions.iter().cloned());
        self.dags.extend(changes.dags.iter().map(|record| (record.id.clone(), record.clone())));
        self.datasets.extend(changes.datasets.iter().map(|record| (record.definition.name.clone(), record.clone())));
        if let Some(projects) = &changes.projects {
            self.projects.clone_from(projects);
        }
        self.pools.retain(|name, _| !changes.pools.contains_key(name));
        self.pools.extend(changes.pools.values().flatten().map(|pool| (pool.name.clone(), pool.clone())));
    }

    fn write_run(&mut self, run: &Run) {
        assert!(self.versions.contains_key(&run.version), "run {} names a version that is not stored", run.key);
        assert_eq!(run.ended_at.is_some(), run.state.is_finished(), "unfinished runs are found by ended_at");
        let Some(old) = self.runs.insert(run.key, run.clone()) else {
            let is_new_id = self.run_ids.insert((run.dag.clone(), run.run_id.clone()));
            assert!(is_new_id, "{} is taken", run.run_id);
            return;
        };
        let Run { version, state, interval, backfill, started_at, ended_at, rests_until, detail, .. } = run.clone();
        let updated = Run { version, state, interval, backfill, started_at, ended_at, rests_until, detail, ..old };
        assert_eq!(updated, *run, "a column changed that an update leaves alone");
    }

    fn write_tasks(&mut self, changes: &Changes) {
        for &key in &changes.relaid_runs {
            self.take_rows(key);
        }
        let mut written = HashSet::new();
        for TaskRow { run, instance_index, instance, .. } in &changes.tasks {
            assert!(written.insert((run, instance_index)), "one statement cannot write a row twice");
            if let Some(old) = self.tasks.insert((*run, *instance_index), instance.clone()) {
                assert_eq!((old.task, old.map_index), (instance.task, instance.map_index), "an update leaves these");
            }
        }
        for TaskRow { run, id, instance, .. } in &changes.past_tries {
            let key = (*run, task_label(id, instance.map_index), instance.try_number);
            self.past_tries.entry(key).or_insert_with(|| instance.clone());
        }
        for (key, value) in changes.outputs.clone() {
            self.outputs.remove(&key);
            self.outputs.extend(value.map(|value| (key, value)));
        }
    }

    fn take_rows(&mut self, key: RunKey) -> Vec<TaskInstance> {
        self.tasks.extract_if((key, 0)..=(key, InstanceIndex::MAX), |_, _| true).map(|(_, instance)| instance).collect()
    }

    fn delete_run(&mut self, key: RunKey) {
        let run = self.runs.remove(&key).expect("only a stored run is deleted");
        for fate in self.fates.values_mut().filter(|fate| **fate == Fate::Claimed(key)) {
            *fate = Fate::Dropped { reason: format!("it was claimed by run {}, since deleted", run.run_id).into() };
        }
        *self.counts.runs.entry(run.state).or_default() -= 1;
        for instance in self.take_rows(key).into_iter().filter(|instance| instance.state != TaskState::None) {
            *self.counts.tasks.entry(instance.state).or_default() -= 1;
        }
        self.run_ids.remove(&(run.dag, run.run_id));
        self.past_tries.retain(|(run, ..), _| *run != key);
        self.outputs.retain(|output, _| output.run != key);
    }
}
