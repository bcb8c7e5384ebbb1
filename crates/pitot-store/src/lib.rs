//! Keeps Pitot's durable state in SQLite or PostgreSQL. Both run the same SQL, apart from their migrations and a few
//! locks.
//!
//! The store reads and writes the model's records, and refuses the writes of a deposed scheduler. It must not know how
//! scheduling decisions are made or how messages travel, and it sees secrets only in encrypted form.

#![warn(missing_docs)]

mod assets;
mod attempts;
mod audit;
mod backfills;
mod bounded;
mod catalog;
mod causes;
mod claimed;
mod commit;
mod contexts;
mod copy;
mod counters;
mod deletion;
mod deliveries;
mod descent;
mod event_texts;
mod events;
mod feed;
mod history;
mod identity;
mod lease;
mod link;
mod logs;
mod matching;
mod migrate;
mod needs_met;
mod open;
mod openlineage;
mod page_url;
mod partitions;
mod projects;
mod relative_paths;
mod renderings;
mod replies;
mod resting;
mod retention;
mod runs;
mod runs_by_time;
mod scheduling;
mod search;
mod secrets;
mod shared_reads;
mod sql;
mod standalone_waits;
mod task_state;
mod tasks;
mod template_outputs;
mod tokens;
mod trends;
mod triggerers;
mod waits;
mod watch_memory;

use std::sync::Arc;

use rusqlite::ErrorCode;

pub use attempts::RunningAttempt;
pub use audit::AuditFilter;
pub use backfills::BackfillProgress;
pub use bounded::{BYTES_PER_READ, Bounded, read_bounded};
pub use catalog::DatasetListing;
pub use commit::{Commit, Committed};
pub use copy::{Copied, Purpose};
pub use deliveries::DueDelivery;
pub use events::{DagFate, EventFilter};
pub use identity::Identity;
pub use lease::Term;
pub use logs::{ChunkPosition, LogName};
pub use matching::{Matches, Piece, read_matching};
pub use needs_met::{EventNeeded, RunServed};
pub use open::Location;
pub use openlineage::LineageProgress;
pub use retention::{FEED_RETENTION, Retention, Sweep};
pub use runs::{RunFilter, RunSelector};
pub use runs_by_time::{RunPosition, TimeRange};
pub use search::{RunSearch, Xcom, XcomSearch};
pub use sql::Visible;
pub use standalone_waits::{AddedWait, OpenWait, StoredWait};
pub use task_state::{Namespace, RETURN_VALUE, XCOM};
pub use trends::{DagFigures, EndedRun};
pub use waits::{WaitPosition, Waiting, Waits};

/// Why a call of the store has failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The database has refused a statement, and will refuse it again.
    #[error("the store failed: {0}")]
    Database(String),
    /// The database is in trouble, and the same statement may work later.
    #[error("the store failed: {0}")]
    Unavailable(String),
    /// The disk has too little room for this kind of write.
    #[error("the store's disk is full")]
    Full,
    /// No connection or answer came in time.
    #[error("the store's database is not answering")]
    Unreachable,
    /// Stored data is missing, or does not have the expected form.
    #[error("the store holds a record that cannot be read: {0}")]
    Unreadable(String),
    /// The data asked for is past the limit on what one read may return.
    #[error("{0}")]
    TooLarge(String),
    /// The request to commit was sent, and no answer came.
    #[error("the store did not say whether it has committed: {0}")]
    Undecided(Box<Error>),
    /// The caller's [`Term`] has ended.
    #[error("another scheduler has taken the lead")]
    Deposed,
    /// The store cannot be opened or copied as asked. The message tells the user why.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Whether trying the same again is of no use.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Database(_) | Self::Unreadable(_) | Self::TooLarge(_))
    }
}

const POSTGRES_DISK_FULL: &str = "53100";
/// The classes for bad data, a broken constraint, a missing table or right, a passed limit, and a raised exception.
const POSTGRES_PERMANENT: [&str; 5] = ["22", "23", "42", "54", "P0"];

impl From<pitot_postgres::Error> for Error {
    fn from(error: pitot_postgres::Error) -> Self {
        match error.code() {
            Some(POSTGRES_DISK_FULL) => Self::Full,
            Some(code) if POSTGRES_PERMANENT.iter().any(|class| code.starts_with(class)) => {
                Self::Database(error.to_string())
            }
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(
                ErrorCode::DatabaseBusy
                | ErrorCode::DatabaseLocked
                | ErrorCode::OutOfMemory
                | ErrorCode::ReadOnly
                | ErrorCode::SystemIoFailure
                | ErrorCode::CannotOpen
                | ErrorCode::FileLockingProtocolFailed,
            ) => Self::Unavailable(error.to_string()),
            _ => Self::Database(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

/// The result of a call of the store.
pub type Result<T> = std::result::Result<T, Error>;

/// A handle on the store. Clones share their connections.
#[derive(Clone)]
pub struct Store {
    database: sql::LimitedDatabase,
    versions: Arc<catalog::VersionCache>,
    pruning: Arc<retention::Pruning>,
    shared_events: Arc<claimed::SharedEvents>,
    shared_outputs: Arc<template_outputs::SharedOutputs>,
    installation: Arc<str>,
    /// Tells where the files of a run lie, for the contexts that this handle reads.
    dag_folders: Option<Arc<dyn pitot_model::record::DagFolders>>,
}

impl Store {
    /// Tells this store from any other but its own copies, which differ in their [`Identity`].
    pub fn installation(&self) -> &str {
        &self.installation
    }

    /// Returns a handle that reads only what is `visible`, whatever it is asked. Its writes are not limited.
    pub fn limited_to(&self, visible: Visible) -> Self {
        self.with_limit(Some(Arc::new(visible)))
    }

    /// Returns a handle that reads everything.
    pub fn unlimited(&self) -> Self {
        self.with_limit(None)
    }

    /// Returns a handle for one request of a client, such as a listing. All such handles together use only some of the
    /// connections, and each yields to other async tasks between its reads.
    pub fn for_client(&self) -> Self {
        let database = sql::LimitedDatabase { clients: self.database.clients.for_request(), ..self.database.clone() };
        Self { database, ..self.clone() }
    }

    fn with_limit(&self, visible: Option<Arc<Visible>>) -> Self {
        let database = sql::LimitedDatabase { visible, ..self.database.clone() };
        Self { database, ..self.clone() }
    }

    /// Returns what this handle is limited to, or `None` if it reads everything.
    pub fn visible(&self) -> Option<&Visible> {
        self.database.visible.as_deref()
    }

    fn shows_project(&self, project: &str) -> bool {
        self.visible().is_none_or(|visible| visible.projects.contains(project))
    }

    /// Whether other processes may be using it.
    pub fn is_shared(&self) -> bool {
        self.database.is_postgres()
    }

    /// Checks that the database answers a query.
    pub async fn ping(&self) -> Result<()> {
        self.database.read().await?.rows("SELECT 1", Vec::new()).await.map(drop)
    }

    /// Closes the connections, for all clones of this handle.
    pub async fn close(&self) {
        self.database.close().await;
    }
}
