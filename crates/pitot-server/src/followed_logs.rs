//! Lets a client that follows a log cost only what is new in it.
//!
//! A client counts the bytes of a log as it is shown, with its secrets masked, and those are not the stored bytes. So a
//! read leaves marks that tie the two together, and the next read goes on from a mark.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pitot_connect::Vault;
use pitot_store::{ChunkPosition, LogName, Result, Store};

const BYTES_BETWEEN_MARKS: usize = 32 * 1024;
/// The marks of a full log take 16 KiB.
const LOGS_REMEMBERED: usize = 512;

/// Says that the chunks up to and including `chunk` are shown as `bytes` bytes.
#[derive(Clone, Copy)]
struct Mark {
    chunk: ChunkPosition,
    bytes: usize,
}

/// The marks of the logs that were read last. The latest log comes first.
#[derive(Default)]
pub struct FollowedLogs(Mutex<VecDeque<(LogName, Vec<Mark>)>>);

impl FollowedLogs {
    /// Returns a log as it is shown, without its first `from` bytes. Returns `None` if nothing has been printed.
    pub async fn read(&self, store: &Store, vault: &Vault, log: &LogName, from: usize) -> Result<Option<String>> {
        let mut marks = self.marks_up_to(log, from);
        let skipped = marks.last().map_or(0, |mark| mark.bytes);
        let mut last_read = marks.last().map(|mark| mark.chunk);
        let mut shown = String::new();
        let mut unmasked = String::new();
        loop {
            let chunks = store.log_after(log, last_read).await?;
            if chunks.is_empty() {
                break;
            }
            for (chunk, text) in chunks {
                last_read = Some(chunk);
                unmasked.push_str(&text);
                // A mark is at the end of a line, since the vault masks each line of a secret by itself.
                if unmasked.len() >= BYTES_BETWEEN_MARKS && unmasked.ends_with(['\n', '\r']) {
                    shown.push_str(&vault.mask(&unmasked));
                    unmasked.clear();
                    marks.push(Mark { chunk, bytes: skipped + shown.len() });
                }
            }
        }
        shown.push_str(&vault.mask(&unmasked));
        self.remember(log, marks);
        shown.replace_range(..shown.ceil_char_boundary(from - skipped), "");
        Ok(last_read.map(|_| shown))
    }

    fn logs(&self) -> MutexGuard<'_, VecDeque<(LogName, Vec<Mark>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Later marks are left out and made again. So they fit what this client gets, even if the secrets have changed.
    fn marks_up_to(&self, log: &LogName, bytes: usize) -> Vec<Mark> {
        let logs = self.logs();
        let Some((_, marks)) = logs.iter().find(|(name, _)| name == log) else { return Vec::new() };
        marks[..marks.partition_point(|mark| mark.bytes <= bytes)].to_vec()
    }

    fn remember(&self, log: &LogName, marks: Vec<Mark>) {
        let mut logs = self.logs();
        logs.retain(|(name, _)| name != log);
        if !marks.is_empty() {
            logs.push_front((log.clone(), marks));
            logs.truncate(LOGS_REMEMBERED);
        }
    }
}
