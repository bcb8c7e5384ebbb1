//! Follows a project in a folder: scans it whenever it changes, and puts each result in force.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use notify::{RecursiveMode, Watcher};
use pitot_dags::{Folder, Scan};
use tokio::sync::Notify;

use super::board::Place;
use super::scanner::{Found, Scanner};

/// The delay between a change and the scan, which lets an editor or a checkout finish writing.
const SCAN_DELAY: Duration = Duration::from_millis(100);

pub async fn follow(mut scanner: Scanner, place: Place) {
    let mut notifications = Notifications::new(scanner.changed.clone());
    scan_and_publish(&mut scanner, &place, Folder::scan_yaml).await;
    loop {
        scan_and_publish(&mut scanner, &place, Folder::scan).await;
        place.update(|entry| entry.has_scanned = true);
        notifications.watch(scanner.folder().folders());
        tokio::select! {
            () = tokio::time::sleep(scanner.rescan_after) => continue,
            () = scanner.changed.notified() => {}
            () = place.wake.notified() => {}
        }
        tokio::time::sleep(SCAN_DELAY).await;
    }
}

/// After a panic, the last definitions stay in force with a problem that says so, until a scan succeeds.
async fn scan_and_publish(scanner: &mut Scanner, place: &Place, scan: fn(&mut Folder) -> Scan) {
    let Found { scan, last_scan } = scanner.scan(place, scan).await;
    if let Ok(scan) = &scan {
        scanner.prepare(place, scan).await;
    }
    place.update(|entry| {
        entry.other_problems = Vec::from_iter(scan.as_ref().err().cloned());
        if let Ok(scan) = scan {
            entry.accept(scan);
        }
        entry.last_scan = Some(last_scan);
    });
}

/// Has the file system tell of changes in the folders that definitions are read from.
struct Notifications {
    watcher: Option<notify::RecommendedWatcher>,
    watched: BTreeSet<PathBuf>,
    changed: Arc<Notify>,
}

impl Notifications {
    fn new(changed: Arc<Notify>) -> Self {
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
        Self { watcher, watched: BTreeSet::new(), changed }
    }

    fn watch(&mut self, folders: &[PathBuf]) {
        let Some(watcher) = &mut self.watcher else { return };
        let folders = BTreeSet::from_iter(folders.iter().filter_map(|folder| folder.canonicalize().ok()));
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
