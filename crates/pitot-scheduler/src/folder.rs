//! Scans the DAG folder whenever it changes, and hands the definitions to the scheduler's loop.

use std::collections::{BTreeSet, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::{RecursiveMode, Watcher};
use pitot_bus::Outage;
use pitot_dags::{Folder, Scan};
use pitot_model::definition::{DagFolder, Problem, Severity};
use pitot_model::scheduling::{DefinedDag, Definitions};
use pitot_model::{DagId, Name};
use pitot_store::{Error, Store};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::{DefinitionSource, Scheduler};

/// The delay between a change and the scan, which lets an editor or a checkout finish writing.
const SCAN_DELAY: Duration = Duration::from_millis(100);
/// The shortest interval between periodic scans. Those are needed because notifications miss changes on network file
/// systems, and swaps of a link above the folder.
const SHORTEST_RESCAN: Duration = Duration::from_secs(2);
/// The start does not wait for a Python file that takes longer than this.
const SLOW_FILE: Duration = Duration::from_secs(10);
/// The pause after a periodic scan is this many times the scan's duration, so that a large folder costs little CPU.
const RESCAN_PAUSE_FACTOR: u32 = 1_000;
/// How long new definitions wait for the store to take their data folders.
const SAVE_TIMEOUT: Duration = Duration::from_secs(5);

/// The definitions and the problems that a scan of the DAG folder found.
#[derive(Default)]
pub struct Loaded {
    pub definitions: Definitions,
    pub problems: Vec<Problem>,
}

/// The scheduler's end of a folder that is being followed.
#[derive(Clone)]
pub struct FollowedFolder {
    pub loaded: watch::Receiver<Arc<Loaded>>,
    /// The latest scan, which is published after its definitions are in `loaded`. It is `None` for definitions that
    /// come from no folder.
    pub last_scan: watch::Receiver<Option<LastScan>>,
    changed: Arc<Notify>,
}

/// When the latest scan began, and which files it has not finished reading.
pub struct LastScan {
    began: Instant,
    /// The files that the scan found changed, and that are still being read.
    loading: BTreeSet<String>,
}

impl FollowedFolder {
    pub fn request_scan(&self) {
        self.changed.notify_one();
    }

    /// Returns whether `loaded` holds `file` as it was at `since`, or later.
    pub fn has_read(&self, file: &str, since: Instant) -> bool {
        self.last_scan.borrow().as_ref().is_none_or(|scan| scan.began >= since && !scan.loading.contains(file))
    }
}

/// Collects a scan's DAGs, datasets and broken files in the form that the engine takes.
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

/// Reads the definitions once, and then keeps them current.
pub async fn follow(scheduler: &Scheduler, stop: CancellationToken) -> std::io::Result<FollowedFolder> {
    let changed = Arc::new(Notify::new());
    let root = match &scheduler.definitions {
        DefinitionSource::Folder(root) => root,
        DefinitionSource::Given(definitions) => {
            return Ok(FollowedFolder {
                loaded: pass_on(definitions.clone()),
                last_scan: watch::channel(None).1,
                changed,
            });
        }
    };
    let python =
        pitot_airflow::Reader::new(scheduler.airflow.clone(), scheduler.task_api.clone(), changed.clone(), SLOW_FILE)
            .with_cache(scheduler.descriptions.clone());
    let store = scheduler.store.clone();
    let stored = Outage::retry_transient("read the data folders", Error::is_permanent, || store.dag_folder()).await;
    let mut stored = stored.map_err(std::io::Error::other)?.unwrap_or_default();
    let mut follower = Follower::new(Folder::new(root)?.remembering(&stored).with_python(python), changed.clone());
    let followed = follower.followed();
    // With no earlier definitions to keep, a failure here must stop the start.
    follower = follower.on_blocking_thread(Follower::scan).await?;
    save_dag_folder(&store, &follower.described, &mut stored).await;
    follower.publish();
    tokio::spawn(stop.run_until_cancelled_owned(async move {
        loop {
            if tokio::time::timeout(follower.rescan_after, changed.notified()).await.is_ok() {
                tokio::time::sleep(SCAN_DELAY).await;
            }
            // The blocking task fails only when the runtime shuts down.
            let Ok(again) = follower.on_blocking_thread(Follower::scan_despite_panics).await else { return };
            follower = again;
            save_dag_folder(&store, &follower.described, &mut stored).await;
            _ = tokio::time::timeout(SAVE_TIMEOUT, announce_paused(&store, follower.appearing_paused())).await;
            follower.publish();
        }
    }));
    Ok(followed)
}

/// Returns a receiver that gets each version of definitions that come from no folder.
fn pass_on(mut given: watch::Receiver<Definitions>) -> watch::Receiver<Arc<Loaded>> {
    let latest = |given: &mut watch::Receiver<Definitions>| {
        Arc::new(Loaded { definitions: given.borrow_and_update().clone(), problems: Vec::new() })
    };
    let (sender, loaded) = watch::channel(latest(&mut given));
    tokio::spawn(async move {
        while given.changed().await.is_ok() {
            sender.send_replace(latest(&mut given));
        }
        sender.closed().await;
    });
    loaded
}

/// Logs how to unpause those of `dags` that the store has never seen. It must be called before they are published.
async fn announce_paused(store: &Store, dags: Vec<DagId>) {
    for dag in dags {
        if matches!(store.dag(&dag).await, Ok(None)) {
            tracing::info!(
                "DAG {dag} is new, so it starts paused, as in Airflow; `pitot dags unpause {dag}` lets it run"
            );
        }
    }
}

/// Stores the folder's description if it has changed. Workers and triggerers must know the data folders before the
/// definitions that claim them are in force. After a failure, the next scan tries again.
async fn save_dag_folder(store: &Store, folder: &DagFolder, stored: &mut DagFolder) {
    if *folder != *stored
        && matches!(tokio::time::timeout(SAVE_TIMEOUT, store.set_dag_folder(folder)).await, Ok(Ok(())))
    {
        stored.clone_from(folder);
    }
}

/// Owns the folder and the file system watcher, and publishes what each scan finds.
struct Follower {
    folder: Folder,
    /// The folder's description from the latest scan, which is saved in the store for the other roles.
    described: DagFolder,
    /// What the latest scan has found, until it is published.
    unpublished: Option<(Option<Loaded>, LastScan)>,
    watcher: Option<notify::RecommendedWatcher>,
    watched: BTreeSet<PathBuf>,
    changed: Arc<Notify>,
    loaded: watch::Sender<Arc<Loaded>>,
    last_scan: watch::Sender<Option<LastScan>>,
    rescan_after: Duration,
    last_scan_panicked: bool,
}

impl Follower {
    fn new(folder: Folder, changed: Arc<Notify>) -> Self {
        let signal = changed.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            // Only a change to a folder, or to a file that a definition can come from, is a reason to scan.
            let may_define = |path: &PathBuf| {
                path.extension()
                    .is_none_or(|ending| ["yaml", "yml", "sql", "json", "py"].iter().any(|known| ending == *known))
            };
            if event.is_ok_and(|event| !event.kind.is_access() && event.paths.iter().any(may_define)) {
                signal.notify_one();
            }
        });
        let watcher = watcher.inspect_err(|error| tracing::warn!("the DAG folder is only polled: {error}")).ok();
        Self {
            folder,
            described: DagFolder::default(),
            unpublished: None,
            watcher,
            watched: BTreeSet::new(),
            changed,
            loaded: watch::Sender::default(),
            last_scan: watch::Sender::default(),
            rescan_after: SHORTEST_RESCAN,
            last_scan_panicked: false,
        }
    }

    fn followed(&self) -> FollowedFolder {
        FollowedFolder {
            loaded: self.loaded.subscribe(),
            last_scan: self.last_scan.subscribe(),
            changed: self.changed.clone(),
        }
    }

    async fn on_blocking_thread(mut self, work: fn(&mut Self)) -> std::io::Result<Self> {
        let done = tokio::task::spawn_blocking(move || {
            work(&mut self);
            self
        });
        Ok(done.await?)
    }

    /// After a panic, the last definitions stay in force with a problem that says so, until a scan succeeds.
    fn scan_despite_panics(&mut self) {
        let has_panicked = catch_unwind(AssertUnwindSafe(|| self.scan())).is_err();
        if has_panicked && !self.last_scan_panicked {
            let message = "reading the DAG folder failed on a bug in Pitot, which its log shows; \
                           the definitions read before stay in force, and Pitot keeps trying";
            let problem = Problem::of_folder(message);
            tracing::error!("{problem}");
            let definitions = self.loaded.borrow().definitions.clone();
            self.loaded.send_replace(Arc::new(Loaded { definitions, problems: vec![problem] }));
        }
        self.last_scan_panicked = has_panicked;
    }

    fn scan(&mut self) {
        let began = Instant::now();
        let scan = self.folder.scan();
        if !scan.changed {
            self.rescan_after = (began.elapsed() * RESCAN_PAUSE_FACTOR).clamp(SHORTEST_RESCAN, Duration::from_secs(60));
        }
        self.watch_folders();
        self.described.clone_from(&scan.folder);
        let must_publish = scan.changed || self.last_scan_panicked;
        let loaded = must_publish.then(|| Loaded { definitions: definitions_of(&scan), problems: scan.problems });
        self.unpublished = Some((loaded, LastScan { began, loading: self.folder.loading() }));
    }

    /// Returns the DAGs that start paused, and that the unpublished scan has found for the first time.
    fn appearing_paused(&self) -> Vec<DagId> {
        let Some((Some(found), _)) = &self.unpublished else { return Vec::new() };
        let published = self.loaded.borrow();
        let known = HashSet::<&DagId>::from_iter(published.definitions.dags.iter().map(|defined| &defined.dag.id));
        let dags = found.definitions.dags.iter().map(|defined| &defined.dag);
        dags.filter(|dag| dag.starts_paused && !known.contains(&dag.id)).map(|dag| dag.id.clone()).collect()
    }

    fn publish(&mut self) {
        let Some((loaded, last_scan)) = self.unpublished.take() else { return };
        if let Some(loaded) = loaded {
            log_new_problems(&self.loaded.borrow().problems, &loaded.problems);
            self.loaded.send_replace(Arc::new(loaded));
        }
        self.last_scan.send_replace(Some(last_scan));
    }

    fn watch_folders(&mut self) {
        let Some(watcher) = &mut self.watcher else { return };
        let folders = BTreeSet::from_iter(self.folder.folders().iter().filter_map(|folder| folder.canonicalize().ok()));
        for gone in self.watched.difference(&folders) {
            _ = watcher.unwatch(gone);
        }
        for new in folders.difference(&self.watched) {
            _ = watcher.watch(new, RecursiveMode::NonRecursive);
            // Something may have been written to the new folder between the scan and now.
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

#[cfg(test)]
mod tests {
    use std::path::Path;

    use pitot_dags::{PythonFile, PythonFiles};

    use super::*;

    struct PanicsAtAnyFile;

    impl PythonFiles for PanicsAtAnyFile {
        fn refresh(&mut self, _: &Path, paths: Vec<PathBuf>, _: bool) -> (Vec<Arc<PythonFile>>, BTreeSet<PathBuf>) {
            assert_eq!(paths, Vec::<PathBuf>::new());
            Default::default()
        }

        fn loading(&self) -> Vec<PathBuf> {
            Vec::new()
        }
    }

    #[test]
    fn reloading_goes_on_after_a_panic_and_a_problem_tells_of_it_meanwhile() {
        let root = tempfile::tempdir().unwrap();
        let define = |id: &str| {
            let text = format!("dag: {id}\ntasks:\n  only: {{bash: 'true'}}\n");
            std::fs::write(root.path().join(format!("{id}.yaml")), text).unwrap();
        };
        let mut follower =
            Follower::new(Folder::new(root.path()).unwrap().with_python(PanicsAtAnyFile), Arc::default());
        let mut dags_and_problems = || {
            follower.scan_despite_panics();
            follower.publish();
            let loaded = follower.loaded.borrow();
            (loaded.definitions.dags.len(), loaded.problems.len())
        };
        define("first");
        assert_eq!(dags_and_problems(), (1, 0));

        define("second");
        std::fs::write(root.path().join("bug.py"), "").unwrap();
        assert_eq!(dags_and_problems(), (1, 1));

        std::fs::remove_file(root.path().join("bug.py")).unwrap();
        assert_eq!(dags_and_problems(), (2, 0));
    }
}
