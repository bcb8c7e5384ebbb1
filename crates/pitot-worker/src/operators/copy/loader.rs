//! Sends rows to a table in batches, and says where in the source a refused row stands.

use pitot_connect::{Batch, Cell, Fault, Table, Transaction};

pub struct Loader {
    transaction: Transaction,
    table: Table,
    batch: Batch,
    /// What the source's numbers count: `line` or `row`.
    unit: &'static str,
    /// The numbers of the batch's first and last rows.
    first: u64,
    last: u64,
    /// How many rows have been added, including those that are not yet inserted.
    pub added: u64,
}

impl Loader {
    pub async fn open(mut transaction: Transaction, table: &str, unit: &'static str) -> Result<Self, Fault> {
        let table = transaction.table(table).await?;
        let batch = table.batch(&[])?;
        Ok(Self { transaction, table, batch, unit, first: 0, last: 0, added: 0 })
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Sets the columns of the rows that follow. An empty list means all of the table's columns, in order.
    pub async fn use_columns(&mut self, columns: &[String]) -> Result<(), Fault> {
        self.flush().await?;
        self.batch = self.table.batch(columns)?;
        Ok(())
    }

    pub async fn add(&mut self, number: u64, row: Vec<Cell>) -> Result<(), Fault> {
        if self.batch.is_empty() {
            self.first = number;
        }
        self.last = number;
        self.batch.push(&row).map_err(|fault| fault.context(format_args!("{} {number}", self.unit)))?;
        self.added += 1;
        if self.batch.is_full() { self.flush().await } else { Ok(()) }
    }

    pub async fn flush(&mut self) -> Result<(), Fault> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let inserted = self.transaction.insert(&mut self.batch).await;
        inserted.map_err(|fault| match self.first == self.last {
            true => fault.context(format_args!("{} {}", self.unit, self.first)),
            false => fault.context(format_args!("{}s {} to {}", self.unit, self.first, self.last)),
        })
    }

    /// Inserts the remaining rows, commits, and returns the number of rows copied.
    pub async fn commit(mut self) -> Result<u64, Fault> {
        self.flush().await?;
        self.transaction.commit().await.map(|()| self.added)
    }
}
