//! Adds many rows to a table.

mod enum_errors;
mod table;

use table::Column;
pub use table::Table;

use super::convert::{Cell, TargetSettings, convert, is_enum_error};
use super::driver::Session;
use super::statement::{MAX_PARAMS, Param, Part, Purpose};
use crate::{Dialect, Fault};

const BATCH_ROWS: usize = 1_000;
/// This is below the smallest packet limit that MySQL has had by default since 5.7.
const BATCH_BYTES: usize = 1 << 20;

/// Rows that fit some columns of a table, and wait to be inserted with one statement.
pub struct Batch {
    /// The table and its columns in SQL, as in `"schema"."table" ("a", "b")`.
    heading: String,
    /// The columns to fill. There is at least one.
    columns: Vec<Column>,
    settings: TargetSettings,
    rows: Vec<Vec<Param>>,
    bytes: usize,
    /// How many of the values in `rows` are the error value of a MySQL `enum`.
    enum_errors: usize,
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
        let cells = row.iter().zip(&self.columns);
        self.enum_errors += cells.filter(|(cell, column)| is_enum_error(cell, &column.kind)).count();
        self.rows.push(params);
        Ok(())
    }

    /// Whether no row has been added since the batch was last inserted.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Whether the batch must be inserted before it takes another row.
    pub fn is_full(&self) -> bool {
        let max_rows = (MAX_PARAMS / self.columns.len()).min(BATCH_ROWS);
        self.rows.len() >= max_rows || self.bytes >= BATCH_BYTES || self.enum_errors >= enum_errors::MAX_PER_BATCH
    }

    /// Inserts the rows, which leaves the batch empty.
    pub(super) async fn insert(&mut self, session: &mut Session) -> Result<(), Fault> {
        let rows = std::mem::take(&mut self.rows);
        let error_values = std::mem::take(&mut self.enum_errors);
        self.bytes = 0;
        match self.settings.dialect {
            _ if rows.is_empty() => Ok(()),
            Dialect::Postgres => session.copy(&format!("COPY {} FROM STDIN", self.heading), copy_text(rows)).await,
            Dialect::MySql if error_values > 0 => {
                enum_errors::insert(session, &self.values(rows), error_values, &self.columns).await
            }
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
        Param::Null | Param::Bool(_) | Param::Integer(_) | Param::Number(_) => size_of::<i64>(),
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
            for c in value.chars() {
                match c {
                    '\\' => text += "\\\\",
                    '\t' => text += "\\t",
                    '\n' => text += "\\n",
                    '\r' => text += "\\r",
                    _ => text.push(c),
                }
            }
        }
        text.push('\n');
    }
    text
}
