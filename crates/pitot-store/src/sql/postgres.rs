//! A connection to PostgreSQL that outlasts neither a dead link nor a statement that was given up.

use std::time::Duration;

use futures::{Stream, StreamExt};
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow};
use sqlx::query::Query;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection, PgPool, Postgres, Row as _, Type};
use tokio::time::timeout;

use super::{PREPARED_STATEMENTS, Param, Row};
use crate::{Error, Location, Result};

const CONNECTIONS: u32 = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A link that drops packets gives no error of its own for many minutes.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn connect(url: &str, idle_limit: Duration) -> Result<PgPool> {
    let faulty = |error| {
        Error::Refused(format!("the store's URL is faulty ({error}); percent-encode any / # ? or @ in its password"))
    };
    let options = url
        .parse::<PgConnectOptions>()
        .map_err(faulty)?
        .statement_cache_capacity(PREPARED_STATEMENTS)
        .disable_statement_logging();
    // A pool would hide the cause of a failure behind its timeout.
    let refused = |cause: String| Error::Refused(format!("cannot connect to {}: {cause}", Location::Postgres(url)));
    let trial = tokio::time::timeout(2 * CONNECT_TIMEOUT, options.connect()).await;
    let trial = trial.map_err(|_| refused("it does not answer".to_owned()))?;
    let cause = |error| match error {
        sqlx::Error::Protocol(_) => "what answers there is not PostgreSQL".to_owned(),
        error => describe(&error),
    };
    trial.map_err(|error| refused(cause(error)))?.close().await?;
    let pool =
        PgPoolOptions::new().max_connections(CONNECTIONS).acquire_timeout(CONNECT_TIMEOUT).test_before_acquire(false);
    let pool = pool.after_connect(move |connection, _| {
        let limit_idling = format!("SET idle_in_transaction_session_timeout = {}", idle_limit.as_millis());
        Box::pin(async move { sqlx::raw_sql(AssertSqlSafe(limit_idling)).execute(connection).await.map(drop) })
    });
    Ok(pool.connect_lazy_with(options))
}

/// Without the line of the server's own source that the driver adds.
pub fn describe(error: &sqlx::Error) -> String {
    error.as_database_error().map_or_else(|| error.to_string(), |error| error.message().to_owned())
}

pub struct Link {
    pool: PgPool,
    /// Missing only while a closed one is being replaced.
    connection: Option<PoolConnection<Postgres>>,
    /// The server may have closed a connection while it lay in the pool. To spare a round trip that would only test
    /// for this, the first statement is one that can be sent again on another.
    is_untested: bool,
    awaits_answer: bool,
    in_transaction: bool,
    inserts: Vec<(String, Vec<Param>)>,
}

impl Link {
    /// For reading.
    pub async fn acquire(pool: &PgPool) -> Result<Self> {
        let connection = Some(pool.acquire().await?);
        Ok(Self {
            pool: pool.clone(),
            connection,
            is_untested: true,
            awaits_answer: false,
            in_transaction: false,
            inserts: Vec::new(),
        })
    }

    pub async fn tested(pool: &PgPool) -> Result<Self> {
        Ok(Self::after(pool, "SELECT 1").await?.0)
    }

    /// `script` may go on with a query, whose rows then cost no round trip of their own.
    pub async fn begin(pool: &PgPool, script: &str) -> Result<(Self, Vec<Row>)> {
        let (mut link, rows) = Self::after(pool, script).await?;
        link.in_transaction = true;
        Ok((link, rows))
    }

    async fn after(pool: &PgPool, script: &str) -> Result<(Self, Vec<Row>)> {
        let mut link = Self::acquire(pool).await?;
        let rows = timeout(CONNECT_TIMEOUT, link.send(script, None)).await.map_err(|_| Error::Unreachable)??;
        Ok((link, rows))
    }

    pub async fn commit(mut self) -> Result<()> {
        self.rows("COMMIT", Vec::new()).await?;
        self.in_transaction = false;
        Ok(())
    }

    pub async fn rows(&mut self, sql: &str, params: Vec<Param>) -> Result<Vec<Row>> {
        self.send_inserts().await?;
        self.send(sql, Some(&params)).await
    }

    /// Inserts into different tables go as one statement, since a round trip costs more than a few rows do.
    pub async fn insert_later(&mut self, sql: String, params: Vec<Param>) -> Result<()> {
        let has_its_table = |(earlier, _): &(String, _)| earlier.split(' ').take(3).eq(sql.split(' ').take(3));
        if self.inserts.iter().any(has_its_table) {
            self.send_inserts().await?;
        }
        self.inserts.push((sql, params));
        Ok(())
    }

    async fn send_inserts(&mut self) -> Result<()> {
        let (inserts, params): (Vec<_>, Vec<_>) = std::mem::take(&mut self.inserts).into_iter().unzip();
        let parts = Vec::from_iter(inserts.iter().enumerate().map(|(number, sql)| format!("i{number} AS ({sql})")));
        if !parts.is_empty() {
            self.send(&format!("WITH {} SELECT", parts.join(", ")), Some(&params.concat())).await?;
        }
        Ok(())
    }

    /// Without `params`, `sql` may hold several statements.
    async fn send(&mut self, sql: &str, params: Option<&[Param]>) -> Result<Vec<Row>> {
        let mut repeats = if std::mem::take(&mut self.is_untested) { CONNECTIONS } else { 0 };
        loop {
            self.awaits_answer = true;
            let (connection, sql) = (self.connection()?, AssertSqlSafe(numbered(sql)));
            let answer = match params {
                Some(params) => connection.fetch_all(params.iter().fold(sqlx::query(sql), bind)),
                None => connection.fetch_all(sql),
            };
            let answer = timeout(ANSWER_TIMEOUT, answer).await;
            self.awaits_answer = !matches!(answer, Ok(Ok(_)));
            match answer.map_err(|_| Error::Unreachable)? {
                Err(error) if repeats > 0 && is_closed(&error) => {
                    _ = self.connection.take().map(PoolConnection::detach);
                    (self.connection, repeats) = (Some(self.pool.acquire().await?), repeats - 1);
                }
                answer => return answer?.iter().map(read).collect(),
            }
        }
    }

    /// This and `stream` may rightly take long. They must be within a transaction.
    pub async fn script(&mut self, sql: &'static str) -> Result<()> {
        self.send_inserts().await?;
        Ok(sqlx::raw_sql(sql).execute(self.connection()?).await.map(drop)?)
    }

    pub fn stream(&mut self, sql: String) -> Result<impl Stream<Item = Result<Row>>> {
        Ok(sqlx::query(AssertSqlSafe(sql)).fetch(self.connection()?).map(|row| read(&row?)))
    }

    fn connection(&mut self) -> Result<&mut PgConnection> {
        self.connection.as_deref_mut().ok_or(Error::Unreachable)
    }
}

impl Drop for Link {
    /// Closing rolls back, and also leaves behind a server that has turned read-only in a failover.
    fn drop(&mut self) {
        if self.awaits_answer || self.in_transaction {
            self.connection.iter_mut().for_each(PoolConnection::close_on_drop);
        }
    }
}

/// With class 57P the server says that it is ending the connection.
fn is_closed(error: &sqlx::Error) -> bool {
    error.as_database_error().is_none_or(|error| error.code().is_some_and(|code| code.starts_with("57P")))
}

fn bind<'a>(query: Query<'a, Postgres, PgArguments>, param: &Param) -> Query<'a, Postgres, PgArguments> {
    match param {
        Param::Integer(value) => query.bind(value),
        Param::Text(value) => query.bind(value),
    }
}

fn numbered(sql: &str) -> String {
    let parts = sql.split('?').enumerate();
    parts.map(|(number, part)| if number == 0 { part.to_owned() } else { format!("${number}{part}") }).collect()
}

fn read(row: &PgRow) -> Result<Row> {
    let cell = |(at, column)| match sqlx::Column::type_info(column) {
        kind if <str as Type<Postgres>>::compatible(kind) => row.try_get(at).map(Param::Text),
        kind if <i32 as Type<Postgres>>::compatible(kind) => row.try_get_unchecked(at).map(Param::Integer),
        _ => row.try_get(at).map(Param::Integer),
    };
    Ok(Row::of(row.columns().iter().enumerate().map(cell).collect::<sqlx::Result<_>>()?))
}
