//! Connects to a store, making it if it is new.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection};

use crate::sql::Database;
use crate::{Error, Result, Store, migrate};

const PREPARED_STATEMENTS: usize = 256;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Where a store is.
#[derive(Clone, Copy)]
pub enum Location<'a> {
    Sqlite(&'a Path),
    Postgres(&'a str),
}

impl<'a> Location<'a> {
    /// `url` is `postgres://…` or `sqlite://PATH`.
    pub fn parse(url: &'a str) -> Result<Self> {
        match url.split_once("://") {
            Some(("sqlite", path)) => Ok(Self::Sqlite(Path::new(path))),
            Some(("postgres" | "postgresql", _)) => Ok(Self::Postgres(url)),
            _ => Err(Error::Refused("the store's URL must start with postgres:// or sqlite://".to_owned())),
        }
    }
}

/// Without credentials.
impl std::fmt::Display for Location<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(out),
            Self::Postgres(url) => match url.parse::<PgConnectOptions>() {
                Ok(options) => {
                    let (host, port, name) = (options.get_host(), options.get_port(), options.get_database());
                    write!(out, "PostgreSQL at {host}:{port}/{}", name.unwrap_or_default())
                }
                Err(_) => out.write_str("PostgreSQL"),
            },
        }
    }
}

impl Store {
    /// Only one process at a time may have a SQLite store open. On PostgreSQL, a process that freezes inside a
    /// transaction loses its locks after `lease`, when another may take over from it.
    pub async fn open(location: Location<'_>, lease: Duration) -> Result<Self> {
        let database = match location {
            Location::Sqlite(path) => sqlite(path).await?,
            Location::Postgres(url) => postgres(url, lease).await?,
        };
        let installation = migrate::migrate(&database).await?.into();
        Ok(Self { database: Arc::new(database), versions: Arc::default(), installation })
    }

    /// Opens a store that exists, only to read it, whether or not a Pitot is using it.
    pub async fn inspect(location: Location<'_>) -> Result<Self> {
        let database = match location {
            Location::Sqlite(path) => {
                std::fs::metadata(path).map_err(|error| cannot_open(path, &error))?;
                let readers = sqlite_pool(1).connect_lazy_with(sqlite_options(path).read_only(true));
                Database::Sqlite { writer: readers.clone(), readers, _lock: None }
            }
            Location::Postgres(url) => postgres(url, Duration::ZERO).await?,
        };
        let installation = migrate::verify(&database).await.map_err(|error| match error {
            Error::Database(error) => Error::Refused(format!("{location} holds no store of Pitot's: {error}")),
            error => error,
        })?;
        Ok(Self { database: Arc::new(database), versions: Arc::default(), installation: installation.into() })
    }
}

fn cannot_open(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::Refused(format!("cannot open {}: {cause}", path.display()))
}

fn sqlite_options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(path).statement_cache_capacity(PREPARED_STATEMENTS).disable_statement_logging()
}

fn sqlite_pool(size: u32) -> SqlitePoolOptions {
    SqlitePoolOptions::new().max_connections(size).test_before_acquire(false).max_lifetime(None)
}

async fn sqlite(path: &Path) -> Result<Database> {
    let lock = File::create(path.with_added_extension("lock")).map_err(|error| cannot_open(path, &error))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => cannot_open(path, &"another Pitot is already using it"),
        TryLockError::Error(error) => cannot_open(path, &error),
    })?;
    let durable = sqlite_options(path)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("journal_size_limit", "67108864");
    let writer = sqlite_pool(1).idle_timeout(None).connect_with(durable).await;
    let writer = writer.map_err(|error| cannot_open(path, &error))?;
    let readers = sqlite_pool(4).idle_timeout(Duration::from_secs(300));
    let readers = readers.connect_lazy_with(sqlite_options(path).read_only(true));
    Ok(Database::Sqlite { writer, readers, _lock: Some(lock) })
}

async fn postgres(url: &str, idle_limit: Duration) -> Result<Database> {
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
        error => crate::describe(&error),
    };
    trial.map_err(|error| refused(cause(error)))?.close().await?;
    let pool = PgPoolOptions::new().max_connections(8).acquire_timeout(CONNECT_TIMEOUT);
    let pool = pool.after_connect(move |connection, _| {
        let limit_idling = format!("SET idle_in_transaction_session_timeout = {}", idle_limit.as_millis());
        Box::pin(async move { sqlx::raw_sql(AssertSqlSafe(limit_idling)).execute(connection).await.map(drop) })
    });
    Ok(Database::Postgres(pool.connect_lazy_with(options)))
}
