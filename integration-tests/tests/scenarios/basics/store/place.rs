//! Where a store under test lives.

use pitot_integration_tests::{Postgres, eventually_ok};
use pitot_model::scheduling::Changes;
use pitot_model::time::Time;
use pitot_store::{Commit, Committed, Location, Store, Term};
use sqlx::{Connection, SqliteConnection};
use tempfile::TempDir;

use super::samples::at;

/// A lease so long that no test outlasts it.
pub const LEASE: std::time::Duration = std::time::Duration::from_secs(600);

pub enum Place {
    Sqlite(TempDir),
    Postgres(Box<Postgres>),
}

impl Place {
    pub fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().expect("make a temporary folder"))
    }

    pub async fn postgres() -> Self {
        Self::Postgres(Box::new(Postgres::start().await))
    }

    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(folder) => format!("sqlite://{}", folder.path().join("pitot.db").display()),
            Self::Postgres(postgres) => postgres.url(),
        }
    }

    pub async fn connect(&self) -> pitot_store::Result<Store> {
        Store::open(Location::parse(&self.url())?, LEASE).await
    }

    /// Opens the store and takes the lead.
    pub async fn open(&self) -> Writer {
        let store = self.connect().await.expect("open the store");
        let term = store.lead("node", LEASE).await.expect("ask for the lead").expect("a free lead");
        Writer { store, term }
    }

    /// Opens the store anew, so that what is read next comes from the database and from no cache.
    pub async fn reopen(&self, writer: Writer) -> Writer {
        writer.store.close().await;
        drop(writer);
        // A process that another test is just starting holds a copy of SQLite's lock until its exec.
        let open = async || self.connect().await.map_err(|error| error.to_string());
        let store = eventually_ok("the store to open", open).await;
        let term = store.lead("node", LEASE).await.expect("ask for the lead").expect("the node's own lead");
        Writer { store, term }
    }

    /// Runs SQL behind the store's back.
    pub async fn execute(&self, sql: &'static str) {
        match self {
            Self::Sqlite(_) => {
                let mut connection =
                    SqliteConnection::connect(&(self.url() + "?mode=rwc")).await.expect("open the file");
                sqlx::raw_sql(sql).execute(&mut connection).await.expect("run SQL");
                connection.close().await.expect("close the file");
            }
            Self::Postgres(postgres) => postgres.execute(sql).await,
        }
    }
}

/// A store with the lead, to which any changes can be committed.
pub struct Writer {
    pub store: Store,
    pub term: Term,
}

impl Writer {
    pub async fn change(&self, changes: Changes) -> Committed {
        self.commit(Commit { changes, ..Commit::default() }, at(0)).await
    }

    pub async fn commit(&self, commit: Commit, now: Time) -> Committed {
        self.store.commit(self.term, commit, now).await.expect("commit")
    }
}

impl std::ops::Deref for Writer {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}
