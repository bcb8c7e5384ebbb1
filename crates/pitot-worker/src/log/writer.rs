//! Writes the logs of a worker's tasks to the store, one batch at a time. They travel apart from heartbeats and
//! results, which therefore never queue behind them. What the tasks' templates gave takes the same path.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::Duration;

use pitot_bus::Outage;
use pitot_model::record::{Attempt, LogChunk, TaskContext, TryRendering};
use pitot_store::{Error, Store};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

/// SQLite has one writer, so a commit of the scheduler may have to wait for a whole batch.
const BATCH_BYTES: usize = 256 * 1024;
/// The most bytes of long chunks that wait for the store, and again of short ones.
const BUFFER_BYTES: usize = 2 * 1024 * 1024;
const SHORT_CHUNK_BYTES: usize = 16 * 1024;
/// The most bytes of renderings that wait for the store.
const RENDERING_BUFFER_BYTES: usize = 8 * 1024 * 1024;
/// The bytes of memory that a chunk takes beside its text.
const CHUNK_OVERHEAD: usize = 256;
/// A task waits this long for a store that accepts no logs. After that it runs on, and loses lines.
const LONGEST_STALL: Duration = Duration::from_secs(30);
/// A task's result waits this long for the end of its log to be stored. After that the log follows the result.
const LONGEST_FLUSH: Duration = Duration::from_secs(10);
/// The most logs whose gaps are remembered while the store takes nothing.
const GAPS_REMEMBERED: usize = 4_096;
const NOTE_RETRY: Duration = Duration::from_secs(1);
/// Renderings that come sooner than this after the last write of some are written together. A write for each of many
/// short tasks would hold up the scheduler's commits.
const RENDERING_PAUSE: Duration = Duration::from_millis(40);

enum Item {
    /// A chunk holds its share of the buffer until it is written.
    Chunk(LogChunk, OwnedSemaphorePermit),
    /// A note in the log that lines are missing.
    Note(LogChunk),
    Rendering(TryRendering, OwnedSemaphorePermit),
    Flush(oneshot::Sender<()>),
}

pub struct Writer {
    queue: mpsc::UnboundedSender<Item>,
    /// Short chunks have a buffer of their own, so that a quiet task does not wait in line with those that flood.
    room_for_short: Arc<Semaphore>,
    room_for_long: Arc<Semaphore>,
    room_for_renderings: Arc<Semaphore>,
}

impl Writer {
    /// The writer's background task stops once the writer is dropped and its queue is written.
    pub fn start(store: Store) -> Self {
        let (queue, items) = mpsc::unbounded_channel();
        let batcher = Batcher {
            store,
            notes: Vec::new(),
            in_gap: HashSet::new(),
            renderings: Vec::new(),
            renderings_due: Instant::now(),
        };
        tokio::spawn(batcher.run(items));
        Self {
            queue,
            room_for_short: Arc::new(Semaphore::new(BUFFER_BYTES)),
            room_for_long: Arc::new(Semaphore::new(BUFFER_BYTES)),
            room_for_renderings: Arc::new(Semaphore::new(RENDERING_BUFFER_BYTES)),
        }
    }

    /// Queues a rendering for the store. No task waits for this, so the rendering is dropped while the buffer is full.
    pub fn save_rendering(&self, record: TryRendering) {
        let bytes = record.rendering.bytes() + CHUNK_OVERHEAD * (1 + record.rendering.fields.len());
        if let Ok(share) = self.room_for_renderings.clone().try_acquire_many_owned(bytes as u32) {
            _ = self.queue.send(Item::Rendering(record, share));
        }
    }

    /// Returns the handle through which one attempt's log is written. Its chunks are counted from `first_number`.
    pub fn sink<'a>(&'a self, attempt: Attempt, context: &'a TaskContext, first_number: u32) -> Sink<'a> {
        Sink {
            writer: self,
            attempt,
            context,
            next_number: AtomicU32::new(first_number),
            is_used: AtomicBool::new(false),
            is_dropping: AtomicBool::new(false),
        }
    }

    /// Waits until all that was sent before has been stored or dropped.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        _ = self.queue.send(Item::Flush(done));
        _ = written.await;
    }
}

pub struct Sink<'a> {
    writer: &'a Writer,
    attempt: Attempt,
    context: &'a TaskContext,
    next_number: AtomicU32,
    is_used: AtomicBool,
    /// Whether the last chunk was dropped for want of room in the buffer.
    is_dropping: AtomicBool,
}

impl Sink<'_> {
    /// Waits for room in the buffer, which slows down a task that prints faster than the store writes.
    pub async fn send(&self, text: String) {
        self.is_used.store(true, Ordering::Relaxed);
        let was_dropping = self.is_dropping.load(Ordering::Relaxed);
        let room = self.take_room(text.len(), was_dropping).await;
        self.is_dropping.store(room.is_none(), Ordering::Relaxed);
        let item = match room {
            Some(room) => Item::Chunk(self.chunk(text), room),
            None if was_dropping => return,
            None => Item::Note(self.chunk(gap_note("the store did not take them in time"))),
        };
        _ = self.writer.queue.send(item);
    }

    /// Waits for the log to be stored, so that it is whole when the task's end shows.
    pub async fn finish(self) {
        if self.is_used.load(Ordering::Relaxed) {
            _ = timeout(LONGEST_FLUSH, self.writer.flush()).await;
        }
    }

    async fn take_room(&self, bytes: usize, at_once: bool) -> Option<OwnedSemaphorePermit> {
        let room = if bytes <= SHORT_CHUNK_BYTES { &self.writer.room_for_short } else { &self.writer.room_for_long };
        let share = (bytes + CHUNK_OVERHEAD).min(BUFFER_BYTES) as u32;
        if at_once {
            return room.clone().try_acquire_many_owned(share).ok();
        }
        timeout(LONGEST_STALL, room.clone().acquire_many_owned(share)).await.ok()?.ok()
    }

    fn chunk(&self, mut text: String) -> LogChunk {
        // The buffer counts a text's length, so the text must hold no more than that.
        text.shrink_to_fit();
        LogChunk {
            attempt: self.attempt,
            task: self.context.task().id.clone(),
            map_index: self.context.instance.map_index,
            try_number: self.context.instance.try_number,
            // The odd numbers stay free for notes of gaps.
            number: 2 * self.next_number.fetch_add(1, Ordering::Relaxed),
            text,
        }
    }
}

/// Whether a write that failed so is given up.
fn is_final(error: &Error) -> bool {
    matches!(error, Error::Full) || error.is_permanent()
}

fn gap_note(cause: impl Display) -> String {
    format!("\n[pitot] Lines were dropped from this log here: {cause}.\n")
}

struct Batcher {
    store: Store,
    /// Notes of gaps that the store has not taken yet.
    notes: Vec<LogChunk>,
    /// The attempts that have lost a chunk since the store last took one. A gap gets one note, however long it is.
    in_gap: HashSet<Attempt>,
    /// The renderings that are not written yet, each with its share of the buffer.
    renderings: Vec<(TryRendering, OwnedSemaphorePermit)>,
    /// Only a flush writes renderings before this time.
    renderings_due: Instant,
}

impl Batcher {
    async fn run(mut self, mut items: mpsc::UnboundedReceiver<Item>) {
        loop {
            let first = if !self.renderings.is_empty() {
                timeout_at(self.renderings_due, items.recv()).await
            } else if !self.notes.is_empty() {
                timeout(NOTE_RETRY, items.recv()).await
            } else {
                Ok(items.recv().await)
            };
            match first {
                Ok(Some(first)) => self.write_batch(first, &mut items).await,
                Ok(None) => return self.write_renderings().await,
                Err(_) => {
                    self.write_renderings().await;
                    self.write_notes().await;
                }
            }
        }
    }

    async fn write_batch(&mut self, first: Item, items: &mut mpsc::UnboundedReceiver<Item>) {
        let mut chunks = Vec::new();
        let mut shares = Vec::new();
        let mut flushes = Vec::new();
        let mut bytes = 0;
        let mut next = Some(first);
        while let Some(item) = next {
            match item {
                Item::Chunk(chunk, share) => {
                    bytes += share.num_permits();
                    chunks.push(chunk);
                    shares.push(share);
                }
                Item::Rendering(rendering, share) => {
                    bytes += share.num_permits();
                    self.renderings.push((rendering, share));
                }
                Item::Note(note) => self.keep_note(note),
                Item::Flush(done) => flushes.push(done),
            }
            next = if bytes < BATCH_BYTES { items.try_recv().ok() } else { None };
        }
        if !chunks.is_empty() {
            self.write_chunks(chunks).await;
        }
        drop(shares);
        if !flushes.is_empty() || Instant::now() >= self.renderings_due {
            self.write_renderings().await;
        }
        self.write_notes().await;
        for done in flushes {
            _ = done.send(());
        }
    }

    /// Waits out an outage of the store, but drops what the store has no room for, or refuses.
    async fn write_chunks(&mut self, chunks: Vec<LogChunk>) {
        let store = &self.store;
        let written = Outage::retry_transient("store tasks' logs", is_final, || store.append_logs(&chunks)).await;
        let Err(error) = written else {
            if !self.in_gap.is_empty() {
                tracing::info!("tasks' logs are stored again");
            }
            self.in_gap.clear();
            return;
        };
        if self.in_gap.is_empty() {
            tracing::warn!("dropping lines of tasks' logs: {error}");
        }
        if self.in_gap.len() >= GAPS_REMEMBERED {
            self.in_gap.clear();
        }
        // The start of the batch may have been stored, so each note goes after the last chunk of its log.
        for chunk in chunks.into_iter().rev() {
            if self.in_gap.insert(chunk.attempt) {
                self.keep_note(LogChunk { number: chunk.number + 1, text: gap_note(&error), ..chunk });
            }
        }
    }

    async fn write_renderings(&mut self) {
        if self.renderings.is_empty() {
            return;
        }
        let (renderings, _shares): (Vec<_>, Vec<_>) = self.renderings.drain(..).unzip();
        let save = || self.store.save_renderings(&renderings);
        if let Err(error) = Outage::retry_transient("store tasks' rendered settings", is_final, save).await {
            tracing::debug!("dropping tasks' rendered settings: {error}");
        }
        self.renderings_due = Instant::now() + RENDERING_PAUSE;
    }

    fn keep_note(&mut self, note: LogChunk) {
        if self.notes.len() < GAPS_REMEMBERED {
            self.notes.push(note);
        }
    }

    async fn write_notes(&mut self) {
        if !self.notes.is_empty() && self.store.append_log_notes(&self.notes).await.is_ok() {
            self.notes.clear();
        }
    }
}
