//! Adds many rows to a table.

use serde_json::Value;

use super::convert::{Kind, convert};
use super::driver::Session;
use super::row::Row;
use super::statement::{MAX_PARAMS, Param, Part, Purpose};
use crate::{Dialect, Fault};

const BATCH_ROWS: usize = 1_000;
/// Below the smallest packet limit that MySQL has had by default since 5.7.
const BATCH_BYTES: usize = 1 << 20;
const POSTGRES_COLUMNS: &str = "SELECT attname, CASE typcategory WHEN 'S' THEN 'text' WHEN 'E' THEN 'enum' \
    ELSE format_type(coalesce(nullif(typbasetype, 0), atttypid), NULL) END \
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid WHERE attnum > 0 AND NOT attisdropped AND attrelid = ";

/// A table, and the columns to fill.
pub(super) struct Target {
    asked: (String, Vec<String>),
    dialect: Dialect,
    /// As in `"schema"."table" ("a", "b")`.
    heading: String,
    kinds: Vec<Kind>,
}

impl Target {
    pub async fn find(session: &mut Session, dialect: Dialect, table: &str, columns: &[String]) -> Result<Self, Fault> {
        let names = name_parts(table)?;
        let quoted = names.iter().map(|name| dialect.quote(name)).collect::<Vec<_>>().join(".");
        let rows = session.rows(&catalog_query(dialect, &names, &quoted)).await?;
        let text = |row: &Row, index| row.values.get(index).and_then(Value::as_str).unwrap_or_default().to_owned();
        let known: Vec<(String, Kind)> = rows.iter().map(|row| (text(row, 0), Kind::of(&text(row, 1)))).collect();
        if known.is_empty() {
            return Err(Fault::lasting(format!("no such table: {table}")));
        }
        let find = |name: &String| {
            let exact = known.iter().find(|(column, _)| column == name);
            exact.or_else(|| known.iter().find(|(column, _)| column.eq_ignore_ascii_case(name))).ok_or_else(|| {
                let all = known.iter().map(|(column, _)| column.as_str()).collect::<Vec<_>>().join(", ");
                Fault::lasting(format!("the table {table} has no column {name:?}; it has {all}"))
            })
        };
        let chosen = if columns.is_empty() {
            known.iter().collect()
        } else {
            columns.iter().map(find).collect::<Result<Vec<_>, _>>()?
        };
        let list = chosen.iter().map(|(name, _)| dialect.quote(name)).collect::<Vec<_>>().join(", ");
        let kinds = chosen.iter().map(|(_, kind)| *kind).collect();
        Ok(Self { asked: (table.into(), columns.into()), dialect, heading: format!("{quoted} ({list})"), kinds })
    }

    pub fn is_for(&self, table: &str, columns: &[String]) -> bool {
        self.asked.0 == table && self.asked.1 == columns
    }

    pub async fn insert(&self, session: &mut Session, rows: &[Vec<Value>]) -> Result<(), Fault> {
        if let Some(row) = rows.iter().find(|row| row.len() != self.kinds.len()) {
            let (found, wanted) = (row.len(), self.kinds.len());
            return Err(Fault::lasting(format!(
                "a row has {found} values for the {wanted} columns of {}",
                self.heading
            )));
        }
        let mut rest = rows;
        while !rest.is_empty() {
            let batch = self.next_batch(rest);
            rest = &rest[batch.len()..];
            match self.dialect {
                Dialect::Postgres => {
                    session.copy(&format!("COPY {} FROM STDIN", self.heading), copy_text(batch)).await?
                }
                Dialect::MySql | Dialect::Sqlite => drop(session.rows(&self.values(batch)).await?),
            }
        }
        Ok(())
    }

    /// Converts the first rows, and at least one.
    fn next_batch(&self, rows: &[Vec<Value>]) -> Vec<Vec<Param>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for row in rows.iter().take((MAX_PARAMS / self.kinds.len()).clamp(1, BATCH_ROWS)) {
            let params: Vec<_> =
                row.iter().zip(&self.kinds).map(|(value, kind)| convert(value, *kind, self.dialect)).collect();
            bytes += params.iter().map(size).sum::<usize>();
            batch.push(params);
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        batch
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

/// Gives each column's name and type, in order.
fn catalog_query(dialect: Dialect, names: &[String], quoted: &str) -> Part {
    let mut part = Part::new("", Purpose::Query);
    match dialect {
        Dialect::Postgres => {
            part.sql += POSTGRES_COLUMNS;
            part.bind(Param::Text(quoted.into()));
            part.sql += "::regclass ORDER BY attnum";
        }
        Dialect::MySql => part.sql = format!("SHOW COLUMNS FROM {quoted}"),
        Dialect::Sqlite => {
            part.sql += "SELECT name, type FROM pragma_table_info(";
            for (index, name) in names.iter().rev().enumerate() {
                part.sql += if index == 0 { "" } else { "," };
                part.bind(Param::Text(name.clone()));
            }
            part.sql += ") ORDER BY cid";
        }
    }
    part
}

/// Splits at dots, except within quotes, which it removes.
fn name_parts(table: &str) -> Result<Vec<String>, Fault> {
    let (mut parts, mut name, mut quote) = (Vec::new(), String::new(), None);
    let mut chars = table.trim().chars().peekable();
    while let Some(c) = chars.next() {
        match quote {
            None if c == '.' => parts.push(std::mem::take(&mut name)),
            None if name.is_empty() && matches!(c, '"' | '`') => quote = Some(c),
            Some(open) if c == open && chars.next_if_eq(&open).is_none() => quote = None,
            _ => name.push(c),
        }
    }
    parts.push(name);
    let is_valid =
        quote.is_none() && parts.len() <= 2 && parts.iter().all(|name| !name.is_empty() && !name.contains('\0'));
    is_valid.then_some(parts).ok_or_else(|| Fault::lasting(format!("{table:?} is not a table or a schema.table")))
}
