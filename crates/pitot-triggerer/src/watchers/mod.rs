//! Watchers turn changes into dataset events. Each is one task, which follows its dataset's definition.
//!
//! A new kind of watch is a module that implements [`WatchedSource`], and an arm in [`Watchers::source_for`].

mod bucket;
mod file;
mod file_names;
mod filter;
mod first_row;
mod folder_notifier;
mod http;
mod inventory;
mod rows;
mod source;
mod sql;
mod sqs;
mod trigger;
mod value;
mod watch_memory;
mod watcher;
mod writers;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use pitot_bus::{Notice, Outage, Submission};
use pitot_connect::Fault;
use pitot_model::cluster::Epoch;
use pitot_model::definition::WatchSource;
use pitot_model::record::{DatasetRecord, ObjectNotification, ProjectStatus, WatchStatus, WatchUpdate};
use pitot_model::{DatasetName, ObjectStore};
use source::WatchedSource;
pub use sqs::QueueFaults;
use sqs::QueueKey;
use tokio::task::{AbortHandle, JoinSet};
use watch_memory::WatchMemory;
use watcher::Watcher;

use crate::objects::home::Home;
use crate::{Services, lock, share};

/// File systems stamp files by a clock that lags by up to this much.
const CLOCK_TICK: chrono::TimeDelta = chrono::TimeDelta::milliseconds(5);

pub struct Watchers {
    services: Arc<Services>,
    folder_notifier: Arc<folder_notifier::FolderNotifier>,
    trigger_host: Arc<trigger::TriggerHost>,
    running: Mutex<BTreeMap<DatasetName, Running>>,
}

struct Running {
    watcher: Arc<Watcher>,
    task: AbortHandle,
    /// The source is `None` if the watch's settings cannot be used.
    source: Option<Arc<dyn WatchedSource>>,
}

impl Running {
    fn queue(&self) -> Option<QueueKey> {
        self.source.as_ref()?.queue()
    }
}

impl Watchers {
    pub fn new(services: Arc<Services>) -> Self {
        Self { services, folder_notifier: Arc::default(), trigger_host: Arc::default(), running: Mutex::default() }
    }

    pub async fn follow(self: Arc<Self>) {
        let Services { store, bus, member_id, membership, .. } = &*self.services;
        let mut notices = bus.notices();
        let mut tasks = JoinSet::new();
        let mut queue_readers = HashMap::new();
        let mut memberships = membership.clone();
        let mut settled_epoch = None;
        loop {
            let membership = memberships.borrow_and_update().clone();
            let read = || async {
                let stored = (store.dataset_records().await?, store.projects().await?);
                self.services.projects.follow_scheduler().await.map(|()| stored)
            };
            let (mut records, projects) = Outage::retry_forever("read watches from the store", read).await;
            records.retain(|record| record.declared && record.definition.watch.is_some());
            records.retain(|record| membership.owner(|| share::of_dataset(&record.definition.name)) == *member_id);
            let is_new_epoch = settled_epoch.replace(membership.epoch) != Some(membership.epoch);
            if self.stop_outdated(&records, &projects, membership.epoch) || (is_new_epoch && !records.is_empty()) {
                // Once this is committed, so is all that a stopped watcher had sent, here or on another triggerer, and
                // the scheduler has read any edit that was made while Pitot was down.
                bus.submit(vec![Submission::WatchUpdate(membership.epoch, WatchUpdate::default())]).await;
                continue;
            }
            self.trigger_host.refresh(&self.services, &records).await;
            self.start_missing(records, &projects, membership.epoch, &mut tasks);
            sqs::reconcile(&self.services, self.queues(), &mut queue_readers, &mut tasks);
            loop {
                tokio::select! {
                    () = notices.until(|notice| *notice == Notice::WatchesChanged) => break,
                    Ok(()) = memberships.changed() => break,
                    Some(ended) = tasks.join_next() => {
                        assert!(ended.is_err_and(|error| error.is_cancelled()), "a watcher has died");
                    }
                }
            }
        }
    }

    /// Stops the watchers whose definition has changed or gone, and returns whether there were any. A new epoch stops
    /// all that send their events to the scheduler, since what they last sent may have been refused.
    fn stop_outdated(&self, records: &[DatasetRecord], projects: &[ProjectStatus], epoch: Epoch) -> bool {
        let current = HashMap::<_, _>::from_iter(records.iter().map(|record| (&record.definition.name, record)));
        let mut running = lock(&self.running);
        let outdated = running.extract_if(.., |name, running| {
            let is_fenced = !matches!(running.watcher.watch.source, WatchSource::Trigger { .. });
            (is_fenced && running.watcher.epoch != epoch)
                || current.get(name).is_none_or(|record| !running.watcher.is_for(&record.definition, projects))
        });
        let mut stopped_any = false;
        for (_, running) in outdated {
            running.task.abort();
            stopped_any = true;
        }
        stopped_any
    }

    fn start_missing(
        &self,
        records: Vec<DatasetRecord>,
        projects: &[ProjectStatus],
        epoch: Epoch,
        tasks: &mut JoinSet<()>,
    ) {
        let mut running = lock(&self.running);
        for record in records {
            if let Entry::Vacant(place) = running.entry(record.definition.name.clone())
                && let Some(watcher) = Watcher::new(&self.services, record, projects, epoch)
            {
                place.insert(self.start(watcher, tasks));
            }
        }
    }

    /// Maps each kind of watch in a definition to its implementation.
    fn source_for(&self, watcher: &Watcher) -> Result<Arc<dyn WatchedSource>, Fault> {
        let source: Arc<dyn WatchedSource> = match watcher.watch.source.clone() {
            WatchSource::S3 { conn, bucket, objects, sqs } => {
                Arc::new(bucket::BucketWatch::new(ObjectStore::S3, conn, bucket, &objects, sqs)?)
            }
            WatchSource::Gcs { conn, bucket, objects } => {
                Arc::new(bucket::BucketWatch::new(ObjectStore::Gcs, conn, bucket, &objects, None)?)
            }
            WatchSource::Azure { conn, bucket, objects } => {
                Arc::new(bucket::BucketWatch::new(ObjectStore::Azure, conn, bucket, &objects, None)?)
            }
            WatchSource::File { objects, quiet_for } => {
                Home::of(&self.services.projects, &watcher.dataset.project, std::iter::once(objects.path.as_str()))?;
                Arc::new(file::FolderWatch::new(&objects, quiet_for, self.folder_notifier.clone())?)
            }
            WatchSource::Sql(sql) => match sql.cursor.clone() {
                Some(cursor) => Arc::new(rows::RowsWatch { sql, cursor }),
                None => Arc::new(first_row::FirstRowWatch(sql)),
            },
            WatchSource::Http { request, value } => Arc::new(http::UrlWatch { request, value }),
            WatchSource::Trigger { file, triggers } => {
                Arc::new(trigger::TriggerWatch::new(self.trigger_host.clone(), file, triggers))
            }
        };
        Ok(source)
    }

    fn start(&self, watcher: Watcher, tasks: &mut JoinSet<()>) -> Running {
        let watcher = Arc::new(watcher);
        let source = self.source_for(&watcher);
        let task = tasks.spawn(run(watcher.clone(), source.clone()));
        Running { watcher, task, source: source.ok() }
    }

    /// Returns the SQS queues that the running watchers need.
    fn queues(&self) -> HashSet<QueueKey> {
        lock(&self.running).values().filter_map(Running::queue).collect()
    }

    pub fn on_notifications(&self, notifications: &[ObjectNotification]) {
        for source in lock(&self.running).values().filter_map(|running| running.source.as_ref()) {
            source.on_notifications(notifications);
        }
    }

    pub fn statuses(&self, datasets: &[DatasetName]) -> Vec<WatchStatus> {
        let running = lock(&self.running);
        let status = |running: &Running| {
            let mut status = running.watcher.status();
            let queue_fault = running.queue().and_then(|(_, url)| self.services.queue_faults.of(&url));
            status.check.error = status.check.error.or(queue_fault);
            self.services.mask_status(&mut status.check);
            status
        };
        datasets.iter().filter_map(|dataset| running.get(dataset)).map(status).collect()
    }
}

async fn run(watcher: Arc<Watcher>, source: Result<Arc<dyn WatchedSource>, Fault>) {
    let source = match source {
        Ok(source) => source,
        Err(fault) => return watcher.give_up(fault).await,
    };
    let watch_memory = match WatchMemory::new(&watcher, source.label_is_partition()) {
        Ok(watch_memory) => watch_memory,
        Err(fault) => return watcher.give_up(fault).await,
    };
    source.watch(&watcher, watch_memory).await;
}
