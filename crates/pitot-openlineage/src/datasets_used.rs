//! Finds the datasets that a run or a try reads and writes.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use pitot_connect::Prefetch;
use pitot_model::ObjectStore;
use pitot_model::definition::{self, Dag, WatchSource};
use pitot_model::record::{Run, RunContext, RunState, StateChange, TaskContext, TaskInstance, TaskState};
use pitot_model::time::{self, Interval, Time};
use pitot_store::Error;
use pitot_template::Scope;

use crate::Reporter;
use crate::dataset::Dataset;
use crate::describer::Undescribed;
use crate::mention::{Mention, Surroundings, Target};

/// The most inputs of one event, and the most outputs.
pub const MOST_DATASETS: usize = 1_000;
/// Until an entry is this old, its event waits for a source of secrets that is down. Then it goes without the datasets
/// that need the source, since a secret that can never be read must not hold up all later events.
const WAIT_FOR_SECRETS: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub struct DatasetsUsed {
    pub inputs: BTreeSet<Dataset>,
    pub outputs: BTreeSet<Dataset>,
}

/// Returns a span that holds the events which `run` has emitted under `clear_number`. To OpenLineage, each such pass is
/// a run of its own. The record knows only when the latest pass began, so the earlier ones share a span.
fn time_of_pass(run: &Run, clear_number: u64) -> Interval {
    let latest_began = run.detail.requeued_at.unwrap_or(Time::MIN_UTC);
    match clear_number < run.detail.clear_number {
        true => Interval { start: Time::MIN_UTC, end: latest_began },
        false => Interval { start: latest_began, end: Time::MAX_UTC },
    }
}

/// Looks datasets up in the store. It remembers what it has read, so it must serve no entry that is newer than itself.
pub struct Finder {
    reporter: Arc<Reporter>,
    by_name: HashMap<String, Dataset>,
    /// The context of the last run whose templates were rendered.
    context: Option<Arc<RunContext>>,
}

impl Finder {
    pub fn new(reporter: Arc<Reporter>) -> Self {
        Self { reporter, by_name: HashMap::new(), context: None }
    }

    /// A run reads the datasets whose events it has claimed, and those that it requires. It has written the datasets of
    /// the events that it has emitted, which are known once it has ended.
    pub async fn of_run(
        &mut self,
        run: &Run,
        dag: &Dag,
        change: &StateChange<RunState>,
    ) -> Result<DatasetsUsed, Error> {
        let mut read = Vec::from_iter(dag.requires.iter().map(|requirement| requirement.dataset.clone()));
        if run.detail.events > 0 {
            read.extend(self.reporter.store.datasets_claimed_by(run.key, MOST_DATASETS).await?);
        }
        let mut used = DatasetsUsed::default();
        for name in read {
            used.inputs.insert(self.named(&name).await?);
        }
        if change.state.is_finished() {
            let stored = time_of_pass(run, change.clear_number);
            let written = self.reporter.store.datasets_produced_by(run.key, stored, MOST_DATASETS).await?;
            for name in written {
                used.outputs.insert(self.named(&name).await?);
            }
        }
        Ok(used)
    }

    /// A try reads its task's inlets, writes its outlets, and uses what its action names. `index` is the task's place in
    /// `dag`, and `at` is the time of the change.
    pub async fn of_try(
        &mut self,
        run: &Run,
        dag: &Dag,
        index: u32,
        change: &StateChange<TaskState>,
        at: Time,
    ) -> Result<DatasetsUsed, Undescribed> {
        let task = &dag.tasks[index as usize];
        let mut used = DatasetsUsed::default();
        for name in &task.inlets {
            used.inputs.insert(self.named(name).await?);
        }
        for outlet in &task.outlets {
            used.outputs.insert(self.named(&outlet.dataset).await?);
        }
        let mentions = Mention::all_in(&task.action);
        if mentions.is_empty() {
            return Ok(used);
        }

        let vault = self.reporter.clients.vault().noting();
        let secrets = Prefetch::new(vault.clone());
        let is_plain = mentions.iter().all(Mention::is_plain);
        let context = if is_plain { None } else { self.context_of(run, index, change).await? };
        let scope = match &context {
            // A wait's templates see its start as the present.
            Some(context) => Scope::task(context, secrets.clone()).frozen_at(context.wait_started_at()),
            None => Scope::bare(secrets.clone()),
        };
        let folder = self.folder_in(&dag.project, &dag.folder);
        let surroundings = Surroundings { scope: &scope, secrets: &secrets, folder: folder.as_deref() };
        for mention in &mentions {
            let targets = match secrets.render(|| mention.targets(&surroundings)).await {
                Ok(targets) => targets,
                Err(fault) if fault.is_transient() && time::between(at, time::now()) < WAIT_FOR_SECRETS => {
                    return Err(Undescribed::Secrets(fault));
                }
                Err(fault) => {
                    tracing::warn!("an OpenLineage event of {}.{} lacks a dataset: {fault}", dag.id, task.id);
                    continue;
                }
            };
            for target in targets {
                let dataset = match target {
                    Target::Named(name) => self.named(&name).await?,
                    Target::Placed(dataset) => dataset,
                };
                let side = if mention.is_written() { &mut used.outputs } else { &mut used.inputs };
                side.insert(dataset.masked(&vault));
            }
        }
        Ok(used)
    }

    /// Returns the dataset that one of Pitot's stands for: by its URI, else by what it watches, else by its name.
    async fn named(&mut self, name: &str) -> Result<Dataset, Error> {
        if let Some(known) = self.by_name.get(name) {
            return Ok(known.clone());
        }
        let declared = self.reporter.store.declared_dataset(name).await?.map(|record| record.definition);
        let declared = declared.as_deref();
        let own_name = declared.map_or(name, |dataset| &*dataset.name);
        let uri = declared.and_then(|dataset| dataset.asset.as_ref()).map_or(own_name, |asset| asset.uri.as_str());
        let placed = Dataset::at(uri).or_else(|| self.watched_by(declared?));
        let dataset = placed.unwrap_or_else(|| Dataset::plain(&self.reporter.namespace, own_name));
        let dataset = dataset.masked(self.reporter.clients.vault());
        self.by_name.insert(name.to_owned(), dataset.clone());
        Ok(dataset)
    }

    fn watched_by(&self, declared: &definition::Dataset) -> Option<Dataset> {
        match &declared.watch.as_ref()?.source {
            WatchSource::S3 { bucket, objects, .. } => {
                Dataset::in_bucket(ObjectStore::S3, bucket, &objects.path, objects.matching)
            }
            WatchSource::Gcs { bucket, objects, .. } => {
                Dataset::in_bucket(ObjectStore::Gcs, bucket, &objects.path, objects.matching)
            }
            WatchSource::Azure { conn, bucket, objects } => {
                let account = || self.reporter.clients.vault().find_connection(conn.as_deref()?)?.ok()?.azure_account();
                let found = Dataset::in_bucket(ObjectStore::Azure, bucket, &objects.path, objects.matching);
                found.map(|dataset| dataset.in_account(account))
            }
            WatchSource::File { objects, .. } => {
                let folder = self.folder_in(&declared.project, &declared.folder);
                Dataset::of_files(folder.as_deref(), &objects.path, objects.matching)
            }
            WatchSource::Sql(_) | WatchSource::Http { .. } | WatchSource::Trigger { .. } => None,
        }
    }

    /// Returns the absolute path of `folder`, which is relative to a project's DAG folder.
    fn folder_in(&self, project: &str, folder: &Path) -> Option<PathBuf> {
        Some(self.reporter.dag_folders.dag_folder(project, None)?.join(folder))
    }

    /// Returns what the try's templates see, or `None` if that can no longer be had.
    async fn context_of(
        &mut self,
        run: &Run,
        index: u32,
        change: &StateChange<TaskState>,
    ) -> Result<Option<TaskContext>, Error> {
        let store = &self.reporter.store;
        if self.context.as_ref().is_none_or(|context| context.run.key != run.key) {
            self.context = match store.run_context(run.key).await {
                Err(Error::TooLarge(_)) => None,
                other => other?,
            };
        }
        // `index` counts only in the version that the caller has read.
        let Some(context) = self.context.clone().filter(|context| context.run.version == run.version) else {
            return Ok(None);
        };
        let stored = store.instances(run.key, &[index]).await?.remove(&index).unwrap_or_default();
        let try_number = change.try_number.unwrap_or_default();
        let instance = TaskInstance { task: index, map_index: change.map_index, try_number, ..stored };
        store.context_of(context, instance).await.map(Some)
    }
}
