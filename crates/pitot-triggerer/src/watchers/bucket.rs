//! Watches a bucket. Notifications make it instant, polling catches what they miss, and both give the same event.

use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{SubsecRound, TimeDelta};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt};
use pitot_connect::{Fault, Object};
use pitot_model::ObjectStore;
use pitot_model::definition::ObjectFilter;
use pitot_model::record::ObjectNotification;
use pitot_model::time::{self, Time};
use serde_json::json;
use tokio::sync::{Mutex, mpsc};

use super::filter::Filter;
use super::inventory::Inventory;
use super::source::WatchedSource;
use super::sqs::QueueKey;
use super::watch_memory::{Finding, Identity, Unknown, WatchMemory};
use super::watcher::{RoundReport, Watcher};
use crate::endpoint::Metered;
use crate::objects::bucket::{Lookup, MeteredBucket, Objects, describe, endpoint_name, matching};
use crate::objects::is_staged_object;

/// How many notifications may wait for one watcher. Polling finds the objects of any that are dropped.
const NOTIFICATIONS_BUFFERED: usize = 65_536;
const NOTIFICATIONS_PER_BATCH: usize = 512;
const HEADS_IN_FLIGHT: usize = 16;
/// The name of the note that holds what the latest baseline listed: its connection, bucket and filter, as JSON.
const LISTED: &str = "listed";
/// A first listing that comes later than this after the watch's creation has left time for an upload to end unseen.
const PROMPT_LISTING: TimeDelta = TimeDelta::seconds(5);
const LONGEST_UPLOAD: TimeDelta = TimeDelta::days(1);

/// The objects that a watch covers.
struct Scope {
    store: ObjectStore,
    conn: Option<String>,
    bucket: String,
    filter: Filter,
    /// What the note [`LISTED`] holds once this scope has been listed.
    note: String,
}

impl Scope {
    fn new(store: ObjectStore, conn: Option<String>, bucket: String, objects: &ObjectFilter) -> Result<Self, Fault> {
        let note = json!([conn, bucket, objects]).to_string();
        Ok(Self { store, conn, bucket, filter: Filter::new(objects)?, note })
    }

    fn from_note(store: ObjectStore, note: &str) -> Option<Self> {
        let (conn, bucket, objects): (Option<String>, String, ObjectFilter) = serde_json::from_str(note).ok()?;
        Self::new(store, conn, bucket, &objects).ok()
    }

    fn counts(&self, object: &Object) -> bool {
        !object.is_folder && object.size >= self.filter.min_size && self.covers_key(&object.key)
    }

    fn covers(&self, notification: &ObjectNotification) -> bool {
        notification.store == self.store
            && notification.bucket == ObjectStore::bare_bucket(&self.bucket)
            && self.covers_key(&notification.key)
    }

    fn covers_key(&self, key: &str) -> bool {
        self.filter.covers(key, is_staged_object)
    }

    fn url(&self, key: &str) -> String {
        self.store.url(&self.bucket, key)
    }
}

/// How a watcher came to look at an object.
#[derive(Clone, Copy, PartialEq)]
enum FoundBy {
    Listing,
    Notification,
}

struct Watching<'a> {
    watcher: &'a Watcher,
    scope: &'a Scope,
    watch_memory: WatchMemory<'a>,
    /// This is cleared once the baseline is known to be recorded.
    may_need_baseline: AtomicBool,
}

/// A watch of the objects in a bucket.
pub struct BucketWatch {
    scope: Scope,
    /// The URL of the SQS queue that brings the bucket's notifications.
    queue_url: Option<String>,
    /// The two ends of a channel for the keys that notifications have named.
    sender: mpsc::Sender<String>,
    receiver: Mutex<mpsc::Receiver<String>>,
}

impl BucketWatch {
    pub fn new(
        store: ObjectStore,
        conn: Option<String>,
        bucket: String,
        objects: &ObjectFilter,
        queue_url: Option<String>,
    ) -> Result<Self, Fault> {
        let (sender, receiver) = mpsc::channel(NOTIFICATIONS_BUFFERED);
        Ok(Self { scope: Scope::new(store, conn, bucket, objects)?, queue_url, sender, receiver: Mutex::new(receiver) })
    }

    async fn run<'a>(&'a self, watcher: &'a Watcher, watch_memory: WatchMemory<'a>) {
        let scope = &self.scope;
        watcher.seeks(scope.url(scope.filter.pattern.source()));
        let watching = Watching { watcher, scope, watch_memory, may_need_baseline: true.into() };
        let mut receiver = self.receiver.lock().await;
        futures::join!(watching.poll(), watching.follow(&mut receiver));
    }
}

impl WatchedSource for BucketWatch {
    fn watch<'a>(&'a self, watcher: &'a Watcher, watch_memory: WatchMemory<'a>) -> BoxFuture<'a, ()> {
        Box::pin(self.run(watcher, watch_memory))
    }

    fn on_notifications(&self, notifications: &[ObjectNotification]) {
        for notification in notifications.iter().filter(|notification| self.scope.covers(notification)) {
            _ = self.sender.try_send(notification.key.clone());
        }
    }

    fn queue(&self) -> Option<QueueKey> {
        Some((self.scope.conn.clone(), self.queue_url.clone()?))
    }
}

impl Watching<'_> {
    fn meter(&self) -> Metered {
        let Scope { store, conn, bucket, .. } = self.scope;
        Metered::new(self.watcher.services.endpoint(store.name(), endpoint_name(conn.as_deref(), bucket)))
    }

    async fn open<'m>(&self, meter: &'m Metered) -> Result<MeteredBucket<'m>, Fault> {
        let Scope { store, conn, bucket, .. } = self.scope;
        let bucket = self.watcher.services.clients.bucket(*store, conn.as_deref(), bucket).await?;
        Ok(MeteredBucket { bucket, meter })
    }

    async fn in_baseline(&self) -> Result<bool, Fault> {
        let needed = self.may_need_baseline.load(Ordering::Relaxed) && self.watch_memory.needs_baseline().await?;
        self.may_need_baseline.fetch_and(needed, Ordering::Relaxed);
        Ok(needed)
    }

    async fn poll(&self) {
        let meter = self.meter();
        let mut inventory = Inventory::default();
        loop {
            let round = self.round(&meter, &mut inventory).await;
            tokio::time::sleep_until(self.watcher.after_round(round)).await;
        }
    }

    async fn round(&self, meter: &Metered, inventory: &mut Inventory) -> Result<RoundReport, Fault> {
        let bucket = self.open(meter).await?;
        let baseline = self.in_baseline().await?;
        meter.take_count();
        inventory.begin();
        let mut pages =
            matching(&bucket, &self.scope.filter.pattern, if baseline { Lookup::List } else { Lookup::Head }).boxed();
        while let Some(mut objects) = pages.try_next().await? {
            objects.retain(|object| self.scope.counts(object));
            for object in &objects {
                inventory.saw(|| self.scope.url(&object.key));
            }
            inventory.rejected(self.take(objects, baseline, FoundBy::Listing).await?);
        }
        if baseline {
            let listed = (LISTED.to_owned(), self.scope.note.clone());
            self.watch_memory.record(Vec::new(), vec![self.watch_memory.baseline_note(), listed]).await;
        }
        let root = self.scope.url("");
        let (count, trouble) = inventory
            .end(&self.watch_memory, |url| url.strip_prefix(&root).is_some_and(|key| self.scope.covers_key(key)))
            .await?;
        Ok(RoundReport {
            seen: format!("matching objects: {count}"),
            trouble,
            requests: meter.take_count(),
            unreadable: None,
        })
    }

    async fn follow(&self, notifications: &mut mpsc::Receiver<String>) {
        let meter = self.meter();
        let mut keys = Vec::new();
        while notifications.recv_many(&mut keys, NOTIFICATIONS_PER_BATCH).await > 0 {
            // An error is ignored here: the next round finds the objects, and shows the fault if it persists.
            _ = self.check_keys(&meter, std::mem::take(&mut keys)).await;
        }
    }

    async fn check_keys(&self, meter: &Metered, mut keys: Vec<String>) -> Result<(), Fault> {
        let mut distinct = std::collections::HashSet::new();
        keys.retain(|key| distinct.insert(key.clone()));
        let bucket = &self.open(meter).await?;
        let baseline = self.in_baseline().await?;
        let heads =
            futures::stream::iter(keys).map(|key| async move { bucket.head(&key).await }).buffered(HEADS_IN_FLIGHT);
        let found =
            heads.filter_map(|head| std::future::ready(head.ok().flatten().filter(|object| self.scope.counts(object))));
        self.take(found.collect().await, baseline, FoundBy::Notification).await.map(drop)
    }

    /// Records the objects that the memory lacks, and returns the keys that were rejected.
    async fn take(&self, objects: Vec<Object>, baseline: bool, found_by: FoundBy) -> Result<Vec<String>, Fault> {
        let identify = |object: &Object| Identity { key: self.scope.url(&object.key), version: object.version() };
        let mut compared = self.watch_memory.compare(objects, identify).await?;
        let listed_before = if baseline { self.listed_before().await? } else { None };
        // Where an upload is dated by its start, its date does not show that it was there before the watch.
        let has_appeared = |object: &Object| {
            object.is_dated_by_its_start
                && (found_by == FoundBy::Notification
                    || listed_before.as_ref().is_some_and(|scope| scope.counts(object)))
        };
        let since = self.watcher.since;
        let mut findings = Vec::new();
        let mut doubtful = Vec::new();
        for Unknown { item: object, identity, is_first_version } in compared.unknown {
            let silent = baseline && is_first_version && existed(object.modified, since) && !has_appeared(&object);
            if silent && object.is_dated_by_its_start && since - object.modified < LONGEST_UPLOAD {
                doubtful.push(identity.key.clone());
            }
            let extra = Ok(describe(&self.scope.bucket, &object));
            findings.push(Finding { identity, silent, extra, label: object.key });
        }
        if !doubtful.is_empty() && time::now() - since > PROMPT_LISTING {
            let reason = "these uploads began before the watch and ended before it could list them, so they count as \
                          existing and gave no event";
            let keys = self.watcher.services.clients.vault().mask(&doubtful.join(", ")).into_owned();
            self.watch_memory.warn(&format!("{reason}: {keys}")).await;
        }
        compared.rejected.extend(self.watch_memory.record(findings, Vec::new()).await);
        Ok(compared.rejected)
    }

    /// Returns what the watch covered of this bucket before it was edited. The memory holds all that was there then.
    async fn listed_before(&self) -> Result<Option<Scope>, Fault> {
        let note = self.watch_memory.recall(LISTED).await?;
        let earlier = note.and_then(|note| Scope::from_note(self.scope.store, &note));
        Ok(earlier.filter(|earlier| earlier.conn == self.scope.conn && earlier.bucket == self.scope.bucket))
    }
}

/// Where the server's time is too coarse to tell, the object counts as new, since a lost event is the worse mistake.
fn existed(modified: Time, watched_since: Time) -> bool {
    let vagueness = if modified == modified.trunc_subsecs(0) { TimeDelta::seconds(1) } else { super::CLOCK_TICK };
    modified + vagueness <= watched_since
}
