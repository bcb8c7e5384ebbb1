//! Brings a store's schema up to date, in one transaction that only one process can hold.

use crate::sql::{Database, Session, params};
use crate::{Error, Result};

const SQLITE: &[&str] = &[include_str!("../migrations/sqlite/1.sql")];
const POSTGRES: &[&str] = &[include_str!("../migrations/postgres/1.sql")];

/// Gives the installation's id.
pub async fn migrate(database: &Database) -> Result<String> {
    let mut session = database.write().await?;
    let migrations = if session.is_postgres() { POSTGRES } else { SQLITE };
    if session.is_postgres() {
        session.script("SELECT pg_advisory_xact_lock(hashtext('pitot'))").await?;
    }
    session.script("CREATE TABLE IF NOT EXISTS pitot_migrations (version BIGINT PRIMARY KEY)").await?;
    let applied: u64 = session.value("SELECT count(*) FROM pitot_migrations", params![]).await?.unwrap_or(0);
    if applied > migrations.len() as u64 {
        let known = migrations.len();
        return Err(Error::Refused(format!(
            "a newer Pitot made this store (format {applied}; this one knows {known})"
        )));
    }
    for (version, migration) in (1..).zip(migrations).skip(applied as usize) {
        session.script(migration).await?;
        session.rows("INSERT INTO pitot_migrations VALUES (?)", params![version as i64]).await?;
    }
    let installation = installation(&mut session).await?;
    session.commit().await?;
    Ok(installation)
}

async fn installation(session: &mut Session) -> Result<String> {
    if let Some(id) = session.value("SELECT value FROM meta WHERE name = 'installation'", params![]).await? {
        return Ok(id);
    }
    let id = uuid::Uuid::new_v4().to_string();
    session.rows("INSERT INTO meta VALUES ('installation', ?)", params![id.as_str()]).await?;
    Ok(id)
}
