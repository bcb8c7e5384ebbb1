//! Gathers rows into batches for a table.

use pitot_connect::{Fault, Transaction};
use serde_json::Value;

const BATCH_ROWS: usize = 1_000;
const BATCH_BYTES: usize = 4 * 1024 * 1024;

pub struct Loader {
    transaction: Transaction,
    table: String,
    /// Empty for all of the table's, in order.
    columns: Vec<String>,
    batch: Vec<Vec<Value>>,
    bytes: usize,
    /// Where in the source the batch lies, for errors: a `line` or `row`, the first and the last.
    place: (&'static str, u64, u64),
    pub added: u64,
}

impl Loader {
    pub fn new(transaction: Transaction, table: String) -> Self {
        Self { transaction, table, columns: Vec::new(), batch: Vec::new(), bytes: 0, place: ("row", 0, 0), added: 0 }
    }

    /// For the rows that follow, whose numbers count the `unit`.
    pub async fn use_columns(&mut self, unit: &'static str, columns: Vec<String>) -> Result<(), Fault> {
        self.flush().await?;
        (self.place.0, self.columns) = (unit, columns);
        Ok(())
    }

    pub async fn add(&mut self, number: u64, row: Vec<Value>) -> Result<(), Fault> {
        if self.batch.is_empty() {
            self.place.1 = number;
        }
        self.place.2 = number;
        self.bytes += row.iter().map(size).sum::<usize>();
        self.added += 1;
        self.batch.push(row);
        if self.batch.len() >= BATCH_ROWS || self.bytes >= BATCH_BYTES { self.flush().await } else { Ok(()) }
    }

    pub async fn flush(&mut self) -> Result<(), Fault> {
        if self.batch.is_empty() {
            return Ok(());
        }
        self.transaction.insert(&self.table, &self.columns, &self.batch).await.map_err(|fault| match self.place {
            (unit, first, last) if first == last => fault.context(format_args!("{unit} {first}")),
            (unit, first, last) => fault.context(format_args!("{unit}s {first} to {last}")),
        })?;
        self.batch.clear();
        self.bytes = 0;
        Ok(())
    }

    /// Gives the number of rows.
    pub async fn commit(mut self) -> Result<u64, Fault> {
        self.flush().await?;
        self.transaction.commit().await.map(|()| self.added)
    }
}

/// Roughly, in memory.
fn size(value: &Value) -> usize {
    let inner = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(map) => map.iter().map(|(key, item)| key.len() + size(item)).sum(),
        _ => 0,
    };
    size_of::<Value>() + inner
}
