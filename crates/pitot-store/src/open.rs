//! Connects to a store, making it if it is new.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection};

use crate::sql::Database;
use crate::{Error, Result, Store, migrate};

const PREPARED_STATEMENTS: usize = 256;

impl Store {
    /// `url` is `postgres://…` or `sqlite://PATH`.
    pub async fn open(url: &str) -> Result<Self> {
        match url.split_once("://") {
            Some(("sqlite", path)) => Self::open_sqlite(Path::new(path)).await,
            Some(("postgres" | "postgresql", _)) => Self::ready(postgres(url).await?).await,
            _ => Err(Error::Refused("the store's URL must start with postgres:// or sqlite://".to_owned())),
        }
    }

    /// Only one process at a time may have a SQLite store open.
    pub async fn open_sqlite(path: &Path) -> Result<Self> {
        let refused =
            |cause: &dyn std::fmt::Display| Error::Refused(format!("cannot open {}: {cause}", path.display()));
        let lock = File::create(path.with_added_extension("lock")).map_err(|error| refused(&error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => refused(&"another Pitot is already using it"),
            TryLockError::Error(error) => refused(&error),
        })?;
        let options = SqliteConnectOptions::new()
            .filename(path)
            .statement_cache_capacity(PREPARED_STATEMENTS)
            .disable_statement_logging();
        let durable = options
            .clone()
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("journal_size_limit", "67108864");
        let pool = |size| SqlitePoolOptions::new().max_connections(size).test_before_acquire(false).max_lifetime(None);
        let writer = pool(1).idle_timeout(None).connect_with(durable).await.map_err(|error| refused(&error))?;
        let readers = pool(4).idle_timeout(Duration::from_secs(300)).connect_lazy_with(options.read_only(true));
        Self::ready(Database::Sqlite { writer, readers, _lock: lock }).await
    }

    async fn ready(database: Database) -> Result<Self> {
        let installation = migrate::migrate(&database).await?.into();
        Ok(Self { database: Arc::new(database), versions: Arc::default(), installation })
    }
}

async fn postgres(url: &str) -> Result<Database> {
    let options =
        url.parse::<PgConnectOptions>()?.statement_cache_capacity(PREPARED_STATEMENTS).disable_statement_logging();
    // A pool would hide the cause of a failure behind its timeout.
    let place = format!("{}:{}", options.get_host(), options.get_port());
    let refused = |error| Error::Refused(format!("cannot connect to PostgreSQL at {place}: {error}"));
    options.connect().await.map_err(refused)?.close().await?;
    let pool = PgPoolOptions::new().max_connections(8).acquire_timeout(Duration::from_secs(5));
    // A process that freezes inside a transaction must not keep its locks from the one that takes over.
    let limit_idling = "SET idle_in_transaction_session_timeout = '30s'";
    let pool = pool.after_connect(move |connection, _| {
        Box::pin(async move { sqlx::raw_sql(limit_idling).execute(connection).await.map(drop) })
    });
    Ok(Database::Postgres(pool.connect_lazy_with(options)))
}
