//! Scans one project's DAG folder away from the runtime's threads, and stores what the other roles must know of it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use pitot_airflow::{Airflow, Reader};
use pitot_dags::{Folder, Scan};
use pitot_model::DagId;
use pitot_model::definition::{DagFolder, Problem};
use pitot_store::Store;
use tokio::sync::Notify;

use super::board::{LastScan, Place};
use crate::Scheduler;

/// The shortest interval between periodic scans. Those are needed because notifications miss changes on network file
/// systems, and swaps of a link above the folder.
const SHORTEST_RESCAN: Duration = Duration::from_secs(2);
const LONGEST_RESCAN: Duration = Duration::from_secs(60);
/// The first scan does not wait for a Python file that takes longer than this.
const SLOW_FILE: Duration = Duration::from_secs(10);
/// The pause after a periodic scan is this many times the scan's duration, so that a large folder costs little CPU.
const RESCAN_PAUSE_FACTOR: u32 = 1_000;
/// How long new definitions wait for the store to take their data folders.
const SAVE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Scanner {
    /// This is `None` only during a scan.
    folder: Option<Folder>,
    store: Store,
    /// Notified when a further scan would find something new.
    pub changed: Arc<Notify>,
    /// The result of the latest scan that found a change.
    latest: Option<Arc<Scan>>,
    saved: DagFolder,
    pub rescan_after: Duration,
}

/// What one scan has found.
pub struct Found {
    /// This is the same `Arc` as before if nothing has changed. The error tells of a bug in Pitot.
    pub scan: Result<Arc<Scan>, Problem>,
    pub last_scan: LastScan,
}

impl Scanner {
    /// Fails if the DAG folder of `airflow` cannot be listed.
    pub fn new(scheduler: &Scheduler, airflow: Arc<Airflow>, place: &Place) -> std::io::Result<Self> {
        let changed = Arc::new(Notify::new());
        let saved = place.read(|entry| entry.stored_folder.clone());
        let folder = Folder::new(&airflow.setup.root)?.of_project(&place.name, airflow.setup.checkout.is_some());
        let python = Reader::new(airflow, scheduler.task_api.clone(), changed.clone(), SLOW_FILE)
            .with_cache(scheduler.descriptions.join(&*place.name));
        Ok(Self::of(folder.remembering(&saved).with_python(python), scheduler.store.clone(), changed, saved))
    }

    fn of(folder: Folder, store: Store, changed: Arc<Notify>, saved: DagFolder) -> Self {
        Self { folder: Some(folder), store, changed, latest: None, saved, rescan_after: SHORTEST_RESCAN }
    }

    pub fn folder(&mut self) -> &mut Folder {
        self.folder.as_mut().expect("a scan that is given up ends the scanner")
    }

    /// Runs `scan` on the folder. Dropping the future leaves this scanner unusable.
    pub async fn scan(&mut self, place: &Place, scan: fn(&mut Folder) -> Scan) -> Found {
        let began = Instant::now();
        self.folder().avoid(place.others_data());
        let mut folder = self.folder.take();
        let work = move || {
            let found = folder.as_mut().and_then(|folder| catch_unwind(AssertUnwindSafe(|| scan(folder))).ok());
            (folder, found)
        };
        // The blocking task fails only when the runtime shuts down.
        let Ok((folder, found)) = tokio::task::spawn_blocking(work).await else { return std::future::pending().await };
        self.folder = folder;
        let scan = found.map(|found| self.keep(found, began.elapsed())).ok_or_else(|| {
            let message = "reading the DAG folder failed on a bug in Pitot, which its log shows; \
                           the definitions read before stay in force, and Pitot keeps trying";
            Problem::of_folder(&place.name, message)
        });
        Found { scan, last_scan: LastScan { began, loading: self.folder().loading() } }
    }

    fn keep(&mut self, found: Scan, took: Duration) -> Arc<Scan> {
        if !found.changed {
            self.rescan_after = (took * RESCAN_PAUSE_FACTOR).clamp(SHORTEST_RESCAN, LONGEST_RESCAN);
        }
        let unchanged = self.latest.take().filter(|latest| !found.changed && latest.folder == found.folder);
        self.latest.insert(unchanged.unwrap_or_else(|| Arc::new(found))).clone()
    }

    /// Does what must come before a scan's definitions are in force. Workers and triggerers must know its data folders
    /// by then. After a failure, the next call tries again.
    pub async fn prepare(&mut self, place: &Place, scan: &Arc<Scan>) {
        if scan.folder != self.saved {
            let saving = self.store.set_dag_folder(&place.name, &scan.folder);
            if matches!(tokio::time::timeout(SAVE_TIMEOUT, saving).await, Ok(Ok(()))) {
                self.saved.clone_from(&scan.folder);
            }
        }
        if place.read(|entry| entry.scan.as_ref().is_none_or(|current| !Arc::ptr_eq(current, scan))) {
            _ = tokio::time::timeout(SAVE_TIMEOUT, announce_paused(&self.store, place.appearing_paused(scan))).await;
        }
    }
}

/// Logs how to unpause those of `dags` that the store has never seen.
async fn announce_paused(store: &Store, dags: Vec<DagId>) {
    let mut new = Vec::new();
    for dag in dags {
        if matches!(store.dag(&dag).await, Ok(None)) {
            new.push(dag);
        }
    }
    match &new[..] {
        [] => {}
        [dag] => tracing::info!(
            "DAG {dag} is new, so it starts paused, as in Airflow; `pitot dags unpause {dag}` lets it run"
        ),
        [first, ..] => tracing::info!(
            "{} DAGs are new, such as {first}, so they start paused, as in Airflow; `pitot dags unpause` lets them run",
            new.len()
        ),
    }
}

#[cfg(test)]
mod tests {
    use pitot_airflow::Setup;
    use pitot_model::definition::default_project;
    use pitot_projects::{Checkout, Projects};
    use pitot_store::Location;

    use super::*;
    use crate::projects::Board;

    #[tokio::test]
    async fn a_panic_becomes_a_problem_and_the_next_scan_works() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_owned();
        std::fs::write(root.join("first.yaml"), "dag: first\ntasks:\n  only: {bash: 'true'}\n").unwrap();
        let store = Store::open(Location::Sqlite(&root.join("pitot.db")), Duration::from_secs(8)).await.unwrap();
        let airflow = Airflow::new(Setup::new(default_project(), root.clone(), "python3".into()));
        let board = Board::of(&Projects::only(Checkout::new(Arc::new(airflow)), &store), &store).await.unwrap();
        let place = board.place_of(&default_project());
        let mut scanner = Scanner::of(Folder::new(&root).unwrap(), store, Arc::default(), DagFolder::default());

        let failed = scanner.scan(&place, |_| panic!("a bug")).await;
        assert!(failed.scan.unwrap_err().message.contains("a bug in Pitot"));
        let found = scanner.scan(&place, Folder::scan).await;
        assert_eq!(found.scan.unwrap().files[0].dags.len(), 1);
    }
}
