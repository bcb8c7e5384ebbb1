//! The declared datasets, and the alerts for those that go without an event for longer than their `freshness`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pitot_model::definition::{Dataset, Existing, ProjectFile};
use pitot_model::record::{Alert, AlertKind, DatasetRecord};
use pitot_model::scheduling::Definitions;
use pitot_model::time::{Time, later, show, show_duration};
use pitot_model::{DatasetName, Name};

use super::without_duplicates;
use crate::alerts::new_alert;
use crate::batch::OpenBatch;
use crate::timers::{Timer, Timers};

/// The record of every dataset that a file declares or once declared.
#[derive(Default)]
pub(crate) struct Datasets {
    records: BTreeMap<DatasetName, DatasetRecord>,
    /// The datasets whose records the next batch must store.
    changed: BTreeSet<DatasetName>,
}

impl Datasets {
    pub fn restore(records: Vec<DatasetRecord>, timers: &mut Timers) -> Self {
        let mut datasets = Self::default();
        for record in records {
            arm_freshness(&record, timers);
            datasets.records.insert(record.definition.name.clone(), record);
        }
        datasets
    }

    #[cfg(test)]
    pub fn records(&self) -> &BTreeMap<DatasetName, DatasetRecord> {
        &self.records
    }

    /// Puts the projects' datasets in force. What a broken file declared before stays as it is.
    pub fn define(&mut self, definitions: &Definitions, now: Time, timers: &mut Timers, batch: &mut OpenBatch) {
        let may_declare = |(file, dataset): &&(Name, Arc<Dataset>)| {
            let current = self.records.get(&dataset.name).filter(|record| record.declared).map(source_of);
            current.is_none_or(|current| {
                current == ProjectFile::new(&dataset.project, file) || !definitions.keeps(&current)
            })
        };
        let datasets = without_duplicates(
            definitions.datasets.iter().filter(may_declare),
            |(file, dataset)| (&dataset.name, ProjectFile::new(&dataset.project, file)),
            |name| self.records.get(name).map(source_of),
        );
        let is_gone = |record: &&DatasetRecord| {
            record.declared && !datasets.contains_key(&record.definition.name) && !definitions.keeps(&source_of(record))
        };
        for record in Vec::from_iter(self.records.values().filter(is_gone).cloned()) {
            self.put(DatasetRecord { declared: false, ..record }, timers, batch);
        }
        let is_loading = definitions.is_loading();
        for (file, definition) in datasets.into_values() {
            let old = self.records.get(&definition.name);
            if is_loading && must_wait_for_other_files(old, definition) {
                continue;
            }
            let record = redefined(old, file.clone(), definition.clone(), now);
            if old != Some(&record) {
                self.put(record, timers, batch);
            }
        }
    }

    fn put(&mut self, record: DatasetRecord, timers: &mut Timers, batch: &mut OpenBatch) {
        let name = record.definition.name.clone();
        batch.reload_watches();
        arm_freshness(&record, timers);
        self.changed.insert(name.clone());
        self.records.insert(name, record);
    }

    /// Records that a dataset got new data at `at`.
    pub fn refresh(&mut self, dataset: &DatasetName, at: Time, timers: &mut Timers) {
        if let Some(record) = self.records.get_mut(dataset).filter(|record| record.definition.freshness.is_some()) {
            record.fresh_at = record.fresh_at.max(at);
            record.late = false;
            arm_freshness(record, timers);
            self.changed.insert(dataset.clone());
        }
    }

    /// Raises one alert for a dataset that has become late. The dataset stays late until its next event.
    pub fn on_late(&mut self, dataset: &DatasetName, now: Time, batch: &mut OpenBatch) {
        let Some(record) = self.records.get_mut(dataset) else { return };
        record.late = true;
        self.changed.insert(dataset.clone());
        let since = show(record.fresh_at);
        let freshness = show_duration(record.definition.freshness.unwrap_or_default());
        let message = format!("No event since {since}; one is expected every {freshness}");
        let alert = new_alert(AlertKind::Late, now, format!("Dataset {dataset} is late"), message);
        batch.add_alert(
            Alert { dataset: Some(dataset.clone()), ..alert },
            &record.definition.on_late,
            None,
            None,
            None,
        );
    }

    pub(super) fn take_changed(&mut self) -> Vec<DatasetRecord> {
        std::mem::take(&mut self.changed).iter().map(|name| self.records[name].clone()).collect()
    }
}

fn source_of(record: &DatasetRecord) -> ProjectFile {
    ProjectFile::new(&record.definition.project, &record.file)
}

/// Whether a declaration must not take effect while files are loading. They may give the dataset its asset again, or
/// define a DAG that needs the events for the data that a new watch finds.
fn must_wait_for_other_files(old: Option<&DatasetRecord>, new: &Dataset) -> bool {
    match old {
        Some(old) => old.definition.asset.is_some() && new.asset.is_none(),
        None => new.watch.as_ref().is_some_and(|watch| watch.existing == Existing::Emit),
    }
}

/// Returns a dataset's record under `definition`. Its freshness counts from `now` unless it was counted before.
fn redefined(old: Option<&DatasetRecord>, file: Name, definition: Arc<Dataset>, now: Time) -> DatasetRecord {
    let timed = old.filter(|old| old.definition.freshness.is_some() && definition.freshness.is_some());
    let fresh_at = old.filter(|old| timed.is_some() || old.definition == definition).map(|old| old.fresh_at);
    DatasetRecord {
        watched_since: old.and_then(|old| old.watched_since).or(definition.watch.as_ref().map(|_| now)),
        fresh_at: fresh_at.unwrap_or(now),
        late: timed.is_some_and(|old| old.late && old.definition.freshness == definition.freshness),
        declared: true,
        file,
        definition,
    }
}

fn arm_freshness(record: &DatasetRecord, timers: &mut Timers) {
    let freshness = record.definition.freshness.filter(|_| record.declared && !record.late);
    timers.set(Timer::Freshness(record.definition.name.clone()), freshness.map(|span| later(record.fresh_at, span)));
}
