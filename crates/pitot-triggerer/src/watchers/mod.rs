//! Watchers turn changes into dataset events. Each is one task, which follows its dataset's definition.

mod census;
mod file;
mod filter;
mod folder_news;
mod ledger;
mod rows;
mod s3;
mod sqs;
mod value;
mod watcher;
mod writers;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use pitot_bus::{Notice, Outage};
use pitot_core::Name;
use pitot_core::definition::WatchSource;
use pitot_core::record::{DatasetRecord, Landing, WatchStatus};
pub use sqs::QueueFaults;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use watcher::Watcher;

use crate::{Services, lock};

/// Notifications that may wait for one watcher. Polling finds what is dropped beyond that.
const LANDINGS_BUFFERED: usize = 65_536;

/// File systems stamp files by a clock that lags by up to this much.
const CLOCK_TICK: chrono::TimeDelta = chrono::TimeDelta::milliseconds(5);

pub struct Watchers {
    services: Arc<Services>,
    folder_news: Arc<folder_news::FolderNews>,
    running: Mutex<BTreeMap<Name, Running>>,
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
        let (mut notices, mut tasks, mut queues) = (self.services.bus.notices(), JoinSet::new(), HashMap::new());
        loop {
            let mut records =
                Outage::outlast("read watches from the store", || self.services.store.dataset_records()).await;
            records.retain(|record| record.declared && record.definition.watch.is_some());
            sqs::reconcile(&self.services, &records, &mut queues, &mut tasks);
            self.reconcile(records, &mut tasks);
            loop {
                tokio::select! {
                    () = notices.until(|notice| *notice == Notice::WatchesChanged) => break,
                    Some(ended) = tasks.join_next() => assert!(ended.is_err_and(|error| error.is_cancelled()), "a watcher has died"),
                }
            }
        }
    }

    fn reconcile(&self, records: Vec<DatasetRecord>, tasks: &mut JoinSet<()>) {
        let mut running = lock(&self.running);
        let mut old = std::mem::take(&mut *running);
        for record in records {
            let name = record.definition.name.clone();
            match old.remove(&name) {
                Some(same) if same.watcher.is_for(&record.definition) => _ = running.insert(name, same),
                outdated => {
                    outdated.iter().for_each(|outdated| outdated.task.abort());
                    running
                        .extend(Watcher::new(&self.services, record).map(|watcher| (name, self.start(watcher, tasks))));
                }
            }
        }
        old.into_values().for_each(|gone| gone.task.abort());
    }

    fn start(&self, watcher: Watcher, tasks: &mut JoinSet<()>) -> Running {
        let (watcher, mut landings) = (Arc::new(watcher), None);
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

    pub fn on_landings(&self, landings: &[Landing]) {
        for (scope, keys) in lock(&self.running).values().filter_map(|running| running.landings.as_ref()) {
            landings
                .iter()
                .filter(|landing| scope.covers(landing))
                .for_each(|landing| _ = keys.try_send(landing.key.clone()));
        }
    }

    pub fn statuses(&self, datasets: &[Name]) -> Vec<WatchStatus> {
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
