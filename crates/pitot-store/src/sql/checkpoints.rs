//! Copies SQLite's write-ahead log into the store's file while commits go on.
//!
//! SQLite calls such a copy a checkpoint. Left to itself, it makes one inside whichever commit fills the log, and that
//! commit then waits for megabytes to be copied and synced. Here a commit only wakes a task with its own connection.

use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use rusqlite::Connection;
use rusqlite::hooks::Wal;
use tokio::sync::Notify;

use super::sqlite::{Link, Pool, blocking};
use crate::Result;

/// A checkpoint is due once the log has gained this many pages. SQLite's own default is the same.
const PAGES_PER_CHECKPOINT: u32 = 1_000;
/// The log starts from its beginning again only if all of it has been copied, which steady commits prevent. So once it
/// has this many pages, commits wait while its last pages are copied.
const PAGES_BEFORE_RESTART: u32 = 4_000;
/// Before commits are made to wait, further checkpoints try to leave no more pages than this.
const FEW_PAGES: u32 = 100;
const FURTHER_CHECKPOINTS: usize = 3;
/// Reads that began earlier keep the log from starting again. Commits wait 5 ms at most for those reads to end.
const WAIT_BRIEFLY_FOR_READERS: &str = "PRAGMA busy_timeout = 5";

/// Tracks the length of one store's write-ahead log, and makes its checkpoints.
pub struct Checkpoints {
    path: PathBuf,
    /// The store's file, opened only to sync it. Closing any descriptor of a file drops the process's locks on it, so
    /// every pool keeps this value alive for as long as it has connections.
    store: OnceLock<std::fs::File>,
    /// The pages in the log after the latest commit.
    pages: AtomicU32,
    /// The pages that the log had when a checkpoint last fell due.
    pages_when_due: AtomicU32,
    due: Notify,
    is_disk_low: AtomicBool,
}

impl Checkpoints {
    pub fn of(store: &Path) -> Arc<Self> {
        Arc::new(Self {
            path: store.to_owned(),
            store: OnceLock::new(),
            pages: AtomicU32::new(0),
            pages_when_due: AtomicU32::new(0),
            due: Notify::new(),
            is_disk_low: AtomicBool::new(false),
        })
    }

    /// While the disk is low on room, commits make the checkpoints themselves, which keeps the log short.
    pub fn set_disk_low(&self, is_low: bool) {
        self.is_disk_low.store(is_low, Ordering::Relaxed);
    }

    /// Follows the commits of `connection`. That turns SQLite's own checkpoints off.
    pub fn follow(self: &Arc<Self>, connection: &mut Connection) -> rusqlite::Result<()> {
        let checkpoints = self.clone();
        connection.wal_hook(Some(move |log: &mut Wal, pages: c_int| {
            checkpoints.after_commit(log, pages.unsigned_abs());
            Ok(())
        }))
    }

    fn after_commit(&self, log: &mut Wal, pages: u32) {
        let has_restarted = pages < self.pages.swap(pages, Ordering::Relaxed);
        if has_restarted {
            self.pages_when_due.store(0, Ordering::Relaxed);
        }
        if self.is_disk_low.load(Ordering::Relaxed) {
            if pages >= PAGES_PER_CHECKPOINT {
                // The commit has succeeded either way, and the next one tries again.
                _ = log.checkpoint();
            }
        } else if pages.saturating_sub(self.pages_when_due.load(Ordering::Relaxed)) >= PAGES_PER_CHECKPOINT {
            self.pages_when_due.store(pages, Ordering::Relaxed);
            self.due.notify_one();
        }
    }

    /// Makes each checkpoint that falls due, on the connection of `checkpointer`.
    pub async fn run(self: Arc<Self>, checkpointer: Weak<Pool>, writer: Weak<Pool>) {
        loop {
            self.due.notified().await;
            let Some(checkpointer) = checkpointer.upgrade() else { return };
            let Some(writer) = writer.upgrade() else { return };
            // After a failure the log still holds every commit, and the next checkpoint copies them.
            _ = self.make_one(&checkpointer, &writer).await;
        }
    }

    async fn make_one(&self, checkpointer: &Arc<Pool>, writer: &Arc<Pool>) -> Result<()> {
        let link = checkpointer.acquire().await?;
        let mut copied = self.copy(&link)?;
        if self.pages.load(Ordering::Relaxed) < PAGES_BEFORE_RESTART {
            return Ok(());
        }
        for _ in 0..FURTHER_CHECKPOINTS {
            if self.pages.load(Ordering::Relaxed).saturating_sub(copied) > FEW_PAGES {
                copied = self.copy(&link)?;
            }
        }
        link.script(WAIT_BRIEFLY_FOR_READERS)?;
        let _commits_wait = writer.reserve().await?;
        if self.pages.load(Ordering::Relaxed) < PAGES_BEFORE_RESTART {
            return Ok(());
        }
        link.script("PRAGMA wal_checkpoint(RESTART)")
    }

    /// Copies what it can without making anyone wait. Returns how many of the log's pages have been copied in all.
    fn copy(&self, link: &Link) -> Result<u32> {
        let mut copied = 0;
        for mut row in link.rows("PRAGMA wal_checkpoint(PASSIVE)", &[])? {
            let _is_busy: i64 = row.get()?;
            let _pages: i64 = row.get()?;
            // It is -1 while another process makes a checkpoint.
            copied = u32::try_from(row.get::<i64>()?).unwrap_or(0);
        }
        // SQLite syncs the file only in the checkpoint that reaches the log's end, for which commits may be waiting.
        // This leaves that one little to sync. Durability does not depend on it, so a failure is no error.
        _ = blocking(|| self.sync_store());
        Ok(copied)
    }

    fn sync_store(&self) -> std::io::Result<()> {
        if let Some(store) = self.store.get() {
            return store.sync_data();
        }
        let opened = std::fs::File::open(&self.path)?;
        self.store.get_or_init(|| opened).sync_data()
    }
}
