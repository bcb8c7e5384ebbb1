//! A task's log, on its way to the store in chunks.

mod pace;
mod stream;
mod writer;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use pace::Pace;
use pitot_connect::Vault;
pub use stream::Stream;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};
pub use writer::{Sink, Writer};

pub const CHUNK_BYTES: usize = pitot_client::api::ATTEMPT_LOG_CHUNK_BYTES;
pub const LOG_BYTES: usize = 32 * 1024 * 1024;
/// What is kept of the end of a log that is past the limit.
const TAIL_BYTES: usize = 64 * 1024;
const CHUNK_INTERVAL: Duration = Duration::from_millis(250);

enum Entry {
    Output(String),
    /// A line of Pitot's own.
    Note(String),
}

/// The writing end of a task's log. Writers wait while the store is behind, or while they are past their [`Pace`], so a
/// task that floods is slowed down and not buffered.
pub struct Log {
    entries: mpsc::Sender<Entry>,
    vault: Arc<Vault>,
    pace: Pace<'static>,
}

/// The reading end of a task's log, which cuts it into chunks and enforces the limit on its size.
pub struct Chunker {
    entries: mpsc::Receiver<Entry>,
    unsent: String,
    /// The count of all bytes so far, whether kept or not.
    written: usize,
    /// The last part of what came after the limit.
    tail: String,
    mid_line: bool,
}

pub fn open(vault: Arc<Vault>) -> (Log, Chunker) {
    let (sender, entries) = mpsc::channel(4);
    let chunker = Chunker { entries, unsent: String::new(), written: 0, tail: String::new(), mid_line: false };
    (Log { entries: sender, vault, pace: Pace::new(&pace::SHARED) }, chunker)
}

impl Log {
    pub async fn note(&self, text: impl Display) {
        let text = sanitize(&text.to_string(), &self.vault);
        _ = self.entries.send(Entry::Note(text)).await;
    }

    /// Returns a decoder that turns one stream of a process's bytes into the masked text that [`Self::write`] takes.
    pub fn stream(&self) -> Stream {
        Stream::new(self.vault.clone())
    }

    pub async fn write(&self, masked: String) {
        let bytes = masked.len();
        if !masked.is_empty() {
            _ = self.entries.send(Entry::Output(masked)).await;
        }
        if let Some(pause) = self.pace.pause_after(bytes, std::time::Instant::now()) {
            tokio::time::sleep(pause).await;
        }
    }
}

/// Masks secrets, and replaces NUL, which PostgreSQL refuses.
fn sanitize(text: &str, vault: &Vault) -> String {
    vault.mask(text).replace('\0', "\u{FFFD}")
}

impl Chunker {
    /// Hands each chunk to `send`, until the log is dropped.
    pub async fn run<Sent: Future<Output = ()>>(mut self, mut send: impl FnMut(String) -> Sent) {
        let mut due = Instant::now();
        loop {
            let entry = match self.unsent.is_empty() {
                true => Ok(self.entries.recv().await.inspect(|_| due = Instant::now() + CHUNK_INTERVAL)),
                false => timeout_at(due, self.entries.recv()).await,
            };
            match entry {
                Ok(Some(entry)) => self.add(entry),
                Ok(None) => break,
                Err(_) => {}
            }
            while self.unsent.len() >= CHUNK_BYTES || (!self.unsent.is_empty() && due <= Instant::now()) {
                send(self.take_chunk()).await;
                due = Instant::now() + CHUNK_INTERVAL;
            }
        }
        self.add_tail();
        while !self.unsent.is_empty() {
            send(self.take_chunk()).await;
        }
    }

    fn add(&mut self, entry: Entry) {
        let text = match entry {
            Entry::Output(text) => text,
            Entry::Note(text) => format!("{}[pitot] {text}\n", if self.mid_line { "\n" } else { "" }),
        };
        self.mid_line = !text.ends_with('\n');
        let (kept, excess) = text.split_at(text.floor_char_boundary(LOG_BYTES.saturating_sub(self.written)));
        self.unsent.push_str(kept);
        if self.written <= LOG_BYTES && !excess.is_empty() {
            let limit = LOG_BYTES >> 20;
            let tail = TAIL_BYTES >> 10;
            self.unsent +=
                &format!("\n[pitot] The log has reached {limit} MiB. Only its last {tail} KiB will follow.\n");
        }
        self.written += text.len();
        self.tail.push_str(excess);
        if self.tail.len() > 2 * TAIL_BYTES {
            self.trim_tail();
        }
    }

    fn trim_tail(&mut self) {
        self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len().saturating_sub(TAIL_BYTES)));
    }

    fn add_tail(&mut self) {
        self.trim_tail();
        if let left_out @ 1.. = self.written.saturating_sub(LOG_BYTES + self.tail.len()) {
            self.unsent += &format!("[pitot] {left_out} bytes were left out.\n");
        }
        self.unsent += &self.tail;
    }

    /// A full chunk ends with a whole line if it can, because the server masks each chunk of a pod's log by itself.
    fn take_chunk(&mut self) -> String {
        let mut end = self.unsent.floor_char_boundary(CHUNK_BYTES);
        if end < self.unsent.len() {
            end = self.unsent[..end].rfind('\n').map_or(end, |newline| newline + 1);
        }
        let rest = self.unsent.split_off(end);
        std::mem::replace(&mut self.unsent, rest)
    }
}

#[cfg(test)]
pub fn test_vault(secrets: &[&str]) -> Arc<Vault> {
    use pitot_model::record::Lookup;
    let variable = ("PITOT_VAR_PASSWORDS".to_owned(), serde_json::json!(secrets).to_string());
    let vault = Vault::new(pitot_connect::SecretKey::generate(), std::iter::once(variable), Vec::new()).noting();
    assert!(vault.variable("passwords").is_some());
    vault
}
