//! Follows the DAG folder.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use notify::{RecursiveMode, Watcher};
use pitot_core::Name;
use pitot_core::definition::{Problem, Severity};
use pitot_core::engine::{DefinedDag, Definitions};
use pitot_dags::{Folder, Scan};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::{DefinitionSource, Scheduler};

/// Lets an editor or a checkout finish writing.
const SETTLE: Duration = Duration::from_millis(100);
/// Notifications miss changes on network file systems, and swaps of a link above the folder.
const SHORTEST_RESCAN: Duration = Duration::from_secs(2);
/// The start does not wait for a Python file that takes longer than this.
const SLOW_FILE: Duration = Duration::from_secs(10);
/// Unprompted scans take at most one part in this many of the time.
const RESCAN_THRIFT: u32 = 1_000;

#[derive(Default)]
pub struct Loaded {
    pub definitions: Definitions,
    pub problems: Vec<Problem>,
}

pub fn definitions_of(scan: &Scan) -> Definitions {
    let mut definitions = Definitions::default();
    for file in &scan.files {
        let path = Name::from(file.path.as_str());
        let dags = file.dags.iter().cloned().map(|(version, dag)| DefinedDag { file: path.clone(), version, dag });
        definitions.dags.extend(dags);
        definitions.datasets.extend(file.datasets.iter().map(|dataset| (path.clone(), dataset.clone())));
        definitions.broken_files.extend(file.broken.then_some(path));
    }
    definitions
}

/// Reads the definitions once, and then keeps the receiver current.
pub async fn follow(scheduler: &Scheduler, stop: CancellationToken) -> std::io::Result<watch::Receiver<Arc<Loaded>>> {
    let root = match &scheduler.definitions {
        DefinitionSource::Folder(root) => root,
        DefinitionSource::Fixed(definitions) => {
            let (sender, receiver) =
                watch::channel(Arc::new(Loaded { definitions: definitions.clone(), problems: Vec::new() }));
            tokio::spawn(async move { sender.closed().await });
            return Ok(receiver);
        }
    };
    let (sender, receiver) = watch::channel(Arc::default());
    let changed = Arc::new(Notify::new());
    let python =
        pitot_airflow::Reader::new(scheduler.airflow.clone(), scheduler.desk.clone(), changed.clone(), SLOW_FILE);
    let mut follower =
        Follower::new(Folder::new(root)?.with_python(python), changed.clone(), sender).scan_off_runtime().await?;
    tokio::spawn(stop.run_until_cancelled_owned(async move {
        loop {
            if tokio::time::timeout(follower.rescan_after, changed.notified()).await.is_ok() {
                tokio::time::sleep(SETTLE).await;
            }
            match follower.scan_off_runtime().await {
                Ok(again) => follower = again,
                Err(error) => return tracing::error!("the DAG folder is no longer followed: {error}"),
            }
        }
    }));
    Ok(receiver)
}

struct Follower {
    folder: Folder,
    watcher: Option<notify::RecommendedWatcher>,
    watched: BTreeSet<PathBuf>,
    changed: Arc<Notify>,
    loaded: watch::Sender<Arc<Loaded>>,
    rescan_after: Duration,
}

impl Follower {
    fn new(folder: Folder, changed: Arc<Notify>, loaded: watch::Sender<Arc<Loaded>>) -> Self {
        let signal = changed.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            // Tasks start in these folders, and what they write there is no reason to scan.
            let may_define = |path: &PathBuf| {
                path.extension()
                    .is_none_or(|ending| ["yaml", "yml", "sql", "json", "py"].iter().any(|known| ending == *known))
            };
            if event.is_ok_and(|event| !event.kind.is_access() && event.paths.iter().any(may_define)) {
                signal.notify_one();
            }
        });
        let watcher = watcher.inspect_err(|error| tracing::warn!("the DAG folder is only polled: {error}")).ok();
        Self { folder, watcher, watched: BTreeSet::new(), changed, loaded, rescan_after: SHORTEST_RESCAN }
    }

    async fn scan_off_runtime(mut self) -> std::io::Result<Self> {
        let scanned = tokio::task::spawn_blocking(move || {
            self.scan();
            self
        });
        Ok(scanned.await?)
    }

    fn scan(&mut self) {
        let began = std::time::Instant::now();
        let scan = self.folder.scan();
        if !scan.changed {
            self.rescan_after = (began.elapsed() * RESCAN_THRIFT).clamp(SHORTEST_RESCAN, Duration::from_secs(60));
        }
        self.watch_folders();
        if scan.changed {
            log_new_problems(&self.loaded.borrow().problems, &scan.problems);
            self.loaded.send_replace(Arc::new(Loaded { definitions: definitions_of(&scan), problems: scan.problems }));
        }
    }

    fn watch_folders(&mut self) {
        let Some(watcher) = &mut self.watcher else { return };
        let folders = BTreeSet::from_iter(self.folder.folders().iter().filter_map(|folder| folder.canonicalize().ok()));
        self.watched.difference(&folders).for_each(|gone| _ = watcher.unwatch(gone));
        for new in folders.difference(&self.watched) {
            _ = watcher.watch(new, RecursiveMode::NonRecursive);
            // Something may have been written there between the scan and now.
            self.changed.notify_one();
        }
        self.watched = folders;
    }
}

fn log_new_problems(known: &[Problem], problems: &[Problem]) {
    const LOGGED: usize = 20;
    let known: HashSet<_> = known.iter().collect();
    let new = Vec::from_iter(problems.iter().filter(|problem| !known.contains(problem)));
    for problem in new.iter().take(LOGGED) {
        match problem.severity {
            Severity::Error => tracing::error!("{problem}"),
            Severity::Warning => tracing::warn!("{problem}"),
        }
    }
    if new.len() > LOGGED {
        tracing::warn!("and {} more problems; `pitot check` lists them all", new.len() - LOGGED);
    }
}
