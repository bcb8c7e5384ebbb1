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

use fault::sort;

use super::row::{Cells, Row};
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
    /// Read-only. The server gives up on a statement after `timeout`.
    Read {
        timeout: Option<Duration>,
    },
    Write,
}

/// How a statement's rows are wanted.
#[derive(Clone, Copy)]
pub(super) struct Fetch {
    /// Further rows will be ignored, so the server need not send them.
    pub limit: Option<usize>,
    /// Whether a query must run to its end all the same, for its effects.
    pub completes: bool,
    pub cells: Cells,
}

pub(super) enum Step {
    Row(Row),
    /// The statement has ended, and touched so many rows.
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
                let session = in_time(mysql::Session::open(to).boxed()).await.map(Session::MySql);
                session.map_err(|fault| fault.context(format!("cannot connect to {}:{}", to.get_host(), to.get_port())))
            }
            Self::Sqlite(file) => {
                let session = in_time(sqlite::Session::open(file, access).boxed()).await.map(Session::Sqlite);
                session.map_err(|fault| fault.context(format_args!("cannot open {}", file.get_filename().display())))
            }
        }
    }
}

async fn in_time<T>(opening: BoxFuture<'_, Result<T, sqlx::Error>>) -> Result<T, Fault> {
    match tokio::time::timeout(CONNECT_TIMEOUT, opening).await {
        Ok(outcome) => outcome.map_err(sort),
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

    /// Runs a statement of this crate's own, without parameters or rows.
    pub async fn command(&mut self, sql: impl Into<String>) -> Result<(), Fault> {
        self.rows(&Part::new(sql, Purpose::Other)).await.map(drop)
    }

    /// Readies the session for copying instants, which MySQL reads and writes without an offset.
    pub async fn prefer_fixed_offset(&mut self) -> Result<(), Fault> {
        let Self::MySql(session) = self else { return Ok(()) };
        session.prefer_fixed_offset().await.map_err(sort)
    }

    /// Runs a statement of this crate's own, whose rows are few.
    pub async fn rows(&mut self, part: &Part) -> Result<Vec<Row>, Fault> {
        let mut steps = self.run(part, Fetch { limit: None, completes: true, cells: Cells::Exact });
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

    /// The statement with which another session can end this one. Dropping a SQLite session is enough.
    pub async fn kill_statement(&mut self) -> Result<Option<String>, Fault> {
        let query = match self {
            Self::Postgres(session) => return session.kill_statement().await.map(Some).map_err(fault::of_postgres),
            Self::MySql(_) => "SELECT CONCAT('KILL ', CONNECTION_ID())",
            Self::Sqlite(_) => return Ok(None),
        };
        let rows = self.rows(&Part::new(query, Purpose::Query)).await?;
        Ok(rows.first().and_then(|row| row.values.first()?.as_str()).map(str::to_owned))
    }

    /// Says goodbye, which rolls back an open transaction.
    pub async fn close(self) {
        let closing = match self {
            Self::Postgres(session) => session.connection.close().map_err(fault::of_postgres).boxed(),
            Self::MySql(session) => session.connection.close().map_err(sort).boxed(),
            Self::Sqlite(session) => session.close().map_err(sort).boxed(),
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
