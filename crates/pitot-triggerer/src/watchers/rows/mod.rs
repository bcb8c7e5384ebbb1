//! Watches a query for new rows.
//!
//! Rows commit in another order than their cursors rise, so `cursor > last` would lose some. Instead every round reads
//! all rows from a floor, and the watch's memory tells which are new. The floor rises to a cursor value only once
//! `lookback` has passed since that was seen and, on PostgreSQL, every transaction that was open then has ended.

mod reader;

use std::collections::VecDeque;
use std::time::Duration;

use futures::future::BoxFuture;
use pitot_connect::{Database, Fault};
use pitot_model::definition::{Cursor, SqlWatch};
use pitot_model::time;
use reader::{Mode, Reader, RowsRead};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::source::WatchedSource;
use super::sql::prompts;
use super::watch_memory::WatchMemory;
use super::watcher::{RoundReport, Watcher};
use crate::poller::topic;

const WINDOW: &str = "window";
/// How many of the newest rows that exist at the watch's creation are read, to find late commits among them.
const BASELINE_ROWS: usize = 10_000;
/// A first read that comes later than this may mistake new rows for existing ones, so it records a warning.
const LATE_BASELINE: Duration = Duration::from_secs(30);

/// The cursor values between which rows are remembered one by one.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Window {
    /// The connection and column that the values belong to.
    of: String,
    floor: Option<Value>,
    top: Option<Value>,
    /// A digest of the columns' names. When they change, so does what is remembered of every row.
    shape: Option<String>,
}

impl Window {
    fn notes(&self, watch_memory: &WatchMemory) -> Vec<(String, String)> {
        vec![(WINDOW.to_owned(), serde_json::json!(self).to_string()), watch_memory.baseline_note()]
    }
}

/// A value that the floor may rise to.
struct Step {
    cursor: Value,
    seen_at: Instant,
    /// The id of the first transaction that had not begun. Earlier ones may still add rows below `cursor`.
    next_transaction: Option<u64>,
}

struct Watching<'a> {
    reader: Reader<'a>,
    steps: VecDeque<Step>,
    has_failed: bool,
}

/// A watch of a query that has a cursor column.
pub struct RowsWatch {
    pub sql: SqlWatch,
    pub cursor: Cursor,
}

impl RowsWatch {
    async fn run<'a>(&'a self, watcher: &'a Watcher, watch_memory: WatchMemory<'a>) {
        let Self { sql, cursor } = self;
        watcher.seeks(format!("new rows by {} from {}: {}", cursor.column, sql.conn, sql.query.trim()));
        let endpoint = watcher.services.endpoint("sql", sql.conn.clone());
        let reader = Reader { watcher, sql, cursor, watch_memory, endpoint };
        let watching = Mutex::new(Watching { reader, steps: VecDeque::new(), has_failed: false });
        let round = || async {
            let mut watching = watching.lock().await;
            let outcome = watching.round().await;
            watching.has_failed = outcome.is_err();
            outcome
        };
        watcher.poll(prompts(watcher, sql), round).await;
    }
}

impl WatchedSource for RowsWatch {
    fn watch<'a>(&'a self, watcher: &'a Watcher, watch_memory: WatchMemory<'a>) -> BoxFuture<'a, ()> {
        Box::pin(self.run(watcher, watch_memory))
    }

    fn label_is_partition(&self) -> bool {
        self.sql.partition_column.is_some()
    }
}

impl Watching<'_> {
    async fn round(&mut self) -> Result<RoundReport, Fault> {
        let Reader { watcher, sql, cursor, watch_memory, .. } = &self.reader;
        let database = watcher.services.clients.sql(&sql.conn).await?;
        let stored = watch_memory.recall(WINDOW).await?;
        let window = stored.as_deref().and_then(|json| serde_json::from_str(json).ok());
        let of = format!("{}.{}", sql.conn, cursor.column);
        let mut window = window.filter(|window: &Window| window.of == of).unwrap_or(Window { of, ..Window::default() });
        if watch_memory.needs_baseline().await? || (window.top.is_some() && watch_memory.was_edited().await?) {
            window = self.baseline(&database, window).await?;
        }

        // The oldest open transaction is read before the rows, so that the rows include all that earlier ones wrote.
        let oldest_open =
            if self.steps.is_empty() { None } else { database.transaction_horizon().await?.map(|(oldest, _)| oldest) };
        let is_safe = |step: &&Step| step.seen_at.elapsed() >= cursor.lookback && step.next_transaction <= oldest_open;
        let safe_steps = self.steps.iter().take_while(is_safe).count();
        let mut rows_read = self.read_from_floor(&database, &window).await?;
        if rows_read.is_reshaped {
            window = self.baseline(&database, window).await?;
            rows_read = self.read_from_floor(&database, &window).await?;
        }

        let RowsRead { last, shape, present, mut inventory, .. } = rows_read;
        let floor = self.steps.drain(..safe_steps).next_back().map(|step| step.cursor).or(window.floor.clone());
        let moved =
            Window { floor, top: last.or(window.top.clone()), shape: shape.or(window.shape.clone()), ..window.clone() };
        let highest_step = self.steps.back().map(|step| &step.cursor).or(moved.floor.as_ref());
        if let Some(top) = moved.top.clone().filter(|top| Some(top) != highest_step) {
            let next_transaction = database.transaction_horizon().await?.map(|(_, next)| next);
            self.steps.push_back(Step { cursor: top, seen_at: Instant::now(), next_transaction });
        }
        if moved != window || watch_memory.recall(WINDOW).await? != stored {
            watch_memory.record(Vec::new(), moved.notes(watch_memory)).await;
        }
        if moved.floor != window.floor {
            // What this round did not see lies below the floor that it read from.
            watch_memory.forget(|key| !present.contains(&topic(key))).await?;
        }
        let (_, trouble) = inventory.end(watch_memory, |_| false).await?;
        let seen = moved.top.map_or("no rows".to_owned(), |top| format!("rows up to {} = {top}", cursor.column));
        Ok(RoundReport { seen, trouble, requests: 1, unreadable: None })
    }

    async fn read_from_floor(&self, database: &Database, window: &Window) -> Result<RowsRead, Fault> {
        self.reader.read(database, window.floor.as_ref().map(|floor| (">=", floor)), "ASC", Mode::Emit(window)).await
    }

    /// Remembers existing rows without events. After an edit, those are the rows up to the top that had been seen.
    async fn baseline(&self, database: &Database, old: Window) -> Result<Window, Fault> {
        let Reader { watcher, cursor, watch_memory, .. } = &self.reader;
        let bound = old.top.as_ref().map(|top| ("<=", top));
        let order = format!("DESC LIMIT {BASELINE_ROWS}");
        let rows_read = match self.reader.read(database, bound, &order, Mode::Remember).await {
            // The table does not exist yet, so every row that it will have is new.
            Err(fault) if old.top.is_none() && is_about_a_missing_table(&fault) => RowsRead::default(),
            outcome => outcome?,
        };
        let floor = rows_read.last.filter(|_| rows_read.rows >= BASELINE_ROWS);
        if let Some(floor) = &floor {
            // The limit may have cut through the rows that share the floor's value.
            self.reader.read(database, Some(("=", floor)), "ASC", Mode::Remember).await?;
        }
        let is_late = self.has_failed || time::between(watcher.since, time::now()) > LATE_BASELINE;
        if let Some(top) = rows_read.first.filter(|_| old.top.is_none() && is_late) {
            let since = time::show(watcher.since);
            let column = &cursor.column;
            let skipped = format!("rows up to {column} = {top} count as existing, and gave no event");
            watch_memory.warn(&format!("the watch dates from {since} but could first be read now, so {skipped}")).await;
        }
        let window = Window { floor, shape: rows_read.shape, ..old };
        watch_memory.record(Vec::new(), window.notes(watch_memory)).await;
        Ok(window)
    }
}

fn is_about_a_missing_table(fault: &Fault) -> bool {
    let says = |words: &[&str]| words.iter().all(|word| fault.message.contains(word));
    says(&["relation \"", "does not exist"]) || says(&["Table '", "doesn't exist"]) || says(&["no such table"])
}
