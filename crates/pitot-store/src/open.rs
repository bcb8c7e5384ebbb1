//! Connects to a store, making it if it is new.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pitot_postgres::Settings;

use crate::sql::{ClientShare, Database, LimitedDatabase, postgres, sqlite};
use crate::{Error, Result, Store, migrate};

/// Where a store is.
#[derive(Clone, Copy)]
pub enum Location<'a> {
    /// The path of a SQLite file.
    Sqlite(&'a Path),
    /// A `postgres://` URL, which may hold a password.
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

    pub(crate) async fn open(self, lease: Duration) -> Result<Database> {
        Ok(match self {
            Self::Sqlite(path) => Database::Sqlite(sqlite::File::open(path).await?),
            Self::Postgres(url) => Database::Postgres(postgres::Pool::open(url, lease).await?),
        })
    }
}

/// Shows the location without its credentials.
impl std::fmt::Display for Location<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(out),
            Self::Postgres(url) => match Settings::from_url(url) {
                Ok(settings) => write!(out, "PostgreSQL at {settings}/{}", settings.database()),
                Err(_) => out.write_str("PostgreSQL"),
            },
        }
    }
}

impl Store {
    /// Only one process at a time may have a SQLite store open. On PostgreSQL, a process that freezes inside a
    /// transaction loses its locks after `lease`, when another may take over from it.
    pub async fn open(location: Location<'_>, lease: Duration) -> Result<Self> {
        let database = location.open(lease).await?;
        let installation = migrate::migrate(&database).await?;
        Ok(Self::on(database, installation))
    }

    /// Like [`Self::open`], for a process that takes over from another at a restart. That process's [`Self::lock`] must
    /// stay held.
    pub async fn open_beside(location: Location<'_>, lease: Duration) -> Result<Self> {
        let Location::Sqlite(path) = location else { return Self::open(location, lease).await };
        let database = Database::Sqlite(sqlite::File::open_with(path, None).await?);
        let installation = migrate::migrate(&database).await?;
        Ok(Self::on(database, installation))
    }

    /// Returns the locked file that keeps other Pitots from a SQLite store. A copy of it keeps the lock too.
    pub fn lock(&self) -> Option<&std::fs::File> {
        match &*self.database {
            Database::Sqlite(file) => file.lock.as_ref(),
            Database::Postgres(_) => None,
        }
    }

    /// The format that this release gives a store when it opens it.
    pub const FORMAT: usize = migrate::SQLITE.len();

    /// Returns the format that the store has now. Fails if it is newer than [`Self::FORMAT`].
    pub async fn format(&self) -> Result<usize> {
        migrate::format(&mut self.database.read().await?).await
    }

    /// Opens a store that exists, only to copy it, whether or not a Pitot is using it. It may have an older format.
    pub async fn inspect(location: Location<'_>) -> Result<Self> {
        let database = match location {
            Location::Sqlite(path) => Database::Sqlite(sqlite::File::open_to_read(path)?),
            Location::Postgres(url) => Database::Postgres(postgres::Pool::open(url, Duration::ZERO).await?),
        };
        let installation = migrate::verify(&database).await.map_err(|error| match error {
            Error::Database(error) => Error::Refused(format!("{location} holds no store of Pitot's: {error}")),
            error => error,
        })?;
        Ok(Self::on(database, installation))
    }

    fn on(database: Database, installation: String) -> Self {
        Self {
            database: LimitedDatabase { whole: Arc::new(database), visible: None, clients: ClientShare::default() },
            versions: Arc::default(),
            pruning: Arc::default(),
            shared_events: Arc::default(),
            shared_outputs: Arc::default(),
            installation: installation.into(),
            dag_folders: None,
        }
    }
}
