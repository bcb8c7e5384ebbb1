//! Lets the tasks of a run share one read of its large events and outputs.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use pitot_model::Shared;
use pitot_model::definition::Dag;
use tokio::sync::OnceCell;

use crate::Result;

/// How long data stays after it was last asked for, if its run has many tasks. It bridges the gaps between those tasks.
const KEPT_FOR: Duration = Duration::from_secs(5);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// Data that no task holds is dropped before another read, if all of it together was stored in more bytes than this.
const IDLE_BYTES: u64 = 64 * 1024 * 1024;
/// An entry counts as at least this many bytes, which bounds the number of entries.
const LEAST_BYTES: u64 = 64 * 1024;
const MANY_TASKS: usize = 16;

/// The result of one read.
pub(crate) struct Loaded<T> {
    /// `None` if the store has nothing.
    pub data: Option<Shared<T>>,
    /// The size of the data in the store.
    pub bytes: u64,
}

impl<T> Clone for Loaded<T> {
    fn clone(&self) -> Self {
        Self { data: self.data.clone(), bytes: self.bytes }
    }
}

/// Results by key. A key must name data that never changes.
pub(crate) struct SharedReads<K, T>(Mutex<State<K, T>>);

struct State<K, T> {
    entries: HashMap<K, Entry<T>>,
    has_sweeper: bool,
}

struct Entry<T> {
    cell: Arc<OnceCell<Loaded<T>>>,
    kept_until: Instant,
}

impl<T> Entry<T> {
    /// Whether the data is being read, or a task holds it.
    fn is_in_use(&self) -> bool {
        let data = self.cell.get().and_then(|loaded| loaded.data.as_ref());
        Arc::strong_count(&self.cell) > 1 || data.is_some_and(Shared::has_clones)
    }

    fn bytes(&self) -> u64 {
        self.cell.get().map_or(0, |loaded| loaded.bytes).max(LEAST_BYTES)
    }

    /// Notes that a run of `dag` has asked for the data.
    fn renew(&mut self, dag: &Dag) {
        if dag.tasks.len() >= MANY_TASKS || dag.tasks.iter().any(|task| task.expand.is_some()) {
            self.kept_until = Instant::now() + KEPT_FOR;
        }
    }
}

impl<K, T> State<K, T> {
    fn make_room(&mut self) {
        let now = Instant::now();
        let idle = self.entries.values().filter(|entry| !entry.is_in_use() && entry.kept_until > now);
        let has_room = idle.map(Entry::bytes).sum::<u64>() <= IDLE_BYTES;
        self.entries.retain(|_, entry| entry.is_in_use() || (has_room && entry.kept_until > now));
    }

    fn drop_expired(&mut self) {
        let now = Instant::now();
        self.entries.retain(|_, entry| entry.is_in_use() || entry.kept_until > now);
    }
}

impl<K, T> Default for SharedReads<K, T> {
    fn default() -> Self {
        Self(Mutex::new(State { entries: HashMap::new(), has_sweeper: false }))
    }
}

impl<K: Eq + Hash + Send + 'static, T: Send + Sync + 'static> SharedReads<K, T> {
    fn lock(&self) -> MutexGuard<'_, State<K, T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns what has been read under `key`, for a run of `dag`.
    pub fn find(&self, key: &K, dag: &Dag) -> Option<Loaded<T>> {
        let mut state = self.lock();
        let entry = state.entries.get_mut(key)?;
        entry.renew(dag);
        entry.cell.get().cloned()
    }

    /// Like [`Self::find`], but awaits `read` if nothing is found. Of several callers with one key, only one reads.
    pub async fn find_or_read(
        self: &Arc<Self>,
        key: K,
        dag: &Dag,
        read: impl Future<Output = Result<Loaded<T>>>,
    ) -> Result<Loaded<T>> {
        let cell = self.cell(key, dag);
        let loaded = cell.get_or_try_init(|| read).await?;
        Ok(loaded.clone())
    }

    fn cell(self: &Arc<Self>, key: K, dag: &Dag) -> Arc<OnceCell<Loaded<T>>> {
        let mut state = self.lock();
        if !state.entries.contains_key(&key) {
            state.make_room();
        }
        if !std::mem::replace(&mut state.has_sweeper, true) {
            tokio::spawn(Self::sweep_until_empty(Arc::downgrade(self)));
        }
        let new = || Entry { cell: Arc::new(OnceCell::new()), kept_until: Instant::now() };
        let entry = state.entries.entry(key).or_insert_with(new);
        entry.renew(dag);
        entry.cell.clone()
    }

    async fn sweep_until_empty(reads: Weak<Self>) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            if !reads.upgrade().is_some_and(|reads| reads.sweep()) {
                return;
            }
        }
    }

    /// Drops what has expired, and returns whether another sweep must follow.
    fn sweep(&self) -> bool {
        let mut state = self.lock();
        state.drop_expired();
        state.has_sweeper = !state.entries.is_empty();
        state.has_sweeper
    }
}
