//! Watchers turn changes into dataset events. Each is one task, which follows its dataset's definition.

mod census;
mod file;
mod file_names;
mod filter;
mod folder_news;
mod rows;
mod s3;
mod sql;
mod sqs;
mod value;
mod watch_memory;
mod watcher;
mod writers;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use pitot_bus::{Notice, Outage, Submission};
use pitot_model::DatasetName;
use pitot_model::cluster::Epoch;
use pitot_model::definition::WatchSource;
use pitot_model::record::{DatasetRecord, ObjectNotification, WatchStatus, WatchUpdate};
pub use sqs::QueueFaults;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use watcher::Watcher;

use crate::{Services, lock, share};

/// Notifications that may wait for one watcher. Polling finds what is dropped beyond that.
const LANDINGS_BUFFERED: usize = 65_536;

/// File systems stamp files by a clock that lags by up to this much.
const CLOCK_TICK: chrono::TimeDelta = chrono::TimeDelta::milliseconds(5);

pub struct Watchers {
    services: Arc<Services>,
    folder_news: Arc<folder_news::FolderNews>,
    running: Mutex<BTreeMap<DatasetName, Running>>,
}

struct Running {
    watcher: Arc<Watcher>,
    task: AbortHandle,
    /// For a watcher of S3.
    landings: Option<(Arc<s3::Scope>, mpsc::Sender<String>)>,
}

impl Watchers {
    pub fn new(services: Arc<Services>) -> Self {
        Self { services, folder_news: Arc::default(), running: Mutex::default() }
    }

    pub async fn follow(self: Arc<Self>) {
        let Services { store, bus, member_id, membership, .. } = &*self.services;
        let mut notices = bus.notices();
        let mut tasks = JoinSet::new();
        let mut queues = HashMap::new();
        let mut memberships = membership.clone();
        let mut settled_epoch = None;
        loop {
            let membership = memberships.borrow_and_update().clone();
            let mut records = Outage::retry_forever("read watches from the store", || store.dataset_records()).await;
            records.retain(|record| record.declared && record.definition.watch.is_some());
            records.retain(|record| membership.owner(|| share::of_dataset(&record.definition.name)) == *member_id);
            let is_new_epoch = settled_epoch.replace(membership.epoch) != Some(membership.epoch);
            if self.stop_outdated(&records, membership.epoch) || (is_new_epoch && !records.is_empty()) {
                // Once this is committed, so is all that a stopped watcher had sent, here or on another triggerer, and
                // the scheduler has read any edit that was made while Pitot was down.
                bus.submit(vec![Submission::WatchUpdate(membership.epoch, WatchUpdate::default())]).await;
                continue;
            }
            sqs::reconcile(&self.services, &records, &mut queues, &mut tasks);
            self.start_missing(records, membership.epoch, &mut tasks);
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

    /// Gives whether there were any. A new epoch outdates all, since what they last sent may have been refused.
    fn stop_outdated(&self, records: &[DatasetRecord], epoch: Epoch) -> bool {
        let current = HashMap::<_, _>::from_iter(records.iter().map(|record| (&record.definition.name, record)));
        let mut running = lock(&self.running);
        let outdated = running.extract_if(.., |name, running| {
            running.watcher.epoch != epoch
                || current.get(name).is_none_or(|record| !running.watcher.is_for(&record.definition))
        });
        outdated.map(|(_, running)| running.task.abort()).count() > 0
    }

    fn start_missing(&self, records: Vec<DatasetRecord>, epoch: Epoch, tasks: &mut JoinSet<()>) {
        let mut running = lock(&self.running);
        for record in records {
            if let Entry::Vacant(place) = running.entry(record.definition.name.clone())
                && let Some(watcher) = Watcher::new(&self.services, record, epoch)
            {
                place.insert(self.start(watcher, tasks));
            }
        }
    }

    fn start(&self, watcher: Watcher, tasks: &mut JoinSet<()>) -> Running {
        let watcher = Arc::new(watcher);
        let mut landings = None;
        let own = watcher.clone();
        let task = match watcher.watch.source.clone() {
            WatchSource::S3 { conn, bucket, objects, sqs } => {
                let (sender, keys) = mpsc::channel(LANDINGS_BUFFERED);
                let scope = s3::Scope::new(conn, bucket, &objects, sqs).map(Arc::new);
                landings = scope.clone().ok().map(|scope| (scope, sender));
                tasks.spawn(s3::watch(own, scope, keys))
            }
            WatchSource::File { objects, quiet_for } => {
                tasks.spawn(file::watch(own, objects, quiet_for, self.folder_news.clone()))
            }
            WatchSource::Sql(sql) if sql.cursor.is_some() => tasks.spawn(rows::watch(own, sql)),
            WatchSource::Sql(sql) => tasks.spawn(value::watch_query(own, sql)),
            WatchSource::Http { request, value } => tasks.spawn(value::watch_url(own, request, value)),
        };
        Running { watcher, task, landings }
    }

    pub fn on_landings(&self, landings: &[ObjectNotification]) {
        for (scope, keys) in lock(&self.running).values().filter_map(|running| running.landings.as_ref()) {
            landings
                .iter()
                .filter(|landing| scope.covers(landing))
                .for_each(|landing| _ = keys.try_send(landing.key.clone()));
        }
    }

    pub fn statuses(&self, datasets: &[DatasetName]) -> Vec<WatchStatus> {
        let running = lock(&self.running);
        let status = |running: &Running| {
            let mut status = running.watcher.status();
            let queue_fault = running
                .landings
                .as_ref()
                .and_then(|(scope, _)| self.services.queue_faults.of(scope.queue.as_deref()?));
            status.check.error = status.check.error.or(queue_fault);
            self.services.mask_status(&mut status.check);
            status
        };
        datasets.iter().filter_map(|dataset| running.get(dataset)).map(status).collect()
    }
}
