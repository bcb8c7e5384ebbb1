//! Watches a query for new rows.
//!
//! Rows commit in another order than their cursors rise, so `cursor > last` would lose some. Instead every round reads
//! all rows from a floor, and the ledger tells which are new. The floor rises to a cursor value only once `lookback`
//! has passed since that was seen and, on PostgreSQL, every transaction that was open then has ended.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt};
use pitot_connect::{Database, Fault, Statement};
use pitot_core::definition::{Cursor, SqlWatch};
use pitot_core::text::Piece;
use pitot_core::{JsonMap, digest};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::census::Census;
use super::ledger::{Identity, Ledger, News};
use super::value::poll;
use super::watcher::{Round, Watcher};
use crate::endpoint::Endpoint;
use crate::lasting;
use crate::poller::topic;

const WINDOW: &str = "window";
const PAGE: usize = 1_000;
/// Of the rows that exist when the watch is created, so many of the newest are read, to find late commits among them.
const BASELINE_ROWS: usize = 10_000;
const PAGE_TIMEOUT: Duration = Duration::from_secs(120);
const LISTEN_RETRY: Duration = Duration::from_secs(5);

/// The cursor values between which rows are remembered one by one.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Window {
    /// The connection and column that the values belong to.
    of: String,
    floor: Option<Value>,
    top: Option<Value>,
}

/// A value that the floor may rise to.
struct Step {
    cursor: Value,
    seen_at: Instant,
    /// Transactions below this may still add rows under it.
    next_transaction: Option<u64>,
}

struct Watching<'a> {
    watcher: &'a Watcher,
    sql: &'a SqlWatch,
    cursor: &'a Cursor,
    ledger: Ledger<'a>,
    endpoint: Arc<Endpoint>,
    steps: VecDeque<Step>,
}

pub async fn watch(watcher: Arc<Watcher>, sql: SqlWatch) {
    let (ledger, cursor) = match (Ledger::new(&watcher, sql.partition_column.is_some()), &sql.cursor) {
        (Ok(ledger), Some(cursor)) => (ledger, cursor),
        (ledger, _) => {
            return watcher.give_up(ledger.err().unwrap_or_else(|| lasting("the watch has no cursor"))).await;
        }
    };
    watcher.seeks(format!("new rows by {} from {}: {}", cursor.column, sql.conn, sql.query.trim()));
    let endpoint = watcher.services.endpoint("sql", sql.conn.clone());
    let watching =
        Mutex::new(Watching { watcher: &watcher, sql: &sql, cursor, ledger, endpoint, steps: VecDeque::new() });
    poll(&watcher, prompts(&watcher, &sql), || async { watching.lock().await.round().await }).await;
}

/// Yields for each NOTIFY on the watch's channel. Polling goes on regardless, and shows what is wrong with the connection.
pub fn prompts<'a>(watcher: &'a Watcher, sql: &'a SqlWatch) -> impl Stream<Item = ()> + Send + 'a {
    async_stream::stream! {
        while let Some(channel) = &sql.listen {
            if let Ok(database) = watcher.services.clients.sql(&sql.conn).await
                && let Ok(notifications) = database.listen(channel)
            {
                for await () in notifications {
                    yield;
                }
            }
            tokio::time::sleep(LISTEN_RETRY).await;
        }
    }
}

pub fn column<'a>(row: &'a JsonMap, name: &str) -> Result<&'a Value, Fault> {
    let folded = || row.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value);
    let known = || Vec::from_iter(row.keys().map(String::as_str)).join(", ");
    row.get(name).or_else(folded).ok_or_else(|| lasting(format!("the query gives no column {name}, only {}", known())))
}

pub fn cell_text(cell: &Value) -> String {
    match cell {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl Watching<'_> {
    async fn round(&mut self) -> Result<Round, Fault> {
        let database = self.watcher.services.clients.sql(&self.sql.conn).await?;
        let stored = self.ledger.recall(WINDOW).await?;
        let of = format!("{}.{}", self.sql.conn, self.cursor.column);
        let window = stored.as_deref().and_then(|json| serde_json::from_str::<Window>(json).ok());
        let mut window = window.filter(|window| window.of == of).unwrap_or(Window { of, ..Window::default() });
        if self.ledger.needs_baseline().await? || (window.top.is_some() && self.ledger.was_edited().await?) {
            window = self.baseline(&database, window).await?;
        }

        // Asked before the rows, so that the rows include all that these ended transactions wrote.
        let oldest_open =
            if self.steps.is_empty() { None } else { database.transaction_horizon().await?.map(|(oldest, _)| oldest) };
        let is_safe =
            |step: &&Step| step.seen_at.elapsed() >= self.cursor.lookback && step.next_transaction <= oldest_open;
        let safe_steps = self.steps.iter().take_while(is_safe).count();
        let mut census = Census::new();
        let bound = window.floor.as_ref().map(|floor| (">=", floor));
        let (top, present) = self.read(&database, self.statement(bound, "ASC")?, Some(&window), &mut census).await?;

        let mut moved = Window { top: top.or(window.top.clone()), ..window.clone() };
        moved.floor = self.steps.drain(..safe_steps).next_back().map(|step| step.cursor).or(moved.floor);
        if let Some(top) = moved
            .top
            .clone()
            .filter(|top| Some(top) != self.steps.back().map(|step| &step.cursor).or(moved.floor.as_ref()))
        {
            let next_transaction = database.transaction_horizon().await?.map(|(_, next)| next);
            self.steps.push_back(Step { cursor: top, seen_at: Instant::now(), next_transaction });
        }
        if moved != window || self.ledger.recall(WINDOW).await? != stored {
            self.ledger.record(Vec::new(), self.notes(&moved)?).await;
        }
        if moved.floor != window.floor {
            // What this round did not see lies below the floor that it read from.
            self.ledger.forget(|key| !present.contains(&topic(key))).await?;
        }
        let (_, trouble) = census.end(&self.ledger, |_| false).await?;
        let seen = moved.top.map_or("no rows".to_owned(), |top| format!("rows up to {} = {top}", self.cursor.column));
        Ok(Round { seen, trouble, requests: 1 })
    }

    /// Remembers existing rows without events. After an edit, those are the rows up to the top that had been seen.
    async fn baseline(&mut self, database: &Database, old: Window) -> Result<Window, Fault> {
        let newest = self.statement(old.top.as_ref().map(|top| ("<=", top)), &format!("DESC LIMIT {BASELINE_ROWS}"))?;
        let floor = match self.read(database, newest, None, &mut Census::new()).await {
            Ok((oldest, present)) => oldest.filter(|_| present.len() >= BASELINE_ROWS),
            // Then every row that the table will have is new.
            Err(fault) if old.top.is_none() && is_about_a_missing_table(&fault) => None,
            Err(fault) => return Err(fault),
        };
        if let Some(floor) = &floor {
            // The limit may have cut through the rows that share the floor's value.
            self.read(database, self.statement(Some(("=", floor)), "ASC")?, None, &mut Census::new()).await?;
        }
        let window = Window { floor, ..old };
        self.ledger.record(Vec::new(), self.notes(&window)?).await;
        Ok(window)
    }

    fn notes(&self, window: &Window) -> Result<Vec<(String, String)>, Fault> {
        Ok(vec![(WINDOW.to_owned(), serde_json::to_string(window).map_err(lasting)?), self.ledger.baseline_note()])
    }

    fn statement(&self, bound: Option<(&str, &Value)>, order: &str) -> Result<Statement, Fault> {
        let dialect = self.watcher.services.clients.dialect(&self.sql.conn)?;
        let (query, cursor) = (
            self.sql.query.trim_end().trim_end_matches(';'),
            format!("pitot_rows.{}", dialect.quote(&self.cursor.column)),
        );
        let mut pieces = vec![Piece::Own(format!("SELECT * FROM (\n{query}\n) pitot_rows WHERE {cursor} "))];
        match bound {
            Some((comparison, value)) => {
                pieces.extend([
                    Piece::Own(format!("{comparison} ")),
                    Piece::Outside { text: cell_text(value), value: value.clone() },
                ]);
            }
            None => pieces.push(Piece::Own("IS NOT NULL".to_owned())),
        }
        pieces.push(Piece::Own(format!(" ORDER BY {cursor} {order}")));
        Statement::new(&pieces, None, dialect)
    }

    /// Records the rows that are new: as events within a `window`, and silently without one.
    /// Gives the last row's cursor, and a hash of each row's key.
    async fn read(
        &self,
        database: &Database,
        statement: Statement,
        window: Option<&Window>,
        census: &mut Census,
    ) -> Result<(Option<Value>, HashSet<u64>), Fault> {
        let reading = async {
            let mut pages = database
                .stream(&statement)
                .map_ok(|row| row.to_object())
                .try_chunks(PAGE)
                .map_err(|error| error.1)
                .boxed();
            let (mut last, mut present, mut twins) = (None, HashSet::new(), std::collections::HashMap::new());
            let too_slow = |_| Fault::passing(format!("the query gave no rows for {} s", PAGE_TIMEOUT.as_secs()));
            while let Some(rows) = tokio::time::timeout(PAGE_TIMEOUT, pages.try_next()).await.map_err(too_slow)?? {
                let mut identified = Vec::new();
                for row in rows {
                    let cursor = column(&row, &self.cursor.column)?;
                    if last.as_ref() != Some(cursor) {
                        (last, twins) = (Some(cursor.clone()), Default::default());
                    }
                    // Rows that are alike in every column are told apart by their number.
                    let content = self.content(&row)?;
                    let number: &mut u32 = twins.entry(content.clone()).or_default();
                    *number += u32::from(self.cursor.key.is_empty());
                    let key = format!("{content}.{number}");
                    present.insert(topic(key.as_str()));
                    identified.push((key, row));
                }
                let reached = window.map(|window| Window { top: last.clone(), ..window.clone() });
                census.rejected(self.take(identified, reached).await?);
            }
            Ok((last, present))
        };
        self.endpoint.request(reading).await
    }

    fn content(&self, row: &JsonMap) -> Result<String, Fault> {
        let named = self.cursor.key.iter().chain([&self.cursor.column]).map(|name| column(row, name));
        let cells =
            if self.cursor.key.is_empty() { row.values().collect() } else { named.collect::<Result<Vec<_>, _>>()? };
        Ok(digest([serde_json::json!(cells).to_string().as_str()]))
    }

    /// `reached` is committed with the events, so that an edit can never find events above the top.
    async fn take(&self, rows: Vec<(String, JsonMap)>, reached: Option<Window>) -> Result<Vec<String>, Fault> {
        let mut compared =
            self.ledger.compare(rows, |(key, _)| Identity { key: key.clone(), version: String::new() }).await?;
        let mut news = Vec::new();
        for unknown in compared.unknown {
            let (_, row) = unknown.item;
            let label = cell_text(column(&row, self.sql.partition_column.as_ref().unwrap_or(&self.cursor.column))?);
            news.push(News {
                identity: unknown.identity,
                silent: reached.is_none() && unknown.is_first_version,
                label,
                extra: Ok(row),
            });
        }
        let notes = reached.filter(|_| !news.is_empty()).map(|window| self.notes(&window)).transpose()?;
        compared.rejected.extend(self.ledger.record(news, notes.unwrap_or_default()).await);
        Ok(compared.rejected)
    }
}

fn is_about_a_missing_table(fault: &Fault) -> bool {
    let says = |words: &[&str]| words.iter().all(|word| fault.message.contains(word));
    says(&["relation \"", "does not exist"]) || says(&["Table '", "doesn't exist"]) || says(&["no such table"])
}
