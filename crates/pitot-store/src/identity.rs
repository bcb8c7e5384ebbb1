//! Tells a store from its copies, however they were made. A store records its place, and a copy is in another.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::sql::{Session, json, params};
use crate::{Error, Result, Store};

/// Identifies a store to a NATS broker, whose streams record the store that owns them.
pub struct Identity {
    /// Differs between a store and its copies, unless the copy was a move.
    pub id: String,
    /// The store was in use before streams recorded their owner, so streams without one may be its own.
    pub predates_owners: bool,
}

impl Identity {
    /// Returns a random identity, which owns no streams yet.
    pub fn fresh() -> Self {
        Self { id: uuid::Uuid::new_v4().simple().to_string(), predates_owners: false }
    }
}

/// The identity as the `meta` table keeps it. This is a stored format.
#[derive(Serialize, Deserialize)]
struct Record {
    id: String,
    predates_owners: bool,
    /// The identity holds only for the store in this place, and not for a copy elsewhere.
    place: String,
}

impl Store {
    /// Returns the recorded identity or, if the store has been copied to another place since, one derived from it.
    pub async fn identity(&self) -> Result<Identity> {
        read(&mut self.database.read().await?).await
    }

    /// Records `identity` as that of the store in its present place.
    pub async fn set_identity(&self, identity: &Identity) -> Result<()> {
        let mut session = self.database.write().await?;
        write(&mut session, identity).await?;
        session.commit().await
    }

    /// Names the running server that holds the store, which for SQLite is this process. A copy of a whole disk keeps
    /// its identity, as a standby must. But of two stores that are in use at one moment, each has its own server.
    pub async fn database_server(&self) -> Result<String> {
        static THIS_PROCESS: LazyLock<String> = LazyLock::new(|| uuid::Uuid::new_v4().to_string());
        if !self.is_shared() {
            return Ok(THIS_PROCESS.to_string());
        }
        let sql = "SELECT CAST(extract(epoch FROM pg_postmaster_start_time()) AS TEXT)";
        text(&mut self.database.read().await?, sql).await
    }
}

pub(crate) async fn give_if_missing(session: &mut Session, store_is_new: bool) -> Result<()> {
    if stored(session).await?.is_none() {
        write(session, &Identity { predates_owners: !store_is_new, ..Identity::fresh() }).await?;
    }
    Ok(())
}

pub(crate) async fn read(session: &mut Session) -> Result<Identity> {
    let record = stored(session).await?.ok_or_else(|| Error::Unreadable("it has no identity".to_owned()))?;
    let place = place(session).await?;
    Ok(if place == record.place {
        Identity { id: record.id, predates_owners: record.predates_owners }
    } else {
        Identity { id: pitot_model::digest([record.id.as_str(), place.as_str()]), predates_owners: false }
    })
}

pub(crate) async fn write(session: &mut Session, identity: &Identity) -> Result<()> {
    let place = place(session).await?;
    let record = Record { id: identity.id.clone(), predates_owners: identity.predates_owners, place };
    let sql = "INSERT INTO meta VALUES ('identity', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
    session.rows(sql, params![json(&record)]).await.map(drop)
}

async fn stored(session: &mut Session) -> Result<Option<Record>> {
    let record: Option<String> = session.value("SELECT value FROM meta WHERE name = 'identity'", params![]).await?;
    Ok(record.as_deref().map(serde_json::from_str).transpose()?)
}

async fn place(session: &mut Session) -> Result<String> {
    if session.is_postgres() { postgres_place(session).await } else { sqlite_place(session).await }
}

/// A standby has the same numbers as its primary. A dump gets others, wherever it is loaded.
async fn postgres_place(session: &mut Session) -> Result<String> {
    let sql = "SELECT concat(oid, '/', CAST(CAST('meta' AS regclass) AS oid)) FROM pg_database \
               WHERE datname = current_database()";
    let table = text(session, sql).await?;
    let sql = "SELECT CAST(has_function_privilege('pg_control_system()', 'EXECUTE') AS TEXT)";
    if text(session, sql).await? != "true" {
        return Ok(table);
    }
    let cluster = text(session, "SELECT CAST(system_identifier AS TEXT) FROM pg_control_system()").await?;
    Ok(format!("{cluster}/{table}"))
}

/// A file keeps its time of birth when it is renamed or its disk is mounted elsewhere, and no copy has the same.
async fn sqlite_place(session: &mut Session) -> Result<String> {
    // In hexadecimal, since a path need not be UTF-8.
    let hex = text(session, "SELECT hex(file) FROM pragma_database_list WHERE name = 'main'").await?;
    let path = Vec::from_iter((0..hex.len()).step_by(2).filter_map(|at| u8::from_str_radix(&hex[at..at + 2], 16).ok()));
    let file = std::fs::metadata(OsStr::from_bytes(&path)).map_err(|error| Error::Database(error.to_string()))?;
    let born = file.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
    Ok(match born.filter(|born| !born.is_zero()) {
        Some(born) => format!("born {}", born.as_nanos()),
        None => format!("inode {}", file.ino()),
    })
}

async fn text(session: &mut Session, sql: &str) -> Result<String> {
    Ok(session.value::<String>(sql, params![]).await?.unwrap_or_default())
}
