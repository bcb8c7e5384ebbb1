//! Writes and reads tasks' logs. Workers write them themselves, so that no decision of the scheduler waits for a log.

use pitot_model::Name;
use pitot_model::record::{LogChunk, RunKey};

use crate::history::OF_INSTANCE;
use crate::sql::{Row, map_index, params};
use crate::{Error, Result, Store};

const SQLITE: &str = "INSERT INTO logs SELECT * FROM (VALUES {}) AS chunks \
    WHERE EXISTS (SELECT 1 FROM runs WHERE key = column1) ON CONFLICT DO NOTHING";
/// The lock makes a deletion of the run wait, so that it finds these chunks too.
const POSTGRES: &str = "INSERT INTO logs SELECT * FROM (VALUES {}) AS chunks \
    WHERE EXISTS (SELECT 1 FROM runs WHERE key = column1 FOR KEY SHARE) \
    AND set_config('synchronous_commit', 'off', true) = 'off' ON CONFLICT DO NOTHING";
/// SQLite writes this much text faster than the runtime can hand its other tasks to another thread.
pub(crate) const BRIEF_BYTES: usize = 32 * 1024;
/// A chunk holds up to 64 KiB, so this bounds the bytes of a read too.
const CHUNKS_PER_READ: usize = 32;

/// Names the log of one try.
#[derive(Clone, Debug, PartialEq)]
pub struct LogName {
    /// The run that the task instance belongs to.
    pub run: RunKey,
    /// The task's id.
    pub task: Name,
    /// Set for an instance of a mapped task.
    pub map_index: Option<u32>,
    /// The try, counted from 1.
    pub try_number: u32,
}

/// A chunk's place in its log: the serial number of its attempt, and its own number within that attempt.
pub type ChunkPosition = (u32, u32);

impl Store {
    /// Returns the next chunks of a log after `after`, or its first. The result is empty only at the end.
    pub async fn log_after(&self, log: &LogName, after: Option<ChunkPosition>) -> Result<Vec<(ChunkPosition, String)>> {
        let sql = format!(
            "SELECT serial, number, text FROM logs WHERE {OF_INSTANCE} AND try_number = ? \
             AND (serial, number) > (?, ?) ORDER BY serial, number LIMIT ?"
        );
        let (serial, number) = after.map_or((-1, -1), |(serial, number)| (i64::from(serial), i64::from(number)));
        let params =
            params![log.run, &*log.task, map_index(log.map_index), log.try_number, serial, number, CHUNKS_PER_READ];
        let read = |row: &mut Row| Ok(((row.get()?, row.get()?), row.get()?));
        self.database.read().await?.all(&sql, params, read).await
    }

    /// Stores each chunk once, unless its run has been deleted. The chunks reach the disk with the next commit, at the
    /// latest. Fails with [`Error::Full`] while the disk still has room for the scheduler.
    pub async fn append_logs(&self, chunks: &[LogChunk]) -> Result<()> {
        if !self.database.has_room_for_logs().await? {
            return Err(Error::Full);
        }
        self.append_log_notes(chunks).await
    }

    /// Like [`Self::append_logs`], for Pitot's own short notes, which may use the disk space that logs must leave free.
    pub async fn append_log_notes(&self, chunks: &[LogChunk]) -> Result<()> {
        let rows = Vec::from_iter(chunks.iter().map(|chunk| {
            params![
                chunk.attempt.run,
                &*chunk.task,
                map_index(chunk.map_index),
                chunk.try_number,
                chunk.attempt.serial,
                chunk.number,
                chunk.text.replace('\0', "\u{FFFD}"),
            ]
        }));
        let is_brief = chunks.iter().map(|chunk| chunk.text.len()).sum::<usize>() <= BRIEF_BYTES;
        let sql = if self.is_shared() { POSTGRES } else { SQLITE };
        self.database.write_unsynced(is_brief).await?.each(sql, params![], rows).await.map(drop)
    }
}
