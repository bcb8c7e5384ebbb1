//! Reads a query's rows in the order of their cursors, and records those that the watch's memory lacks.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use pitot_connect::{Database, Fault, Statement};
use pitot_model::definition::{Cursor, SqlWatch};
use pitot_model::text::Piece;
use pitot_model::{JsonMap, digest};
use serde_json::{Value, json};

use super::Window;
use crate::endpoint::Endpoint;
use crate::poller::topic;
use crate::watchers::inventory::Inventory;
use crate::watchers::sql::{cell_text, column};
use crate::watchers::watch_memory::{Finding, Identity, Unknown, WatchMemory};
use crate::watchers::watcher::Watcher;

const PAGE: usize = 1_000;
const PAGE_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Reader<'a> {
    pub watcher: &'a Watcher,
    pub sql: &'a SqlWatch,
    pub cursor: &'a Cursor,
    pub watch_memory: WatchMemory<'a>,
    pub endpoint: Arc<Endpoint>,
}

#[derive(Clone, Copy)]
pub enum Mode<'a> {
    Remember,
    Emit(&'a Window),
}

#[derive(Default)]
pub struct RowsRead {
    pub rows: usize,
    /// The cursors of the first and the last row.
    pub first: Option<Value>,
    pub last: Option<Value>,
    pub shape: Option<String>,
    /// Whether the columns differ from the window's, in which case nothing was recorded.
    pub is_reshaped: bool,
    /// A hash of each key that the rows are remembered under.
    pub present: HashSet<u64>,
    pub inventory: Inventory,
    /// How many rows with each digest have been read that share the last cursor value.
    duplicates: HashMap<String, u32>,
}

struct Row {
    cells: JsonMap,
    /// The key that is remembered once any row has had this cursor value.
    cursor_key: String,
    key: String,
    /// Whether no other row has the same cursor value. A change of its other columns then does not make it a new row.
    is_alone: bool,
}

impl Reader<'_> {
    pub async fn read(
        &self,
        database: &Database,
        bound: Option<(&str, &Value)>,
        order: &str,
        mode: Mode<'_>,
    ) -> Result<RowsRead, Fault> {
        let statement = self.statement(database, bound, order)?;
        let read_all = async {
            let rows = database.stream(&statement).map_ok(|row| row.to_object());
            let mut pages = rows.try_chunks(PAGE).map_err(|error| error.1).boxed();
            let mut rows_read = RowsRead::default();
            let too_slow = |_| Fault::transient(format!("the query gave no rows for {} s", PAGE_TIMEOUT.as_secs()));
            // A page's last row is held back, since only the next shows whether it is alone.
            let mut held = Vec::new();
            while let Some(page) = tokio::time::timeout(PAGE_TIMEOUT, pages.try_next()).await.map_err(too_slow)?? {
                rows_read.shape = page.first().map(|row| digest(row.keys().map(String::as_str)));
                if matches!(mode, Mode::Emit(window) if window.shape.is_some() && window.shape != rows_read.shape) {
                    return Ok(RowsRead { is_reshaped: true, ..RowsRead::default() });
                }
                for cells in page {
                    let row = self.identify(cells, held.last_mut(), &mut rows_read)?;
                    held.push(row);
                }
                let complete = held.drain(..held.len() - 1).collect();
                self.record(complete, mode, &mut rows_read).await?;
            }
            self.record(held, mode, &mut rows_read).await?;
            Ok(rows_read)
        };
        self.endpoint.request(read_all).await
    }

    fn statement(&self, database: &Database, bound: Option<(&str, &Value)>, order: &str) -> Result<Statement, Fault> {
        let query = self.sql.query.trim_end().trim_end_matches(';');
        let cursor = format!("watched.{}", database.dialect().quote(&self.cursor.column));
        let mut pieces = vec![Piece::Own(format!("SELECT * FROM (\n{query}\n) watched WHERE {cursor} "))];
        pieces.push(Piece::Own(bound.map_or("IS NOT NULL".to_owned(), |(comparison, _)| format!("{comparison} "))));
        pieces.extend(bound.map(|(_, value)| Piece::Outside { text: cell_text(value), value: value.clone() }));
        pieces.push(Piece::Own(format!(" ORDER BY {cursor} {order}")));
        Statement::new(&pieces, None, database.dialect())
    }

    fn identify(&self, cells: JsonMap, previous: Option<&mut Row>, rows_read: &mut RowsRead) -> Result<Row, Fault> {
        let cursor = column(&cells, &self.cursor.column)?;
        let is_alone = rows_read.last.as_ref() != Some(cursor);
        match previous {
            Some(previous) if !is_alone => previous.is_alone = false,
            _ => rows_read.duplicates.clear(),
        }
        rows_read.rows += 1;
        rows_read.last = Some(cursor.clone());
        rows_read.first.get_or_insert_with(|| cursor.clone());

        let named = self.cursor.key.iter().map(|name| column(&cells, name)).collect::<Result<Vec<_>, _>>()?;
        let content =
            digest([json!(if named.is_empty() { cells.values().collect() } else { named }).to_string().as_str()]);
        // Without a key, rows that are alike in every column are told apart by their number.
        let number = rows_read.duplicates.entry(content.clone()).or_default();
        *number += u32::from(self.cursor.key.is_empty());
        let cursor_key = format!("{} = {}", self.cursor.column, cell_text(cursor));
        let key = format!("{cursor_key} ({content}.{number})");
        rows_read.present.extend([&cursor_key, &key].map(|key| topic(key.as_str())));
        Ok(Row { cells, cursor_key, key, is_alone: is_alone && self.cursor.key.is_empty() })
    }

    async fn record(&self, rows: Vec<Row>, mode: Mode<'_>, rows_read: &mut RowsRead) -> Result<(), Fault> {
        let identity = |key: &String| Identity { key: key.clone(), version: String::new() };
        let top = rows.last().map(|row| column(&row.cells, &self.cursor.column).cloned()).transpose()?;
        let mut compared = self.watch_memory.compare(rows, |row| identity(&row.key)).await?;
        let cursors = HashSet::<_>::from_iter(compared.unknown.iter().map(|unknown| unknown.item.cursor_key.clone()));
        let new_cursors = self.watch_memory.compare(Vec::from_iter(cursors), identity).await?.unknown;
        let is_new_cursor = HashSet::<_>::from_iter(new_cursors.iter().map(|unknown| unknown.item.clone()));

        let mut findings = Vec::new();
        for Unknown { item: row, identity, is_first_version } in compared.unknown {
            let was_updated = row.is_alone && !is_new_cursor.contains(&row.cursor_key);
            let silent = is_first_version && (was_updated || matches!(mode, Mode::Remember));
            let label =
                cell_text(column(&row.cells, self.sql.partition_column.as_ref().unwrap_or(&self.cursor.column))?);
            findings.push(Finding { identity, silent, label, extra: Ok(row.cells) });
        }
        let mut notes = Vec::new();
        if let (Mode::Emit(window), false) = (mode, findings.is_empty()) {
            // The window is committed with the events, so that after an edit no row above its top has had an event.
            notes = Window { top, shape: rows_read.shape.clone(), ..window.clone() }.notes(&self.watch_memory);
        }
        findings.extend(new_cursors.into_iter().map(|cursor| Finding {
            identity: cursor.identity,
            silent: true,
            label: String::new(),
            extra: Ok(JsonMap::new()),
        }));
        compared.rejected.extend(self.watch_memory.record(findings, notes).await);
        rows_read.inventory.rejected(compared.rejected);
        Ok(())
    }
}
