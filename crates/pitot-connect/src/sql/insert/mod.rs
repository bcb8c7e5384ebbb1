//! Adds many rows to a table.

mod table;

use table::Column;
pub use table::Table;

use super::convert::{Cell, Settings, convert};
use super::driver::Session;
use super::statement::{MAX_PARAMS, Param, Part, Purpose};
use crate::{Dialect, Fault};

const BATCH_ROWS: usize = 1_000;
/// Below the smallest packet limit that MySQL has had by default since 5.7.
const BATCH_BYTES: usize = 1 << 20;

/// Rows that fit some columns of a table, and wait to be inserted with one statement.
pub struct Batch {
    /// As in `"schema"."table" ("a", "b")`.
    heading: String,
    /// Never empty.
    columns: Vec<Column>,
    settings: Settings,
    rows: Vec<Vec<Param>>,
    bytes: usize,
}

impl Batch {
    /// Adds a row, unless a column would change its value. The fault then names the column, the value and the cause.
    pub fn push(&mut self, row: &[Cell]) -> Result<(), Fault> {
        if row.len() != self.columns.len() {
            let found = row.len();
            let wanted = self.columns.len();
            return Err(Fault::permanent(format!(
                "it has {found} values for the {wanted} columns of {}",
                self.heading
            )));
        }
        let mut params = Vec::with_capacity(row.len());
        for (cell, column) in row.iter().zip(&self.columns) {
            let param = convert(cell, &column.kind, self.settings);
            params.push(param.map_err(|cause| Fault::permanent(format!("column {:?}: {cause}", column.name)))?);
        }
        self.bytes += params.iter().map(size).sum::<usize>();
        self.rows.push(params);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Whether the batch must be inserted before it takes another row.
    pub fn is_full(&self) -> bool {
        self.rows.len() >= (MAX_PARAMS / self.columns.len()).min(BATCH_ROWS) || self.bytes >= BATCH_BYTES
    }

    /// Inserts the rows, which leaves the batch empty.
    pub(super) async fn insert(&mut self, session: &mut Session) -> Result<(), Fault> {
        let rows = std::mem::take(&mut self.rows);
        self.bytes = 0;
        match self.settings.dialect {
            _ if rows.is_empty() => Ok(()),
            Dialect::Postgres => session.copy(&format!("COPY {} FROM STDIN", self.heading), copy_text(rows)).await,
            Dialect::MySql | Dialect::Sqlite => session.rows(&self.values(rows)).await.map(drop),
        }
    }

    fn values(&self, batch: Vec<Vec<Param>>) -> Part {
        let mut part = Part::new(format!("INSERT INTO {} VALUES ", self.heading), Purpose::Change);
        for (index, row) in batch.into_iter().enumerate() {
            part.sql += if index == 0 { "(" } else { ",(" };
            for (index, param) in row.into_iter().enumerate() {
                part.sql += if index == 0 { "" } else { "," };
                part.bind(param);
            }
            part.sql += ")";
        }
        part
    }
}

fn size(param: &Param) -> usize {
    match param {
        Param::Text(text) => text.len(),
        Param::Bytes(bytes) => bytes.len(),
        _ => size_of::<i64>(),
    }
}

fn copy_text(batch: Vec<Vec<Param>>) -> String {
    let mut text = String::new();
    for row in batch {
        for (index, param) in row.iter().enumerate() {
            text += if index == 0 { "" } else { "\t" };
            let Some(value) = param.text() else {
                text += "\\N";
                continue;
            };
            value.chars().for_each(|c| match c {
                '\\' => text += "\\\\",
                '\t' => text += "\\t",
                '\n' => text += "\\n",
                '\r' => text += "\\r",
                _ => text.push(c),
            });
        }
        text.push('\n');
    }
    text
}
