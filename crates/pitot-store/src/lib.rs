//! The record, on SQLite or PostgreSQL. Both run the same SQL, apart from their migrations and a few locks.

mod catalog;
mod commit;
mod contexts;
mod copy;
mod deliveries;
mod events;
mod feed;
mod history;
mod identity;
mod lease;
mod migrate;
mod needs_met;
mod open;
mod retention;
mod runs;
mod scheduling;
mod secrets;
mod sql;
mod stash;
mod tasks;
mod tokens;
mod triggerers;
mod watch_memory;

use std::sync::Arc;

pub use catalog::DatasetListing;
pub use commit::{Commit, Committed};
pub use copy::{Copied, Purpose};
pub use deliveries::DueDelivery;
pub use events::{EventFilter, LedgerLine};
pub use identity::Identity;
pub use lease::Term;
pub use needs_met::{EventNeeded, RunServed};
pub use open::Location;
pub use retention::{Retention, Sweep};
pub use runs::{BackfillProgress, RunFilter, RunSelector};
pub use stash::{Shelf, XCOM};
pub use tasks::Waiting;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the store failed: {0}")]
    Database(String),
    #[error("the store's database is not answering")]
    Unreachable,
    #[error("the store holds a record that cannot be read: {0}")]
    Unreadable(String),
    /// The request to commit was sent, and no answer came.
    #[error("the store did not say whether it has committed: {0}")]
    Undecided(Box<Error>),
    #[error("another scheduler has taken the lead")]
    Deposed,
    #[error("{0}")]
    Refused(String),
}

impl From<pitot_postgres::Error> for Error {
    fn from(error: pitot_postgres::Error) -> Self {
        Self::Database(error.to_string())
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// A handle on the store. Clones share their connections.
#[derive(Clone)]
pub struct Store {
    database: Arc<sql::Database>,
    versions: Arc<catalog::VersionCache>,
    installation: Arc<str>,
}

impl Store {
    /// Tells this store from any other but its own copies, which differ in their [`Identity`].
    pub fn installation(&self) -> &str {
        &self.installation
    }

    /// Whether other processes may be using it.
    pub fn is_shared(&self) -> bool {
        self.database.is_postgres()
    }

    pub async fn ping(&self) -> Result<()> {
        self.database.read().await?.rows("SELECT 1", Vec::new()).await.map(drop)
    }

    pub async fn close(&self) {
        self.database.close().await;
    }
}
