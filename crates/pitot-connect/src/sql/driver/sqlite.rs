//! The driver for SQLite, built on sqlx.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use sqlx::sqlite::{SqliteConnectOptions, SqliteQueryResult, SqliteRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Executor, Row, SqliteConnection, TypeInfo, ValueRef};

use super::{Access, Steps, steps};
use crate::sql::row::{self, CellFormat};
use crate::sql::statement::{Param, Part};
use crate::{Connection, Fault};

/// How long a task waits for another program's lock on the file.
const WRITE_LOCK_TIMEOUT: Duration = Duration::from_secs(30);
const STEPS_BETWEEN_CHECKS: i32 = 10_000;

pub(in crate::sql) struct Session {
    connection: SqliteConnection,
    /// A running statement stops once this is dropped.
    alive: Arc<()>,
}

pub(super) fn options(connection: &Connection) -> Result<SqliteConnectOptions, Fault> {
    let path = connection.host.as_ref().or(connection.schema.as_ref());
    let path = path.ok_or_else(|| connection.fault("names no file; write it as sqlite:///path/to/file.db"))?;
    // Foreign keys are off unless asked for, as in SQLite itself and so in Airflow.
    let options =
        SqliteConnectOptions::new().filename(path).foreign_keys(connection.flag("foreign_keys") == Some(true));
    Ok(options.read_only(connection.text("mode").as_deref() == Some("ro")).disable_statement_logging())
}

pub(super) fn begin(access: Access) -> String {
    // A transaction that begins as a read can be refused its write lock without any waiting.
    if access == Access::Write { "BEGIN IMMEDIATE".into() } else { "BEGIN".into() }
}

impl Session {
    pub async fn open(options: &SqliteConnectOptions, access: Access) -> Result<Self, sqlx::Error> {
        let options = match access {
            Access::Read { .. } => options.clone().read_only(true),
            Access::Write => options.clone().create_if_missing(true).busy_timeout(WRITE_LOCK_TIMEOUT),
        };
        let mut connection = options.connect().await?;
        let alive = Arc::new(());
        let watched = Arc::downgrade(&alive);
        connection.lock_handle().await?.set_progress_handler(STEPS_BETWEEN_CHECKS, move || watched.strong_count() > 0);
        Ok(Self { connection, alive })
    }

    pub async fn close(self) -> Result<(), sqlx::Error> {
        drop(self.alive);
        self.connection.close().await
    }

    pub(super) fn run<'a>(&'a mut self, part: &'a Part, cells: CellFormat) -> Steps<'a> {
        let query = sqlx::query(AssertSqlSafe(part.render(|_, _| " ? ".into())));
        let query = part.params.iter().fold(query, |query, (_, param)| match param {
            Param::Null => query.bind(None::<i64>),
            Param::Bool(flag) => query.bind(*flag),
            Param::Integer(number) => query.bind(*number),
            Param::Number(text) if text.contains(['.', 'e']) => query.bind(text.parse::<f64>().ok()),
            Param::Number(text) | Param::Text(text) => query.bind(text.as_str()),
            Param::Bytes(bytes) => query.bind(bytes.as_slice()),
        });
        steps(self.connection.fetch_many(query), SqliteQueryResult::rows_affected, move |row, index| {
            cell(row, index, cells)
        })
    }
}

/// Reads a value by its own type, which in SQLite need not be the type that its column declares.
fn cell(row: &SqliteRow, index: usize, cells: CellFormat) -> Result<Value, sqlx::Error> {
    let value = row.try_get_raw(index)?;
    Ok(match value.type_info().name() {
        _ if value.is_null() => Value::Null,
        "INTEGER" => row.try_get_unchecked::<i64, _>(index)?.into(),
        "REAL" => row::float(row.try_get_unchecked(index)?),
        "BLOB" => row::binary(&row::hex(row.try_get_unchecked(index)?), cells),
        // A copy fails on text that is not UTF-8, where a lossy reading would change it.
        _ if cells == CellFormat::Typed => row.try_get_unchecked::<&str, _>(index)?.into(),
        _ => String::from_utf8_lossy(row.try_get_unchecked(index)?).into(),
    })
}
