//! Asks a database what the columns of a table can hold.

use serde_json::Value;

use super::Batch;
use crate::sql::convert::{ColumnKind, DateOrder, TargetSettings, fixed_offset};
use crate::sql::driver::Session;
use crate::sql::row::Row;
use crate::sql::statement::{Param, Part, Purpose};
use crate::{Dialect, Fault};

/// The two halves of a query for a table's columns; the table's name goes between them. The query follows each domain
/// down to its base type.
const POSTGRES_COLUMNS: [&str; 2] = [
    "WITH RECURSIVE typed(place, name, id, size, fill) AS (\
     SELECT attnum, attname, atttypid, atttypmod, atthasdef OR attidentity <> '' \
     FROM pg_attribute WHERE attnum > 0 AND NOT attisdropped AND attrelid = ",
    "::regclass UNION ALL SELECT place, name, typbasetype, typtypmod, fill OR typdefault IS NOT NULL \
     FROM typed JOIN pg_type ON pg_type.oid = id WHERE typtype = 'd') \
     SELECT name, format_type(id, size), nullif(fill, false) \
     FROM typed JOIN pg_type ON pg_type.oid = id WHERE typtype <> 'd' ORDER BY place",
];
/// Without these modes, MySQL cuts a value that does not fit with only a warning, and replaces an id of 0.
const MYSQL_STRICT: &str = "SET SESSION sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')";

/// A table to fill.
pub struct Table {
    /// The name as the DAG's author wrote it.
    name: String,
    quoted: String,
    /// All the table's columns, in order. There is at least one.
    columns: Vec<Column>,
    settings: TargetSettings,
}

#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub kind: ColumnKind,
    has_default: bool,
}

impl Table {
    /// Looks up the table's columns, and makes the session refuse values that it cannot store.
    pub(in crate::sql) async fn open(session: &mut Session, dialect: Dialect, name: &str) -> Result<Self, Fault> {
        let parts = name_parts(name)?;
        let quoted = parts.iter().map(|part| dialect.quote(part)).collect::<Vec<_>>().join(".");
        let rows = session.rows(&catalog_query(dialect, &parts, &quoted)).await?;
        if rows.is_empty() {
            return Err(Fault::permanent(format!("no such table: {name}")));
        }
        let mut columns = Vec::from_iter(rows.iter().map(|row| Column::new(row, dialect)));
        if dialect == Dialect::MySql {
            session.command(MYSQL_STRICT).await?;
            if rows.iter().any(|row| text(row, 1) == "longtext") {
                mark_mariadb_json(session, &quoted, &mut columns).await?;
            }
        }
        session.prepare_copy_target().await?;
        let settings = read_settings(session, dialect).await?;
        Ok(Self { name: name.to_owned(), quoted, columns, settings })
    }

    /// Returns the parts of `table` or `schema.table`, without their quotes.
    pub fn split_name(name: &str) -> Result<Vec<String>, Fault> {
        name_parts(name)
    }

    /// Returns the columns that the database fills with something other than NULL when a row leaves them out.
    pub fn columns_with_defaults(&self) -> Vec<String> {
        self.columns.iter().filter(|column| column.has_default).map(|column| column.name.clone()).collect()
    }

    /// Returns the table's own spelling of a column's name, which may be given in any case.
    pub fn column_name(&self, name: &str) -> Result<&str, Fault> {
        self.column(name).map(|column| column.name.as_str())
    }

    /// Returns an empty batch for the named columns or, without names, for all of them in order.
    pub fn batch(&self, names: &[String]) -> Result<Batch, Fault> {
        let mut columns = if names.is_empty() { self.columns.clone() } else { Vec::new() };
        for name in names {
            let column = self.column(name)?;
            // SQLite would take one of the two values.
            if columns.iter().any(|chosen| chosen.name == column.name) {
                return Err(Fault::permanent(format!("the column {name:?} is given twice")));
            }
            columns.push(column.clone());
        }
        let list = Vec::from_iter(columns.iter().map(|column| self.settings.dialect.quote(&column.name))).join(", ");
        let heading = format!("{} ({list})", self.quoted);
        Ok(Batch { heading, columns, settings: self.settings, rows: Vec::new(), bytes: 0, enum_errors: 0 })
    }

    fn column(&self, name: &str) -> Result<&Column, Fault> {
        let exact = self.columns.iter().find(|column| column.name == name);
        exact.or_else(|| self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))).ok_or_else(|| {
            let all = Vec::from_iter(self.columns.iter().map(|column| column.name.as_str())).join(", ");
            Fault::permanent(format!("the table {} has no column {name:?}; it has {all}", self.name))
        })
    }
}

impl Column {
    /// Reads one row of [`catalog_query`].
    fn new(row: &Row, dialect: Dialect) -> Self {
        let default = row.values.get(if dialect == Dialect::MySql { 4 } else { 2 });
        Self {
            name: text(row, 0).to_owned(),
            kind: ColumnKind::of(text(row, 1), dialect),
            has_default: default.is_some_and(|default| !default.is_null()),
        }
    }
}

/// Returns the text in one column of a row, or empty text if there is none.
pub(super) fn text(row: &Row, index: usize) -> &str {
    row.values.get(index).and_then(Value::as_str).unwrap_or_default()
}

/// Runs a query, and returns the text in one column of its first row.
async fn query_text(session: &mut Session, query: &str, index: usize) -> Result<String, Fault> {
    let rows = session.rows(&Part::new(query, Purpose::Query)).await?;
    Ok(rows.first().map(|row| text(row, index).to_owned()).unwrap_or_default())
}

async fn read_settings(session: &mut Session, dialect: Dialect) -> Result<TargetSettings, Fault> {
    let mut settings = TargetSettings { dialect, date_order: None, offset: None };
    match dialect {
        Dialect::Postgres => {
            settings.date_order = match query_text(session, "SELECT current_setting('datestyle')", 0).await? {
                style if style.ends_with("DMY") => Some(DateOrder::DayFirst),
                style if style.ends_with("MDY") => Some(DateOrder::MonthFirst),
                _ => None,
            }
        }
        Dialect::MySql => settings.offset = fixed_offset(&query_text(session, "SELECT @@time_zone", 0).await?),
        Dialect::Sqlite => {}
    }
    Ok(settings)
}

/// MariaDB's `json` is a `longtext` with a check, which only the table's definition shows.
async fn mark_mariadb_json(session: &mut Session, table: &str, columns: &mut [Column]) -> Result<(), Fault> {
    let definition = match query_text(session, &format!("SHOW CREATE TABLE {table}"), 1).await {
        // A user may be allowed to fill a view, or some columns, but not to see the definition.
        Err(fault) if fault.is_denied() => return Ok(()),
        other => other?,
    };
    for column in columns {
        if definition.contains(&format!("CHECK (json_valid({}))", Dialect::MySql.quote(&column.name))) {
            column.kind = ColumnKind::Json { rounds_numbers: false };
        }
    }
    Ok(())
}

/// Builds the query that lists each column's name, type and default, in order.
fn catalog_query(dialect: Dialect, names: &[String], quoted: &str) -> Part {
    let mut part = Part::new("", Purpose::Query);
    match dialect {
        Dialect::Postgres => {
            part.sql += POSTGRES_COLUMNS[0];
            part.bind(Param::Text(quoted.into()));
            part.sql += POSTGRES_COLUMNS[1];
        }
        Dialect::MySql => part.sql = format!("SHOW COLUMNS FROM {quoted}"),
        Dialect::Sqlite => {
            part.sql += "SELECT name, type, dflt_value FROM pragma_table_info(";
            for (index, name) in names.iter().rev().enumerate() {
                part.sql += if index == 0 { "" } else { "," };
                part.bind(Param::Text(name.clone()));
            }
            part.sql += ") ORDER BY cid";
        }
    }
    part
}

/// Splits `schema.table` at the dots that are outside quotes, and removes the quotes.
fn name_parts(table: &str) -> Result<Vec<String>, Fault> {
    let mut parts = Vec::new();
    let mut name = String::new();
    let mut quote = None;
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
    is_valid.then_some(parts).ok_or_else(|| Fault::permanent(format!("{table:?} is not a table or a schema.table")))
}
