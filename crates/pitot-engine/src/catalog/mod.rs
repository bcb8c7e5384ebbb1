//! The definitions that are in force: the DAGs, the datasets, and which DAGs listen to which datasets.

mod datasets;
mod entry;
mod plan;
mod projects;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Index;
use std::sync::Arc;

use pitot_model::definition::{Dag, ProjectFile, dataset_cycles};
use pitot_model::record::{DagRecord, Home, LinkRecord, Revision, SlicedWork};
use pitot_model::rollup::{ClaimedHours, Hours};
use pitot_model::scheduling::{Changes, DefinedDag, Definitions, Refusal};
use pitot_model::time::Time;
use pitot_model::timetable::{PlannedRun, Tick};
use pitot_model::{DagId, DatasetName, Name};

use crate::batch::OpenBatch;
use crate::runs::TimetableState;
use crate::timers::{Timer, Timers};
pub(crate) use datasets::Datasets;
pub(crate) use entry::DagEntry;
pub(crate) use plan::Plan;
pub(crate) use projects::Projects;

const DAG_STAYS: &str = "a DAG stays in memory while it has runs or events";

/// Every DAG and dataset that the engine knows. It tracks which of their records the next batch must store.
#[derive(Default)]
pub(crate) struct Catalog {
    pub datasets: Datasets,
    pub projects: Projects,
    dags: BTreeMap<DagId, DagEntry>,
    /// The DAGs that each dataset triggers.
    listeners: HashMap<DatasetName, Vec<DagId>>,
    changed_dags: BTreeSet<DagId>,
}

impl Index<&DagId> for Catalog {
    type Output = DagEntry;

    fn index(&self, id: &DagId) -> &DagEntry {
        self.dags.get(id).expect(DAG_STAYS)
    }
}

impl Catalog {
    pub fn restore(dags: Vec<(DagRecord, Arc<Dag>)>, datasets: Datasets, projects: Projects) -> Self {
        let mut catalog = Self { datasets, projects, ..Self::default() };
        for (record, dag) in dags {
            catalog.dags.insert(record.id.clone(), DagEntry::new(record, dag));
        }
        catalog.rebuild_indexes();
        catalog
    }

    pub fn get(&self, id: &str) -> Option<&DagEntry> {
        self.dags.get(id)
    }

    /// Returns the DAG that a command names, or a refusal that suggests a similar id.
    pub fn find(&self, id: &DagId) -> Result<&DagEntry, Refusal> {
        let no_dag = || Refusal::no_dag(id, self.dags.keys().map(|known| &**known));
        self.dags.get(id).ok_or_else(|| Refusal::no_dag_yet(id, self.projects.all()).unwrap_or_else(no_dag))
    }

    /// Returns the commit that holds a DAG's latest version, if its project is from git.
    pub fn revision_of(&self, id: &DagId) -> Option<Arc<Revision>> {
        let entry = self.dags.get(id)?;
        let in_force = self.projects.revision_of(&entry.plan.dag.project)?;
        Some(entry.record.last_good_revision.clone().unwrap_or(in_force))
    }

    pub fn dag_mut(&mut self, id: &DagId) -> &mut DagEntry {
        self.dags.get_mut(id).expect(DAG_STAYS)
    }

    pub fn dags(&self) -> impl Iterator<Item = &DagEntry> {
        self.dags.values()
    }

    pub fn listeners(&self, dataset: &DatasetName) -> &[DagId] {
        self.listeners.get(dataset).map(Vec::as_slice).unwrap_or_default()
    }

    pub fn is_paused(&self, id: &DagId) -> bool {
        self[id].record.paused
    }

    pub fn set_paused(&mut self, id: &DagId, paused: bool) {
        self.edit_record(id).paused = paused;
        self.drop_planned_runs(id);
    }

    pub fn set_sliced_work(&mut self, id: &DagId, work: Option<&SlicedWork>) {
        if self[id].record.sliced_work.as_deref() != work {
            self.edit_record(id).sliced_work = work.cloned().map(Box::new);
        }
    }

    /// Gives a DAG the record that it would get if its file were loaded for the first time.
    pub fn start_afresh(&mut self, id: &DagId, now: Time) {
        let DagEntry { record, plan, .. } = &self[id];
        *self.edit_record(id) = new_record(&plan.dag, record.version.clone(), record.file.clone(), now);
        self.dag_mut(id).timetable.start_over();
    }

    /// Returns whether the link has changed.
    pub fn set_link(&mut self, id: &DagId, link: Option<LinkRecord>) -> bool {
        let has_changed = self[id].record.link != link;
        if has_changed {
            self.edit_record(id).link = link;
        }
        has_changed
    }

    /// Lets the DAG's schedule go on after a run that Airflow has made, unless it is further already.
    pub fn pass_copied_run(&mut self, id: &DagId, run: PlannedRun) {
        if self[id].record.last_tick < Some(run.dates.run_after) {
            self.set_last_tick(id, run.dates.run_after);
            self.edit_record(id).last_planned = Some(Box::new(run));
        }
    }

    /// Puts in force the outline of a DAG that a linked Airflow has, unless a file defines that DAG.
    pub fn define_outline(&mut self, dag: Arc<Dag>, now: Time, batch: &mut OpenBatch) {
        let id = dag.id.clone();
        let known = self.dags.get(&id).map(|entry| &entry.record);
        if known.is_some_and(|record| record.missing_since.is_none() || record.home() == Some(Home::Pitot)) {
            return;
        }
        let file = known.map(|record| record.file.clone()).unwrap_or_default();
        let missing_since = known.and_then(|record| record.missing_since).or(Some(now));
        self.define_dag(DefinedDag { file, version: dag.version(), dag }, now, batch);
        self.edit_record(&id).missing_since = missing_since;
        self.rebuild_indexes();
    }

    /// Records the hours that a run of the DAG's rollup has claimed.
    pub fn add_claimed_hours(&mut self, id: &DagId, hours: Vec<(DatasetName, Hours)>) {
        let inputs = self[id].inputs.clone();
        self.edit_record(id).claimed_hours.add(hours, &inputs);
    }

    /// Records that the DAG's schedule owes no run for the ticks up to `time`.
    pub fn set_last_tick(&mut self, id: &DagId, time: Time) {
        self.edit_record(id).last_tick = Some(time);
        self.drop_planned_runs(id);
    }

    /// Records that the DAG's next tick has been dealt with. Returns its run, if a timetable in Python had named it.
    pub fn pass_tick(&mut self, id: &DagId, tick: Tick) -> Option<PlannedRun> {
        let record = self.edit_record(id);
        record.last_tick = Some(tick.run_after);
        let passed = (!record.planned.is_empty()).then(|| record.planned.remove(0));
        record.last_planned = passed.clone().map(Box::new);
        let entry = &self[id];
        if !entry.record.planned.first().is_some_and(|next| entry.is_settled(next)) {
            self.drop_planned_runs(id);
        }
        self.dag_mut(id).timetable.start_over();
        passed
    }

    /// Keeps the runs that the DAG's timetable in Python has named.
    pub fn set_planned_runs(&mut self, id: &DagId, runs: Vec<PlannedRun>) {
        if self[id].record.planned != runs {
            self.edit_record(id).planned = runs;
        }
    }

    /// Forgets the runs that the DAG's timetable in Python has named, so that it is asked afresh.
    pub fn drop_planned_runs(&mut self, id: &DagId) {
        self.set_planned_runs(id, Vec::new());
        self.dag_mut(id).timetable.start_over();
    }

    fn edit_record(&mut self, id: &DagId) -> &mut DagRecord {
        self.changed_dags.insert(id.clone());
        &mut self.dag_mut(id).record
    }

    /// Puts the projects' DAGs in force, and returns those whose record changed. Call it before the projects' new commits
    /// are taken in.
    pub fn define_dags(&mut self, definitions: &Definitions, now: Time, batch: &mut OpenBatch) -> Vec<DagId> {
        let file_of = |id: &DagId| self.dags.get(id).map(DagEntry::source);
        let mut dags = without_duplicates(&definitions.dags, |defined| (&defined.dag.id, defined.source()), file_of);
        let mut changed = Vec::new();
        for (id, entry) in &mut self.dags {
            let source = entry.source();
            // A mistake in a file must not bring back a DAG that had been taken out of it.
            let last_good_stays = definitions.keeps(&source) && entry.record.missing_since.is_none();
            if last_good_stays && dags.get(id).is_some_and(|defined| defined.source() != source) {
                dags.remove(id);
            }
            let is_defined = dags.contains_key(id);
            entry.is_outdated = last_good_stays && !is_defined && definitions.broken_files.contains(&source);
            if last_good_stays && !is_defined && entry.record.last_good_revision.is_none() {
                entry.record.last_good_revision = self.projects.replaced_revision(&source.project, definitions);
                self.changed_dags.extend(entry.record.last_good_revision.as_ref().map(|_| id.clone()));
            }
            if !is_defined && !last_good_stays && entry.record.missing_since.is_none() {
                entry.record.missing_since = Some(now);
                changed.push(id.clone());
            }
        }
        for (id, defined) in dags {
            if self.define_dag(defined.clone(), now, batch) {
                changed.push(id);
            }
        }
        if !changed.is_empty() {
            self.rebuild_indexes();
        }
        self.changed_dags.extend(changed.iter().cloned());
        changed
    }

    /// Returns whether the DAG's record changed.
    fn define_dag(&mut self, DefinedDag { file, version, dag }: DefinedDag, now: Time, batch: &mut OpenBatch) -> bool {
        let Some(entry) = self.dags.get_mut(&dag.id) else {
            batch.add_version(version.clone(), dag.clone());
            let record = new_record(&dag, version, file, now);
            self.dags.insert(record.id.clone(), DagEntry::new(record, dag));
            return true;
        };
        if entry.record.version != version || entry.record.missing_since.is_some() {
            entry.record.planned.clear();
            entry.timetable = TimetableState::default();
        }
        if entry.record.version != version {
            batch.add_version(version.clone(), dag.clone());
            if dag.python_schedule().is_some() && entry.record.last_planned.is_none() {
                // Of the last run of Pitot's own schedule, only the time is known.
                entry.record.last_planned = entry.record.last_tick.map(|tick| Box::new(PlannedRun::at(tick)));
            }
            entry.inputs = dag.inputs();
            entry.plan = Plan::new(version.clone(), dag);
        }
        let record = DagRecord { version, file, last_good_revision: None, missing_since: None, ..entry.record.clone() };
        let has_changed = record != entry.record;
        entry.record = record;
        has_changed
    }

    /// Works out again which DAGs listen to each dataset, and which DAGs lie on a cycle of datasets.
    fn rebuild_indexes(&mut self) {
        let cycles = dataset_cycles(self.dags.values().map(|entry| &*entry.plan.dag));
        let in_cycle: BTreeSet<DagId> = cycles.into_iter().flatten().collect();
        self.listeners.clear();
        for (id, entry) in &mut self.dags {
            entry.is_in_cycle = in_cycle.contains(id);
            for dataset in &entry.inputs {
                self.listeners.entry(dataset.clone()).or_default().push(id.clone());
            }
        }
    }

    /// Deletes a DAG from the store, and stops its events and timers. Its entry stays until the batch is taken,
    /// because the DAG's last runs are still in memory.
    pub fn delete(&mut self, id: &DagId, timers: &mut Timers, batch: &mut OpenBatch) {
        self.dag_mut(id).inputs.clear();
        self.rebuild_indexes();
        timers.set(Timer::Schedule(id.clone()), None);
        timers.set(Timer::Expiry(id.clone()), None);
        batch.delete_dag(id.clone());
    }

    /// Drops the entry of a DAG that a finished batch has deleted.
    pub fn evict(&mut self, id: &DagId) {
        self.dags.remove(id);
    }

    /// Copies into `changes` the records that have changed since the last call.
    pub fn write_changes(&mut self, changes: &mut Changes) {
        let changed = std::mem::take(&mut self.changed_dags);
        changes.dags = changed.iter().map(|id| self.dags[id].record.clone()).collect();
        changes.datasets = self.datasets.take_changed();
        changes.projects = self.projects.take_changed();
    }
}

fn new_record(dag: &Dag, version: Name, file: Name, now: Time) -> DagRecord {
    DagRecord {
        id: dag.id.clone(),
        version,
        file,
        last_good_revision: None,
        paused: dag.starts_paused,
        first_seen: now,
        missing_since: None,
        claimed_hours: ClaimedHours::default(),
        last_tick: None,
        last_planned: None,
        planned: Vec::new(),
        link: None,
        sliced_work: None,
    }
}

/// Keeps one definition for each name. Of two, the one in the file that already had the name wins, so that a stray
/// copy takes nothing over.
fn without_duplicates<'a, Id: Ord + Clone + 'a, T>(
    defined: impl IntoIterator<Item = &'a T>,
    name_and_file: impl Fn(&'a T) -> (&'a Id, ProjectFile),
    current_file: impl Fn(&Id) -> Option<ProjectFile>,
) -> BTreeMap<Id, &'a T> {
    let mut chosen = BTreeMap::new();
    for definition in defined {
        let (name, _) = name_and_file(definition);
        let is_in_current_file = |definition: &'a T| current_file(name) == Some(name_and_file(definition).1);
        if chosen.get(name).is_none_or(|&other| !is_in_current_file(other) && is_in_current_file(definition)) {
            chosen.insert(name.clone(), definition);
        }
    }
    chosen
}
