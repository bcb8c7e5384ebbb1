//! Writes tasks' logs. Workers call this themselves, so that no decision of the scheduler waits for a log.

use pitot_model::record::LogChunk;

use crate::sql::{map_index, params};
use crate::{Error, Result, Store};

const SQLITE: &str = "INSERT INTO logs SELECT * FROM (VALUES {}) AS chunks \
    WHERE EXISTS (SELECT 1 FROM runs WHERE key = column1) ON CONFLICT DO NOTHING";
/// The lock makes a deletion of the run wait, so that it finds these chunks too.
const POSTGRES: &str = "INSERT INTO logs SELECT * FROM (VALUES {}) AS chunks \
    WHERE EXISTS (SELECT 1 FROM runs WHERE key = column1 FOR KEY SHARE) \
    AND set_config('synchronous_commit', 'off', true) = 'off' ON CONFLICT DO NOTHING";
/// SQLite writes this much text faster than the runtime can hand its other tasks to another thread.
pub(crate) const BRIEF_BYTES: usize = 32 * 1024;

impl Store {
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
