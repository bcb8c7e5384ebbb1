//! Runs the Python triggers of an asset's watchers, while a DAG that is not paused is triggered by the asset.
//!
//! A trigger keeps no memory here. Its events go straight to the store, and it goes on only once they are committed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use pitot_bus::Outage;
use pitot_model::DatasetName;
use pitot_model::definition::{AirflowFile, WatchSource, WatchTrigger};
use pitot_model::record::DatasetRecord;
use pitot_model::time::{self, show};
use pitot_projects::TriggerUse;
use tokio::sync::watch;

use super::source::WatchedSource;
use super::watch_memory::WatchMemory;
use super::watcher::Watcher;
use crate::{Services, lock, permanent};

/// The pause before a trigger that has lost its process, or could not get one, is tried again.
const PAUSE_AFTER_CRASH: Duration = Duration::from_secs(30);

/// What the triggers of all watchers share.
#[derive(Default)]
pub struct TriggerHost {
    /// The datasets that trigger a DAG which is defined and not paused.
    wanted: watch::Sender<BTreeSet<DatasetName>>,
}

impl TriggerHost {
    /// Reads again which datasets are wanted, if any of `records` has triggers.
    pub async fn refresh(&self, services: &Services, records: &[DatasetRecord]) {
        if !records.iter().any(has_triggers) {
            return;
        }
        let dags = Outage::retry_forever("read DAGs from the store", || services.store.dags("", usize::MAX)).await;
        let active = dags.iter().filter(|(record, _)| !record.is_paused_at_home() && record.missing_since.is_none());
        let inputs = |in_airflow: bool| {
            let of_one_side = active.clone().filter(|(record, _)| record.runs_in_airflow() == in_airflow);
            BTreeSet::from_iter(of_one_side.flat_map(|(_, dag)| dag.inputs()))
        };
        // A linked Airflow runs the triggers for its own DAGs, and their events are copied from there.
        self.wanted.send_replace(&inputs(false) - &inputs(true));
    }

    /// Returns the datasets that get the trigger's events at present.
    fn targets(&self, trigger: &WatchTrigger) -> Vec<DatasetName> {
        let wanted = self.wanted.borrow();
        trigger.datasets.iter().filter(|dataset| wanted.contains(*dataset)).cloned().collect()
    }

    async fn until_targets_differ(&self, trigger: &WatchTrigger, targets: &[DatasetName]) {
        let mut changes = self.wanted.subscribe();
        while self.targets(trigger) == targets {
            // This cannot fail, since `self` holds the sender.
            _ = changes.changed().await;
        }
    }
}

fn has_triggers(record: &DatasetRecord) -> bool {
    record.definition.watch.as_ref().is_some_and(|watch| matches!(watch.source, WatchSource::Trigger { .. }))
}

pub struct TriggerWatch {
    host: Arc<TriggerHost>,
    file: AirflowFile,
    triggers: Vec<WatchTrigger>,
    /// What each trigger last did, and its error, by its place in `triggers`.
    states: Mutex<BTreeMap<usize, (String, Option<String>)>>,
}

impl TriggerWatch {
    pub fn new(host: Arc<TriggerHost>, file: AirflowFile, triggers: Vec<WatchTrigger>) -> Self {
        Self { host, file, triggers, states: Mutex::default() }
    }

    /// Runs one trigger whenever it is this dataset's to run. Of the datasets that share it, the first wanted one does.
    async fn follow(&self, watcher: &Watcher, index: usize) {
        let trigger = &self.triggers[index];
        let own = &watcher.dataset.name;
        loop {
            let targets = self.host.targets(trigger);
            let is_own = targets.first() == Some(own);
            if !targets.contains(own) {
                self.note(watcher, index, "is stopped, since the dataset triggers no unpaused DAG", None);
            } else if !is_own {
                self.note(watcher, index, &format!("runs as a watcher of {}", targets[0]), None);
            }
            tokio::select! {
                () = self.keep_running(watcher, index, &targets), if is_own => {}
                () = self.host.until_targets_differ(trigger, &targets) => {}
            }
        }
    }

    async fn keep_running(&self, watcher: &Watcher, index: usize, targets: &[DatasetName]) {
        let mut has_crashed = false;
        loop {
            if let Err(error) = self.pass_on_reports(watcher, index, targets, has_crashed).await {
                self.note(watcher, index, "is not running", Some(error.to_string()));
            }
            has_crashed = true;
            tokio::time::sleep(PAUSE_AFTER_CRASH).await;
        }
    }

    /// Starts the trigger, and shows its reports in the watcher's status for as long as it has a process.
    async fn pass_on_reports(
        &self,
        watcher: &Watcher,
        index: usize,
        targets: &[DatasetName],
        has_crashed: bool,
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let services = &watcher.services;
        let checkout = services.projects.checkout(&watcher.dataset.project, watcher.origin.revision.as_ref()).await?;
        let processes = checkout.triggers(TriggerUse::Watchers, &services.task_api);
        let mut running = processes.start_watcher(&self.triggers[index], targets, &self.file, has_crashed)?;
        let mut latest = "has had no event since its start".to_owned();
        loop {
            let report = running.next_report().await?;
            if report.has_stored_an_event {
                watcher.services.metrics.count_watch_events(watcher.source, targets.len());
                latest = format!("had an event at {}", show(time::now()));
            }
            self.note(watcher, index, &latest, report.error);
        }
    }

    /// Updates the watcher's status, which is broken while any of its triggers has an error.
    fn note(&self, watcher: &Watcher, index: usize, seen: &str, error: Option<String>) {
        let name = &self.triggers[index].name;
        let mut states = lock(&self.states);
        states.insert(index, (format!("{name} {seen}"), error.map(|error| format!("{name}: {error}"))));
        let seen = Vec::from_iter(states.values().map(|(seen, _)| seen.as_str())).join("; ");
        watcher.show(seen, states.values().find_map(|(_, error)| error.as_ref()).map(permanent));
    }
}

impl WatchedSource for TriggerWatch {
    fn watch<'a>(&'a self, watcher: &'a Watcher, _watch_memory: WatchMemory<'a>) -> BoxFuture<'a, ()> {
        let classes = Vec::from_iter(self.triggers.iter().map(|trigger| trigger.class.as_str()));
        watcher.seeks(format!("events from {}", classes.join(" and ")));
        let following = Vec::from_iter((0..self.triggers.len()).map(|index| self.follow(watcher, index)));
        Box::pin(async move {
            join_all(following).await;
        })
    }
}
