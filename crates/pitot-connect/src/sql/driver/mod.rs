//! One session with any of the three databases.

mod fault;
mod mysql;
mod postgres;
mod postgres_settings;
mod postgres_values;
mod sqlite;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use pitot_postgres::Settings;
use serde_json::Value;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Column, Connection as _, Either};

use fault::classify;

use super::row::{CellFormat, Row};
use super::statement::{Part, Purpose};
use crate::{Connection, Dialect, Fault};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Where a database is, and how to sign in.
pub(super) enum Address {
    Postgres(Box<Settings>),
    MySql(Box<MySqlConnectOptions>),
    Sqlite(Box<SqliteConnectOptions>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    /// The session is read-only, and the server cancels a statement after `timeout`.
    Read {
        timeout: Option<Duration>,
    },
    Write,
}

/// Options for reading a statement's rows.
#[derive(Clone, Copy)]
pub(super) struct Fetch {
    /// Rows beyond this number will be ignored, so the server need not send them.
    pub limit: Option<usize>,
    /// Whether a query must run to its end despite `limit`, because it may have effects.
    pub completes: bool,
    pub cells: CellFormat,
}

pub(super) enum Step {
    Row(Row),
    /// The statement has ended, and affected this many rows.
    Done(u64),
}

type Steps<'a> = BoxStream<'a, Result<Step, sqlx::Error>>;

pub(super) enum Session {
    Postgres(Box<postgres::Session>),
    MySql(mysql::Session),
    Sqlite(sqlite::Session),
}

impl Address {
    pub fn new(connection: &Connection, dialect: Dialect) -> Result<Self, Fault> {
        Ok(match dialect {
            Dialect::Postgres => Self::Postgres(Box::new(postgres_settings::read(connection)?)),
            Dialect::MySql => Self::MySql(Box::new(mysql::options(connection)?)),
            Dialect::Sqlite => Self::Sqlite(Box::new(sqlite::options(connection)?)),
        })
    }

    pub async fn connect(&self, access: Access) -> Result<Session, Fault> {
        match self {
            Self::Postgres(settings) => {
                let session = postgres::Session::open(settings).await.map_err(fault::of_postgres);
                let session = session.map_err(|fault| fault.context(format_args!("cannot connect to {settings}")))?;
                Ok(Session::Postgres(Box::new(session)))
            }
            Self::MySql(to) => {
                let session = with_connect_timeout(mysql::Session::open(to).boxed()).await.map(Session::MySql);
                session.map_err(|fault| fault.context(format!("cannot connect to {}:{}", to.get_host(), to.get_port())))
            }
            Self::Sqlite(file) => {
                let session =
                    with_connect_timeout(sqlite::Session::open(file, access).boxed()).await.map(Session::Sqlite);
                session.map_err(|fault| fault.context(format_args!("cannot open {}", file.get_filename().display())))
            }
        }
    }
}

async fn with_connect_timeout<T>(opening: BoxFuture<'_, Result<T, sqlx::Error>>) -> Result<T, Fault> {
    match tokio::time::timeout(CONNECT_TIMEOUT, opening).await {
        Ok(outcome) => outcome.map_err(classify),
        Err(_) => Err(Fault::transient(format!("timed out after {}s", CONNECT_TIMEOUT.as_secs()))),
    }
}

impl Session {
    /// Starts a transaction.
    pub async fn begin(&mut self, access: Access, limit: Option<usize>) -> Result<(), Fault> {
        let sql = match self {
            Self::Postgres(session) => return session.begin(access).await.map_err(fault::of_postgres),
            Self::MySql(session) => session.begin(access, limit),
            Self::Sqlite(_) => sqlite::begin(access),
        };
        self.command(sql).await
    }

    /// Runs one of Pitot's own statements, which has no parameters and returns no rows.
    pub async fn command(&mut self, sql: impl Into<String>) -> Result<(), Fault> {
        self.rows(&Part::new(sql, Purpose::Other)).await.map(drop)
    }

    /// Keeps the session's own settings from changing the values that a copy reads.
    pub async fn prepare_copy_source(&mut self) -> Result<(), Fault> {
        match self {
            Self::Postgres(session) => session.pin_output_settings().await.map_err(fault::of_postgres),
            Self::MySql(session) => session.prefer_fixed_offset().await.map_err(classify),
            Self::Sqlite(_) => Ok(()),
        }
    }

    /// Prepares the session for storing instants, which MySQL reads without an offset.
    pub async fn prepare_copy_target(&mut self) -> Result<(), Fault> {
        match self {
            Self::MySql(session) => session.prefer_fixed_offset().await.map_err(classify),
            Self::Postgres(_) | Self::Sqlite(_) => Ok(()),
        }
    }

    /// Runs one of Pitot's own statements, and collects its rows, which must be few.
    pub async fn rows(&mut self, part: &Part) -> Result<Vec<Row>, Fault> {
        let mut steps = self.run(part, Fetch { limit: None, completes: true, cells: CellFormat::Exact });
        let mut rows = Vec::new();
        while let Some(step) = steps.try_next().await? {
            if let Step::Row(row) = step {
                rows.push(row);
            }
        }
        Ok(rows)
    }

    pub fn run<'a>(&'a mut self, part: &'a Part, fetch: Fetch) -> BoxStream<'a, Result<Step, Fault>> {
        let has_params = !part.params.is_empty();
        let steps = match self {
            Self::Postgres(session) => {
                let steps = session.run(part, fetch);
                return steps.map_err(move |error| fault::of_postgres_statement(error, has_params)).boxed();
            }
            Self::MySql(session) => session.run(part, fetch.cells),
            Self::Sqlite(session) => session.run(part, fetch.cells),
        };
        steps.map_err(move |error| fault::of_statement(error, has_params)).boxed()
    }

    /// Sends rows in the text form of PostgreSQL's `COPY`.
    pub async fn copy(&mut self, statement: &str, rows: String) -> Result<(), Fault> {
        let Self::Postgres(session) = self else { return Err(Fault::permanent("only PostgreSQL has COPY")) };
        session.copy(statement, &rows).await.map_err(fault::of_postgres)
    }

    /// Returns the statement with which another session can end this one. SQLite has none: dropping its session is
    /// enough.
    pub async fn kill_statement(&mut self) -> Result<Option<String>, Fault> {
        let query = match self {
            Self::Postgres(session) => return session.kill_statement().await.map(Some).map_err(fault::of_postgres),
            Self::MySql(_) => "SELECT CONCAT('KILL ', CONNECTION_ID())",
            Self::Sqlite(_) => return Ok(None),
        };
        let rows = self.rows(&Part::new(query, Purpose::Query)).await?;
        Ok(rows.first().and_then(|row| row.values.first()?.as_str()).map(str::to_owned))
    }

    /// Closes the session, which rolls back an open transaction.
    pub async fn close(self) {
        let closing = match self {
            Self::Postgres(session) => session.connection.close().map_err(fault::of_postgres).boxed(),
            Self::MySql(session) => session.connection.close().map_err(classify).boxed(),
            Self::Sqlite(session) => session.close().map_err(classify).boxed(),
        };
        if let Ok(Err(error)) = tokio::time::timeout(CONNECT_TIMEOUT, closing).await {
            tracing::debug!(%error, "a SQL session did not close cleanly");
        }
    }
}

/// Converts the results of one of sqlx's drivers. Consecutive rows share their column names.
fn steps<'a, Done: 'a, R: sqlx::Row>(
    results: BoxStream<'a, Result<Either<Done, R>, sqlx::Error>>,
    affected: fn(&Done) -> u64,
    cell: impl Fn(&R, usize) -> Result<Value, sqlx::Error> + Send + 'a,
) -> Steps<'a> {
    let mut shared: Option<Arc<[String]>> = None;
    let convert = move |result: Result<Either<Done, R>, sqlx::Error>| match result? {
        Either::Left(done) => {
            shared = None;
            Ok(Step::Done(affected(&done)))
        }
        Either::Right(row) => {
            let columns =
                shared.get_or_insert_with(|| row.columns().iter().map(|column| column.name().into()).collect());
            let values = (0..row.len()).map(|index| cell(&row, index)).collect::<Result<_, _>>()?;
            Ok(Step::Row(Row { columns: columns.clone(), values }))
        }
    };
    results.map(convert).boxed()
}
