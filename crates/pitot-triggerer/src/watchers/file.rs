//! Watches a folder. A file gives its event once it has been quiet for a while and nobody is writing it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use pitot_connect::Fault;
use pitot_model::definition::ObjectFilter;
use pitot_model::time;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::file_names::Names;
use super::filter::Filter;
use super::folder_notifier::{Change, Changes, FolderNotifier};
use super::inventory::Inventory;
use super::source::WatchedSource;
use super::watch_memory::{Finding, Identity, Unknown, WatchMemory};
use super::watcher::{RoundReport, Watcher};
use super::writers::being_written;
use crate::objects::files::{self, File, Found};
use crate::objects::{fixed_folder, is_staged_file};
use crate::off_runtime;

const PAGE: usize = 1_000;
/// Changes are gathered for this long before their files are looked at.
const GATHER: Duration = Duration::from_millis(10);
/// How soon a file that is held open is checked again, in case no notification of its closing comes.
const WRITER_RECHECK: Duration = Duration::from_secs(2);
/// How long a notified write, with no closing after it, holds its file back. This covers the writers that `/proc`
/// does not show.
const UNCLOSED_FOR: Duration = Duration::from_secs(60);
/// How often a folder that is missing or unreadable is tried.
const FOLDER_RECHECK: Duration = Duration::from_secs(1);

struct Watching<'a> {
    watcher: &'a Watcher,
    watch_memory: WatchMemory<'a>,
    filter: Arc<Filter>,
    names: Names,
    quiet_for: Duration,
    /// The files to look at next, and when.
    agenda: HashMap<String, Instant>,
    /// The version of each file that is not quiet yet, and since when it has had it.
    unsettled: HashMap<String, (String, Instant)>,
    /// When each file that has not been closed since was last written.
    unclosed: HashMap<String, Instant>,
    /// The subfolders that the first listing could not read, if any. Only they may still hold files that count as
    /// existing before the watch.
    unlisted: Option<Vec<String>>,
}

/// A watch of the files in a folder.
pub struct FolderWatch {
    /// The pattern as the definition spells it.
    path: String,
    filter: Arc<Filter>,
    quiet_for: Duration,
    notifier: Arc<FolderNotifier>,
}

impl FolderWatch {
    pub fn new(objects: &ObjectFilter, quiet_for: Duration, notifier: Arc<FolderNotifier>) -> Result<Self, Fault> {
        Ok(Self { path: objects.path.clone(), filter: Arc::new(Filter::new(objects)?), quiet_for, notifier })
    }

    async fn run<'a>(&'a self, watcher: &'a Watcher, watch_memory: WatchMemory<'a>) {
        watcher.seeks(watcher.origin.folder.join(&self.path).display().to_string());
        let watching = Watching {
            watcher,
            watch_memory,
            filter: self.filter.clone(),
            names: Names::new(&watcher.origin.folder, &watcher.file, &self.filter.pattern),
            quiet_for: self.quiet_for,
            agenda: HashMap::new(),
            unsettled: HashMap::new(),
            unclosed: HashMap::new(),
            unlisted: None,
        };
        watching.run(self.notifier.clone()).await;
    }
}

impl WatchedSource for FolderWatch {
    fn watch<'a>(&'a self, watcher: &'a Watcher, watch_memory: WatchMemory<'a>) -> BoxFuture<'a, ()> {
        Box::pin(self.run(watcher, watch_memory))
    }
}

impl Watching<'_> {
    async fn run(mut self, notifier: Arc<FolderNotifier>) {
        let mut changes = None::<Changes>;
        let mut inventory = Inventory::default();
        let mut next_round = Instant::now();
        let mut next_look = None::<Instant>;
        let mut awaits_folder = false;
        loop {
            let notified = async {
                if let Some(changes) = &mut changes { changes.recv().await } else { std::future::pending().await }
            };
            tokio::select! {
                biased;
                () = tokio::time::sleep_until(next_round) => {
                    let opened = self.open_folder().await;
                    awaits_folder = opened.is_err();
                    let round = match opened {
                        Ok(()) => {
                            if changes.is_none() {
                                changes = self.follow(notifier.clone()).await;
                            }
                            self.round(&mut inventory).await
                        }
                        Err(error) => {
                            changes = None;
                            self.round_without_folder(error).await
                        }
                    };
                    next_round = self.watcher.after_round(round);
                    next_look = self.agenda.values().min().copied();
                }
                () = tokio::time::sleep_until(next_look.unwrap_or(next_round)), if next_look.is_some() => {
                    // An error is ignored here: the next round finds the files, and shows the fault if it persists.
                    _ = self.look_at_due().await;
                    next_look = self.agenda.values().min().map(|at| (*at).max(Instant::now() + GATHER));
                }
                notified = notified => match notified.filter(|(_, below)| !below.as_os_str().is_empty()) {
                    Some((change, below)) => {
                        let soon = Instant::now() + GATHER;
                        if self.on_change(change, &below.to_string_lossy(), soon) {
                            next_round = next_round.min(soon + self.quiet_for);
                        }
                        next_look = Some(next_look.map_or(soon, |at| at.min(soon)));
                    }
                    // The folder itself has changed, and may have been replaced, so it is followed afresh.
                    None => {
                        changes = None;
                        next_round = next_round.min(Instant::now() + GATHER);
                    }
                },
                () = tokio::time::sleep(FOLDER_RECHECK), if awaits_folder => {
                    if self.open_folder().await.is_ok() {
                        next_round = Instant::now();
                    }
                }
            }
        }
    }

    fn covers(&self, key: &str) -> bool {
        self.filter.covers(key, is_staged_file)
    }

    /// The folder that every match lies below.
    fn folder(&self) -> PathBuf {
        self.base().join(fixed_folder(&self.filter.pattern))
    }

    /// Fails unless the folder can be entered and, for a pattern, listed.
    async fn open_folder(&self) -> io::Result<()> {
        let inside = self.folder().join(".");
        let needs_listing = self.filter.pattern.literal().is_none();
        off_runtime(move || if needs_listing { inside.read_dir().map(drop) } else { inside.metadata().map(drop) }).await
    }

    async fn follow(&self, notifier: Arc<FolderNotifier>) -> Option<Changes> {
        let folder = self.folder();
        let deep = files::reaches_down(&self.filter.pattern);
        off_runtime(move || notifier.follow(&folder, deep)).await
    }

    /// Fails with the reason that the folder cannot be watched.
    async fn round_without_folder(&self, error: io::Error) -> Result<RoundReport, Fault> {
        let folder = self.folder();
        if error.kind() != ErrorKind::NotFound {
            return Err(Fault::transient(format!("cannot read the folder {}: {error}", folder.display())));
        }
        // Nothing was there before the watch, so whatever comes with the folder is new.
        if self.watch_memory.needs_baseline().await? {
            self.watch_memory.record(Vec::new(), vec![self.watch_memory.baseline_note()]).await;
        }
        let home = self.base();
        let missing_dag_folder = off_runtime(move || files::missing_dag_folder(&home)).await;
        Err(missing_dag_folder
            .unwrap_or_else(|| Fault::transient(format!("the folder {} does not exist", folder.display()))))
    }

    fn base(&self) -> PathBuf {
        self.watcher.origin.folder.clone()
    }

    /// Handles a change at the path `below` the folder. Returns whether a whole round is needed, as when a folder has
    /// been moved in.
    fn on_change(&mut self, change: Change, below: &str, look_at: Instant) -> bool {
        let key = fixed_folder(&self.filter.pattern) + below;
        if change != Change::Written && files::reaches_down(&self.filter.pattern) && self.base().join(&key).is_dir() {
            return true;
        }
        if self.covers(&key) {
            match change {
                Change::Written => _ = self.unclosed.insert(key.clone(), Instant::now()),
                Change::Finished => _ = self.unclosed.remove(&key),
                Change::Other => {}
            }
            self.agenda.insert(key, look_at);
        }
        false
    }

    async fn round(&mut self, inventory: &mut Inventory) -> Result<RoundReport, Fault> {
        let baseline = self.watch_memory.needs_baseline().await?;
        let (pages, mut listed) = mpsc::channel(1);
        let filter = self.filter.clone();
        let base = self.base();
        self.watcher.services.metrics.count_probe(self.watcher.source);
        tokio::task::spawn_blocking(move || {
            let mut found = files::matching(&base, &filter.pattern).peekable();
            while found.peek().is_some() {
                let page = found.by_ref().take(PAGE).collect::<Result<Vec<_>, _>>();
                if pages.blocking_send(page).is_err() {
                    break;
                }
            }
        });
        inventory.begin();
        let mut unreadable = Vec::new();
        while let Some(entries) = listed.recv().await {
            let mut page = Vec::new();
            for entry in entries? {
                match entry {
                    Found::File(file) => page.push(file),
                    Found::Unreadable(place) => unreadable.push(place),
                }
            }
            page.retain(|file| self.covers(&file.key));
            for file in &page {
                inventory.saw(|| self.names.remembered(&file.key));
            }
            inventory.rejected(self.take(page, baseline).await?);
        }
        unreadable.retain(|place| !self.filter.leaves_out(&place.sample_key(), is_staged_file));
        if !unreadable.is_empty() {
            inventory.forget_nothing();
            self.unlisted.get_or_insert_with(|| unreadable.iter().map(|place| place.key.clone()).collect());
        } else if baseline {
            self.watch_memory.record(Vec::new(), vec![self.watch_memory.baseline_note()]).await;
        }
        let (count, trouble) =
            inventory.end(&self.watch_memory, |name| self.names.key(name).is_some_and(|key| self.covers(&key))).await?;
        let seen = match self.unsettled.len() {
            0 => format!("matching files: {count}"),
            unsettled => format!("matching files: {count}, of which still being written: {unsettled}"),
        };
        Ok(RoundReport {
            seen,
            trouble,
            requests: 1,
            unreadable: unreadable.into_iter().next().map(|place| place.fault),
        })
    }

    async fn look_at_due(&mut self) -> Result<(), Fault> {
        let now = Instant::now();
        let due = BTreeSet::from_iter(self.agenda.extract_if(|_, at| *at <= now).map(|(key, _)| key));
        let base = self.base();
        let keys = due.clone();
        let found: Vec<File> =
            off_runtime(move || keys.iter().filter_map(|key| File::at(&base, key).ok()?).collect()).await;
        let outcome = self.take(found, self.watch_memory.needs_baseline().await?).await;
        for key in due.iter().filter(|key| !self.agenda.contains_key(*key)) {
            self.unsettled.remove(key);
            self.unclosed.remove(key);
        }
        outcome.map(drop)
    }

    /// Records the files that are complete, and puts the others on the agenda. Returns the keys that were rejected.
    async fn take(&mut self, mut found: Vec<File>, baseline: bool) -> Result<Vec<String>, Fault> {
        found.retain(|file| file.size >= self.filter.min_size);
        let mut compared = self
            .watch_memory
            .compare(found, |file| Identity { key: self.names.remembered(&file.key), version: file.version() })
            .await?;
        compared.unknown.retain(|unknown| self.is_quiet(unknown));
        if !compared.unknown.is_empty() {
            let candidates = Vec::from_iter(compared.unknown.iter().map(|unknown| unknown.item.clone()));
            let base = self.base();
            let unfinished = off_runtime(move || unfinished(&base, candidates)).await;
            let held = compared.unknown.extract_if(.., |unknown| unfinished.contains(&unknown.item.key));
            self.agenda.extend(held.map(|unknown| (unknown.item.key, Instant::now() + WRITER_RECHECK)));
        }
        compared.unknown.sort_by_key(|unknown| unknown.item.modified);
        let findings = compared.unknown.into_iter().map(|Unknown { item: file, identity, is_first_version }| {
            self.unsettled.remove(&file.key);
            let extra =
                file.path.to_str().map(|_| file.describe()).ok_or_else(|| "its name is not valid UTF-8".to_owned());
            Finding {
                identity,
                silent: baseline && is_first_version && self.existed(&file) && self.was_never_listed(&file),
                extra,
                label: file.key,
            }
        });
        let findings = findings.collect();
        compared.rejected.extend(self.watch_memory.record(findings, Vec::new()).await);
        Ok(compared.rejected)
    }

    fn was_never_listed(&self, file: &File) -> bool {
        self.unlisted
            .as_ref()
            .is_none_or(|folders| folders.iter().any(|folder| Path::new(&file.key).starts_with(folder)))
    }

    fn existed(&self, file: &File) -> bool {
        file.changed + super::CLOCK_TICK <= self.watcher.since
    }

    /// Returns whether a file has been quiet for long enough. If not, it goes on the agenda for when it may have been.
    fn is_quiet(&mut self, Unknown { item: file, identity, .. }: &Unknown<File>) -> bool {
        let now = Instant::now();
        let (version, since) =
            self.unsettled.entry(file.key.clone()).or_insert_with(|| (identity.version.clone(), now));
        if *version != identity.version {
            *version = identity.version.clone();
            *since = now;
        }
        // An old modification time saves waiting. The time since the file was seen covers a file server whose clock is
        // ahead.
        let quiet = time::between(file.modified, time::now()).max(now - *since);
        let mut ready_at = now + self.quiet_for.saturating_sub(quiet);
        ready_at = self.unclosed.get(&file.key).map_or(ready_at, |written| ready_at.max(*written + UNCLOSED_FOR));
        if ready_at > now && !self.existed(file) {
            self.agenda.insert(file.key.clone(), ready_at);
            return false;
        }
        true
    }
}

/// Returns the keys of the files that are open for writing, or that were still being written when they were listed.
fn unfinished(base: &Path, files: Vec<File>) -> HashSet<String> {
    let written = being_written(&Vec::from_iter(files.iter().map(|file| file.path.clone())));
    // Each file is read again after the search for writers, since one may have finished and closed it meanwhile.
    let has_changed =
        |file: &File| File::at(base, &file.key).ok().flatten().is_some_and(|now| now.version() != file.version());
    files.into_iter().filter(|file| written.contains(&file.path) || has_changed(file)).map(|file| file.key).collect()
}
