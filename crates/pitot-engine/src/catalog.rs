//! Which definitions are in force.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::admission::Lane;
use super::inbox::Inbox;
use super::plan::Plan;
use super::timers::Timer;
use super::{DefinedDag, Definitions, Engine};
use pitot_model::definition::{Dataset, dataset_cycles};
use pitot_model::record::{DagRecord, DatasetRecord, RunKey};
use pitot_model::time::{Time, later};
use pitot_model::{DagId, DatasetName, Name, RunId};

pub(super) struct DagEntry {
    pub record: DagRecord,
    pub plan: Arc<Plan>,
    /// The datasets of `triggered_by`.
    pub inputs: BTreeSet<DatasetName>,
    pub in_cycle: bool,
    pub inbox: Inbox,
    /// Its runs in memory, by run id.
    pub runs: HashMap<RunId, RunKey>,
    /// One lane for each backfill, and one for all other runs.
    pub lanes: BTreeMap<Option<u64>, Lane>,
    /// For each canonical partition, the queued run that further events may join.
    pub gathering: HashMap<Option<String>, RunKey>,
    pub unfinished_scheduled: u32,
    /// Set from when the store is asked about a tick until the schedule's timer next fires.
    pub checking_tick: bool,
    pub overflowing: bool,
    /// Set while its file has an error that keeps a newer version from loading.
    pub is_outdated: bool,
}

impl DagEntry {
    pub fn new(record: DagRecord, plan: Arc<Plan>) -> Self {
        Self {
            record,
            inputs: plan.dag.inputs(),
            plan,
            in_cycle: false,
            inbox: Inbox::default(),
            runs: HashMap::new(),
            lanes: BTreeMap::new(),
            gathering: HashMap::new(),
            unfinished_scheduled: 0,
            checking_tick: false,
            overflowing: false,
            is_outdated: false,
        }
    }

    /// Whether it may make and start runs.
    pub fn is_live(&self) -> bool {
        !self.record.paused && self.record.missing_since.is_none()
    }

    /// When a DAG whose file is gone stops keeping events.
    pub fn retires_at(&self) -> Option<Time> {
        self.record.missing_since.map(|since| later(since, self.plan.dag.expire_after))
    }

    pub fn run_keys(&self) -> Vec<RunKey> {
        let mut keys = Vec::from_iter(self.runs.values().copied());
        keys.sort_unstable();
        keys
    }
}

/// One definition for each name. Of two, the one in the file that already had it wins, so a stray copy takes nothing over.
fn without_duplicates<Id: Ord + Clone, T>(
    defined: Vec<T>,
    name_and_file: impl Fn(&T) -> (&Id, &Name),
    current_file: impl Fn(&Id) -> Option<Name>,
) -> BTreeMap<Id, T> {
    let mut chosen = BTreeMap::new();
    for definition in defined {
        let (name, file) = name_and_file(&definition);
        let incumbent = |definition: &T| current_file(name).as_ref() == Some(name_and_file(definition).1);
        if chosen.get(name).is_none_or(|other| !incumbent(other) && current_file(name).as_ref() == Some(file)) {
            chosen.insert(name.clone(), definition);
        }
    }
    chosen
}

impl Engine {
    pub(super) fn define(&mut self, Definitions { dags, datasets, broken_files }: Definitions) {
        let file_of = |id: &DagId| self.dags.get(id).map(|entry| entry.record.file.clone());
        let mut dags = without_duplicates(dags, |defined| (&defined.dag.id, &defined.file), file_of);
        let mut changed = Vec::new();
        for (id, entry) in &mut self.dags {
            // A mistake in a file must not bring back a DAG that had been taken out of it.
            let last_good_stays = broken_files.contains(&entry.record.file) && entry.record.missing_since.is_none();
            if last_good_stays && dags.get(id).is_some_and(|defined| defined.file != entry.record.file) {
                dags.remove(id);
            }
            entry.is_outdated = last_good_stays && !dags.contains_key(id);
            let missing = !last_good_stays && !dags.contains_key(id);
            if missing != entry.record.missing_since.is_some() && !dags.contains_key(id) {
                entry.record.missing_since = missing.then_some(self.now);
                changed.push(id.clone());
            }
        }
        changed.extend(dags.into_iter().filter_map(|(id, defined)| self.define_dag(defined).then_some(id)));
        if !changed.is_empty() {
            self.index_dags();
        }
        for id in changed {
            self.dirty.dags.insert(id.clone());
            self.reconsider_queued_runs(&id);
            self.refold(&id);
            self.dags_to_review.insert(id);
        }
        self.define_datasets(datasets, &broken_files);
    }

    fn define_datasets(&mut self, mut datasets: Vec<(Name, Arc<Dataset>)>, broken_files: &HashSet<Name>) {
        datasets.retain(|(file, dataset)| {
            let incumbent = self.datasets.get(&dataset.name).filter(|record| record.declared);
            incumbent.is_none_or(|record| record.file == *file || !broken_files.contains(&record.file))
        });
        let file_of = |name: &DatasetName| self.datasets.get(name).map(|record| record.file.clone());
        let datasets = without_duplicates(datasets, |(file, dataset)| (&dataset.name, file), file_of);
        let is_gone = |record: &&DatasetRecord| {
            record.declared && !datasets.contains_key(&record.definition.name) && !broken_files.contains(&record.file)
        };
        for record in Vec::from_iter(self.datasets.values().filter(is_gone).cloned()) {
            self.put_dataset(DatasetRecord { declared: false, ..record });
        }
        datasets.into_values().for_each(|(file, dataset)| self.define_dataset(file, dataset));
    }

    /// Gives whether anything changed.
    fn define_dag(&mut self, DefinedDag { file, version, dag }: DefinedDag) -> bool {
        let Some(entry) = self.dags.get_mut(&dag.id) else {
            let id = dag.id.clone();
            let first_seen = self.now;
            let record = DagRecord {
                id: id.clone(),
                version: version.clone(),
                file,
                paused: dag.starts_paused,
                first_seen,
                missing_since: None,
                last_tick: None,
            };
            self.batch.changes.versions.push((version.clone(), dag.clone()));
            self.dags.insert(id, DagEntry::new(record, Plan::new(version, dag)));
            return true;
        };
        if entry.record.version != version {
            self.batch.changes.versions.push((version.clone(), dag.clone()));
            entry.plan = Plan::new(version.clone(), dag);
            entry.inputs = entry.plan.dag.inputs();
        }
        let record = DagRecord { version, file, missing_since: None, ..entry.record.clone() };
        std::mem::replace(&mut entry.record, record) != entry.record
    }

    fn define_dataset(&mut self, file: Name, definition: Arc<Dataset>) {
        let old = self.datasets.get(&definition.name);
        let timed = old.filter(|old| old.definition.freshness.is_some() && definition.freshness.is_some());
        let fresh_at = old.filter(|old| timed.is_some() || old.definition == definition).map(|old| old.fresh_at);
        let record = DatasetRecord {
            watched_since: old.and_then(|old| old.watched_since).or(definition.watch.as_ref().map(|_| self.now)),
            fresh_at: fresh_at.unwrap_or(self.now),
            late: timed.is_some_and(|old| old.late && old.definition.freshness == definition.freshness),
            declared: true,
            file,
            definition,
        };
        if old != Some(&record) {
            self.put_dataset(record);
        }
    }

    fn put_dataset(&mut self, record: DatasetRecord) {
        let name = record.definition.name.clone();
        self.batch.effects.watches_changed = true;
        self.dirty.datasets.insert(name.clone());
        self.datasets.insert(name.clone(), record);
        self.arm_freshness(&name);
    }

    pub(super) fn index_dags(&mut self) {
        let cycles = dataset_cycles(self.dags.values().map(|entry| &*entry.plan.dag));
        let in_cycle: BTreeSet<DagId> = cycles.into_iter().flatten().collect();
        self.listeners.clear();
        for (id, entry) in &mut self.dags {
            entry.in_cycle = in_cycle.contains(id);
            entry.inputs.iter().for_each(|dataset| self.listeners.entry(dataset.clone()).or_default().push(id.clone()));
        }
    }

    /// Takes a DAG out of every index. Its entry goes when the batch is taken.
    pub(super) fn forget_dag(&mut self, id: &DagId) {
        self.dag_mut(id).inputs.clear();
        self.index_dags();
        self.timers.set(Timer::Schedule(id.clone()), None);
        self.timers.set(Timer::Expiry(id.clone()), None);
        self.batch.changes.deleted_dags.push(id.clone());
    }
}
