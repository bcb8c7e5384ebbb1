//! A watcher's memory, which lives in the store and moves only in the commit that stores its events. An event's id is
//! made of what was seen, so a thing that is seen again before that commit still gives one event.

use pitot_bus::Submission;
use pitot_connect::Fault;
use pitot_model::definition::{Existing, WatchDigests};
use pitot_model::record::{DeadLetter, MissingEvent, NewEvent, WATCH_SOURCE, WatchUpdate};
use pitot_model::{JsonMap, digest, time};
use regex::Regex;
use serde_json::json;

use super::watcher::Watcher;
use crate::{permanent, store_fault};

/// The name of the note that holds the digest of the watch whose first full round has been recorded.
const BASELINE: &str = "baseline";
const ITEMS: &str = "item:";
/// The size at which an update is cut, which keeps a submission within a broker's message size.
const UPDATE_BYTES: usize = 256 * 1024;
/// Longer keys would not fit in PostgreSQL's index.
const KEY_BYTES: usize = 1_500;
const PAGE: usize = 1_000;

/// One version of one thing.
#[derive(Clone)]
pub struct Identity {
    pub key: String,
    pub version: String,
}

impl Identity {
    fn event_id(&self) -> String {
        digest([&*self.key, &self.version])
    }
}

/// Something that a watcher has found, and that its memory lacks.
pub struct Finding {
    pub identity: Identity,
    /// Whether it is only remembered, and gives no event.
    pub silent: bool,
    /// The text in which the `partition` pattern is sought.
    pub label: String,
    /// The event's `extra`, or why there can be no event.
    pub extra: Result<JsonMap, String>,
}

pub struct WatchMemory<'a> {
    watcher: &'a Watcher,
    partition: Option<Regex>,
    /// Whether the label is the partition when there is no pattern, as it is for a `partition_column`.
    label_is_partition: bool,
    /// Marks the versions that this very watch rejected. After an edit they count as unknown, and are tried again.
    rejected_mark: String,
    /// The digest of the watch's source and of the folder of the file that defines it. A change counts as an edit.
    source_digest: String,
}

/// A key that is stored as a digest lies outside [`ITEMS`], so [`WatchMemory::forget`] never removes it.
fn memory_key(key: &str) -> String {
    if key.len() > KEY_BYTES || key.contains('\0') {
        format!("long:{}", digest([key]))
    } else {
        format!("{ITEMS}{key}")
    }
}

impl<'a> WatchMemory<'a> {
    pub fn new(watcher: &'a Watcher, label_is_partition: bool) -> Result<Self, Fault> {
        let watch = &watcher.watch;
        let WatchDigests { source: source_digest, rejected_mark } = watch.digests(&watcher.dataset.folder);
        let partition = watch.partition.as_deref().map(Regex::new).transpose().map_err(permanent)?;
        Ok(Self { watcher, partition, label_is_partition, rejected_mark, source_digest })
    }

    /// Reads a note, which is a named value that a watcher keeps beside its items, such as the latest value it saw.
    pub async fn recall(&self, name: &str) -> Result<Option<String>, Fault> {
        let found = self.watcher.services.store.remembered(&self.watcher.dataset.name, vec![name.to_owned()]).await;
        Ok(found.map_err(store_fault)?.remove(name))
    }

    /// Whether what was there before the watch's creation has yet to be told from what is new, and skipped.
    pub async fn needs_baseline(&self) -> Result<bool, Fault> {
        Ok(self.watcher.watch.existing == Existing::Skip && self.was_edited().await?)
    }

    /// Returns whether the watch differs from the one whose baseline was recorded, or has no baseline at all.
    pub async fn was_edited(&self) -> Result<bool, Fault> {
        Ok(self.recall(BASELINE).await?.as_ref() != Some(&self.source_digest))
    }

    pub fn baseline_note(&self) -> (String, String) {
        (BASELINE.to_owned(), self.source_digest.clone())
    }

    /// Picks out the `items` that the memory lacks, and those that were rejected before.
    pub async fn compare<T>(&self, items: Vec<T>, identify: impl Fn(&T) -> Identity) -> Result<Compared<T>, Fault> {
        let items = Vec::from_iter(items.into_iter().map(|item| (identify(&item), item)));
        let keys = items.iter().map(|(identity, _)| memory_key(&identity.key)).collect();
        let known =
            self.watcher.services.store.remembered(&self.watcher.dataset.name, keys).await.map_err(store_fault)?;
        let mut compared = Compared { unknown: Vec::new(), rejected: Vec::new() };
        for (identity, item) in items {
            match known.get(&memory_key(&identity.key)) {
                Some(version) if *version == identity.version => {}
                Some(marked) if marked.strip_prefix(&self.rejected_mark) == Some(&identity.version) => {
                    compared.rejected.push(identity.key)
                }
                other => compared.unknown.push(Unknown { item, identity, is_first_version: other.is_none() }),
            }
        }
        Ok(compared)
    }

    /// Emits and remembers `findings`, and remembers the named values in `notes`. Returns, once all is committed, the
    /// keys that it had to reject.
    pub async fn record(&self, findings: Vec<Finding>, notes: Vec<(String, String)>) -> Vec<String> {
        let mut watch_updates = vec![self.watch_update()];
        let mut bytes = 0;
        let mut rejected = Vec::new();
        for Finding { identity, silent, label, extra } in findings {
            let mut watch_update = watch_updates.pop().unwrap_or_default();
            let mut version = identity.version.clone();
            let excerpt =
                extra.as_ref().ok().filter(|_| !silent).map_or_else(|| label.clone(), |extra| json!(extra).to_string());
            match (!silent).then(|| self.event(&identity, &label, extra)) {
                Some(Ok(event)) => {
                    bytes += serde_json::to_string(&event).map_or(0, |json| json.len());
                    watch_update.events.push(event);
                }
                Some(Err(cause)) => {
                    let origin = format!("the watcher of {}", watch_update.dataset);
                    let vault = self.watcher.services.clients.vault();
                    let mut letter =
                        DeadLetter::new(time::now(), &origin, &vault.mask(&cause), vault.mask(&excerpt).as_bytes());
                    let missing = MissingEvent { dataset: watch_update.dataset.clone(), id: identity.event_id() };
                    letter.missing_event = Some(Box::new(missing));
                    bytes += serde_json::to_string(&letter).map_or(0, |json| json.len());
                    watch_update.rejected.push(letter);
                    version.insert_str(0, &self.rejected_mark);
                    rejected.push(identity.key.clone());
                }
                None => {}
            }
            bytes += identity.key.len() + version.len();
            watch_update.remember.push((memory_key(&identity.key), version));
            watch_updates.push(watch_update);
            if bytes >= UPDATE_BYTES {
                watch_updates.push(self.watch_update());
                bytes = 0;
            }
        }
        if let Some(last) = watch_updates.last_mut() {
            last.remember.extend(notes);
        }
        self.submit(watch_updates).await;
        rejected
    }

    /// Records a dead letter for something that people should know of, and that has no event.
    pub async fn warn(&self, reason: &str) {
        let letter =
            DeadLetter::new(time::now(), &format!("the watcher of {}", self.watcher.dataset.name), reason, &[]);
        self.watcher.services.bus.submit(vec![Submission::DeadLetter(letter)]).await;
    }

    fn watch_update(&self) -> WatchUpdate {
        WatchUpdate { dataset: self.watcher.dataset.name.clone(), ..WatchUpdate::default() }
    }

    async fn submit(&self, mut watch_updates: Vec<WatchUpdate>) {
        watch_updates.retain(|watch_update| !watch_update.remember.is_empty() || !watch_update.forget.is_empty());
        let services = &self.watcher.services;
        let events = watch_updates.iter().map(|watch_update| watch_update.events.len()).sum();
        if !watch_updates.is_empty() {
            let submissions =
                watch_updates.into_iter().map(|watch_update| Submission::WatchUpdate(self.watcher.epoch, watch_update));
            services.bus.submit(submissions.collect()).await;
            services.metrics.count_watch_events(self.watcher.source, events);
        }
    }

    fn event(&self, identity: &Identity, label: &str, extra: Result<JsonMap, String>) -> Result<NewEvent, String> {
        let found = self.partition.as_ref().map(|pattern| {
            let group = pattern.captures(label).and_then(|groups| groups.get(1));
            group
                .map(|group| group.as_str())
                .ok_or_else(|| format!("{label} does not match the partition pattern {pattern}"))
        });
        let event = NewEvent {
            dataset: self.watcher.dataset.name.clone(),
            source: WATCH_SOURCE.to_owned(),
            id: identity.event_id(),
            partition: found.transpose()?.or(self.label_is_partition.then_some(label)).map(str::to_owned),
            extra: extra?.into(),
            ..NewEvent::default()
        };
        event.check()?;
        Ok(self.watcher.services.clients.vault().seal_event(event))
    }

    /// Forgets the items for which `is_gone` holds.
    pub async fn forget(&self, is_gone: impl Fn(&str) -> bool) -> Result<(), Fault> {
        let mut after = ITEMS.to_owned();
        loop {
            let page = self.watcher.services.store.remembered_after(&self.watcher.dataset.name, &after, PAGE).await;
            let keys =
                page.map_err(store_fault)?.into_iter().map(|(key, _)| key).take_while(|key| key.starts_with(ITEMS));
            let mut keys = Vec::from_iter(keys);
            let Some(last) = keys.last() else { return Ok(()) };
            after.clone_from(last);
            keys.retain(|key| is_gone(&key[ITEMS.len()..]));
            self.submit(
                // This many keys of the greatest length still fit in `UPDATE_BYTES`.
                keys.chunks(PAGE / 8)
                    .map(|keys| WatchUpdate { forget: keys.to_vec(), ..self.watch_update() })
                    .collect(),
            )
            .await;
        }
    }
}

pub struct Compared<T> {
    pub unknown: Vec<Unknown<T>>,
    /// The keys that were rejected before, and are unchanged.
    pub rejected: Vec<String>,
}

pub struct Unknown<T> {
    pub item: T,
    pub identity: Identity,
    pub is_first_version: bool,
}
