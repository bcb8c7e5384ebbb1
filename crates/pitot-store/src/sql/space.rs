//! Keeps a SQLite store from filling its disk, and gives freed space back to the file system.
//!
//! SQLite commits to its write-ahead log, and later moves those pages into the store's file. If that file cannot grow
//! then, the log can never be emptied and nothing can be written any more, not even a deletion. So writers are refused
//! before that happens: first tasks' logs, then everyone but the scheduler, and then all that is not a deletion.

use super::disk::MIB;
use super::sqlite::{File, Link};
use crate::Result;

/// What a writer must leave free on the disk.
pub const LEFT_BY_SCHEDULER: u64 = MIB;
pub const LEFT_BY_OTHERS: u64 = 2 * MIB;
/// Logs leave an eighth of the disk, within these bounds.
const LEAST_LEFT_BY_LOGS: u64 = 6 * MIB;
const MOST_LEFT_BY_LOGS: u64 = 256 * MIB;
/// With less room than this, the growth of each transaction is limited.
const LOW: u64 = 1024 * MIB;
/// With less room than this, the write-ahead log is emptied before each transaction, so that it stays short.
const TIGHT: u64 = 16 * MIB;
/// Writing the whole file anew keeps the scheduler waiting, so a larger store gets that only at a start.
const LARGEST_LIVE_REBUILD: u64 = 256 * MIB;
/// Free pages up to this size stay in the file, where they are soon used again.
pub const SLACK: u64 = MIB / 4;

impl File {
    /// Makes the writer's next transaction fail, as on a full disk, if it would leave less than `left` bytes free.
    pub(super) fn limit_growth(&self, writer: &Link, left: u64) -> Result<()> {
        let is_low = self.disk.room().available < LOW;
        self.checkpoints.set_disk_low(is_low);
        if !is_low {
            return writer.set_page_limit(None);
        }
        if self.disk.room().available < TIGHT {
            // If this fails, the log may still have room for a deletion.
            _ = writer.script("PRAGMA wal_checkpoint(PASSIVE)");
        }
        // A new page takes room twice: in the log, and in the file.
        let growth = self.disk.room().available.saturating_sub(left) / 2;
        writer.set_page_limit(Some((self.disk.store_bytes() + growth) / writer.number("PRAGMA page_size")?))
    }

    pub async fn has_room_for_logs(&self) -> Result<bool> {
        let room = self.disk.room();
        let reserve = (room.total / 8).clamp(LEAST_LEFT_BY_LOGS, MOST_LEFT_BY_LOGS);
        Ok(room.available >= reserve || room.available + free_bytes(&self.readers.acquire().await?)? >= reserve)
    }

    /// Drops a few free pages from the file's end, if more than `slack` bytes are free. Returns whether it did.
    pub async fn shrink(&self, slack: u64) -> Result<bool> {
        let writer = self.writer(LEFT_BY_SCHEDULER).await?;
        let shrinks = free_bytes(&writer)? > slack && can_shrink(&writer)?;
        if shrinks {
            writer.rows("PRAGMA incremental_vacuum(256)", &[])?;
        }
        Ok(shrinks)
    }

    /// Makes the files on the disk as short as [`Self::shrink`] has made the store.
    pub async fn finish_shrinking(&self) -> Result<()> {
        // A checkpoint that is under way would make the truncation fail.
        let _checkpoints_wait = self.checkpointer.reserve().await?;
        let writer = self.writer(LEFT_BY_SCHEDULER).await?;
        if free_bytes(&writer)? > SLACK && used_bytes(&writer)? <= LARGEST_LIVE_REBUILD {
            self.enable_shrinking(&writer)?;
        }
        if self.disk.store_bytes() > used_bytes(&writer)? + free_bytes(&writer)? {
            truncate_files(&writer)?;
        }
        Ok(())
    }

    /// A file that was made without `auto_vacuum` can shrink only once it has been written anew. That takes room for
    /// two copies of what it holds. Until there is so much, the file's free pages are used again but not given back.
    pub(super) fn enable_shrinking(&self, writer: &Link) -> Result<()> {
        if can_shrink(writer)? {
            return Ok(());
        }
        truncate_files(writer)?;
        if self.disk.room().available < 2 * used_bytes(writer)? + SLACK {
            return Ok(());
        }
        writer.set_page_limit(None)?;
        let rebuilt = writer.script("PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
        truncate_files(writer).and(rebuilt)
    }
}

fn can_shrink(link: &Link) -> Result<bool> {
    Ok(link.number("PRAGMA auto_vacuum")? != 0)
}

fn free_bytes(link: &Link) -> Result<u64> {
    Ok(link.number("PRAGMA freelist_count")? * link.number("PRAGMA page_size")?)
}

fn used_bytes(link: &Link) -> Result<u64> {
    Ok((link.number("PRAGMA page_count")? * link.number("PRAGMA page_size")?).saturating_sub(free_bytes(link)?))
}

/// Empties the write-ahead log, and cuts both files to size. A long reader, such as a backup, is not waited for.
fn truncate_files(writer: &Link) -> Result<()> {
    writer.script("PRAGMA busy_timeout = 100")?;
    let truncated = writer.script("PRAGMA wal_checkpoint(TRUNCATE)");
    writer.script("PRAGMA busy_timeout = 5000").and(truncated)
}
