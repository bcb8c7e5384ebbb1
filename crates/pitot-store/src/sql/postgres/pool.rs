//! The store's connections to PostgreSQL, which are opened as they are needed.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use pitot_postgres::{Connection, Settings};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use crate::sql::PREPARED_STATEMENTS;
use crate::{Error, Location, Result};

pub(super) const CONNECTIONS: usize = 8;
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const IDLE: Duration = Duration::from_secs(300);
/// In a pooler's session mode an idle connection holds one of a few sessions, which other processes may be waiting for.
const IDLE_BEHIND_POOLER: Duration = Duration::from_secs(1);

/// Clones share their connections.
#[derive(Clone)]
pub struct Pool(Arc<Shared>);

struct Shared {
    settings: Settings,
    idle_limit: Duration,
    permits: Arc<Semaphore>,
    /// With the time since when each is idle, oldest first.
    idle: Mutex<Vec<(Instant, Connection)>>,
}

/// A connection, and its place in the pool. Dropping it closes the connection.
pub(super) struct Loan {
    connection: Box<Connection>,
    _permit: OwnedSemaphorePermit,
}

impl Loan {
    pub fn connection(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

impl Pool {
    /// Connects once, so that a store that cannot be reached is refused with the cause.
    pub async fn open(url: &str, idle_limit: Duration) -> Result<Self> {
        let faulty = |error: pitot_postgres::Error| Error::Refused(format!("the store's URL is faulty: {error}"));
        let settings = Settings::from_url(url).map_err(faulty)?;
        let refused = |cause: String| Error::Refused(format!("cannot connect to {}: {cause}", Location::Postgres(url)));
        let trial = timeout(2 * connect_timeout(&settings), connect(&settings)).await;
        let trial = trial.map_err(|_| refused("it does not answer".to_owned()))?;
        let (connection, is_pooled) = trial.map_err(|error| refused(error.to_string()))?;
        let shared = Arc::new(Shared {
            settings,
            idle_limit,
            permits: Arc::new(Semaphore::new(CONNECTIONS)),
            idle: Mutex::new(vec![(Instant::now(), connection)]),
        });
        tokio::spawn(close_unused(Arc::downgrade(&shared), if is_pooled { IDLE_BEHIND_POOLER } else { IDLE }));
        Ok(Self(shared))
    }

    /// How long a transaction may pause before the server ends it.
    pub(super) fn idle_limit(&self) -> Duration {
        self.0.idle_limit
    }

    /// Waits out a short absence of the server.
    pub(super) async fn lend(&self) -> Result<Loan> {
        timeout(connect_timeout(&self.0.settings), self.lend_when_possible()).await.map_err(|_| Error::Unreachable)?
    }

    async fn lend_when_possible(&self) -> Result<Loan> {
        let permit = self.0.permits.clone().acquire_owned().await.map_err(|_| Error::Unreachable)?;
        loop {
            let idle = self.0.idle().pop();
            if let Some((_, connection)) = idle {
                return Ok(Loan { connection: Box::new(connection), _permit: permit });
            }
            match connect(&self.0.settings).await {
                Ok((connection, _)) => return Ok(Loan { connection: Box::new(connection), _permit: permit }),
                Err(error) if !is_transient(&error) => return Err(error.into()),
                Err(_) => {}
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    pub(super) fn take_back(&self, loan: Loan) {
        if !self.0.permits.is_closed() {
            self.0.idle().push((Instant::now(), *loan.connection));
        }
    }

    pub async fn close(&self) {
        self.0.permits.close();
        self.0.close_idle_for(Duration::ZERO).await;
    }
}

impl Shared {
    fn idle(&self) -> MutexGuard<'_, Vec<(Instant, Connection)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn close_idle_for(&self, span: Duration) {
        for (_, connection) in self.take_idle_for(span) {
            // A connection whose orderly close fails is dropped all the same.
            _ = timeout(CONNECT_TIMEOUT, connection.close()).await;
        }
    }

    fn take_idle_for(&self, span: Duration) -> Vec<(Instant, Connection)> {
        let mut idle = self.idle();
        let due = idle.partition_point(|(since, _)| since.elapsed() >= span);
        idle.drain(..due).collect()
    }
}

fn connect_timeout(settings: &Settings) -> Duration {
    settings.search_time().unwrap_or_default().max(CONNECT_TIMEOUT)
}

/// Opens a connection, and returns whether it leads through a pooler, where a prepared statement may be gone at its
/// next use.
async fn connect(settings: &Settings) -> pitot_postgres::Result<(Connection, bool)> {
    let mut connection = Connection::open(settings).await?;
    let is_pooled = connection.is_pooled().await?;
    if !is_pooled {
        connection.keep_statements(PREPARED_STATEMENTS);
    }
    Ok((connection, is_pooled))
}

/// Whether the server is away, is starting or stopping, or has too many sessions. A pooler reports any of these with
/// class 08.
fn is_transient(error: &pitot_postgres::Error) -> bool {
    let is_busy = error.code().is_some_and(|code| code.starts_with("57P") || code.starts_with("08") || code == "53300");
    is_busy || matches!(error, pitot_postgres::Error::Unavailable(_))
}

/// Runs for as long as the pool is there.
async fn close_unused(pool: Weak<Shared>, span: Duration) {
    loop {
        sleep(span).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.close_idle_for(span).await;
    }
}
