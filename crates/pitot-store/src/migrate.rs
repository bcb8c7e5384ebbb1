//! Brings a store's schema up to date, in one transaction that only one process can hold.

use crate::sql::{Database, Session, params};
use crate::{Error, Result};

pub const SQLITE: &[&str] = &[include_str!("../migrations/sqlite/1.sql"), include_str!("../migrations/sqlite/2.sql")];
pub const POSTGRES: &[&str] =
    &[include_str!("../migrations/postgres/1.sql"), include_str!("../migrations/postgres/2.sql")];

/// Applies the missing migrations, and returns the installation's id.
pub async fn migrate(database: &Database) -> Result<String> {
    let mut session = database.write().await?;
    // Pitot must be able to start on a disk that is nearly full, to free it.
    session.use_reserved_space()?;
    apply_up_to(&mut session, SQLITE.len()).await?;
    refuse_if_moved(&mut session).await?;
    let sql = "INSERT INTO meta VALUES ('installation', ?) ON CONFLICT DO NOTHING RETURNING name";
    let is_new = !session.rows(sql, params![uuid::Uuid::new_v4().to_string()]).await?.is_empty();
    crate::identity::give_if_missing(&mut session, is_new).await?;
    let installation = meta(&mut session, "installation").await?.unwrap_or_default();
    session.commit().await?;
    Ok(installation)
}

/// Applies the migrations that a store lacks for having the format `wanted`. Returns the format that it then has.
pub async fn apply_up_to(session: &mut Session, wanted: usize) -> Result<usize> {
    let migrations = if session.is_postgres() { POSTGRES } else { SQLITE };
    if session.is_postgres() {
        session.script("SELECT pg_advisory_xact_lock(hashtext('pitot'))").await?;
    }
    session.script("CREATE TABLE IF NOT EXISTS pitot_migrations (version BIGINT PRIMARY KEY)").await?;
    let applied = format(session).await?;
    for (version, migration) in (1_i64..).zip(migrations).take(wanted).skip(applied) {
        session.script(migration).await?;
        if version == 2 {
            crate::relative_paths::migrate(session).await?;
        }
        session.rows("INSERT INTO pitot_migrations VALUES (?)", params![version]).await?;
    }
    Ok(applied.max(wanted))
}

/// The tables that a store of this format has.
pub fn tables(format: usize) -> impl Iterator<Item = &'static str> {
    table_definitions(format).map(|(table, _)| table)
}

/// The name of each table that a store of this format has, with the text that defines its first columns.
pub fn table_definitions(format: usize) -> impl Iterator<Item = (&'static str, &'static str)> {
    let definitions = SQLITE[..format].iter().flat_map(|migration| migration.split("CREATE TABLE ").skip(1));
    definitions.filter_map(|definition| definition.split(';').next()?.split_once(' '))
}

/// Returns the installation's id, unless a newer release made the store. Changes nothing.
pub async fn verify(database: &Database) -> Result<String> {
    let mut session = database.read().await?;
    format(&mut session).await?;
    Ok(meta(&mut session, "installation").await?.unwrap_or_default())
}

pub async fn refuse_if_moved(session: &mut Session) -> Result<()> {
    let Some(place) = meta(session, "moved_to").await? else { return Ok(()) };
    let advice = "give that with --db or, to go back, restore this file into another --state";
    Err(Error::Refused(format!("this store has been moved to {place}; {advice}")))
}

/// How many migrations the store has had.
pub async fn format(session: &mut Session) -> Result<usize> {
    let applied = session.value::<u64>("SELECT count(*) FROM pitot_migrations", params![]).await?.unwrap_or(0) as usize;
    let known = SQLITE.len();
    if applied > known {
        let cause = format!("a newer Pitot made this store (format {applied}; this one knows {known})");
        return Err(Error::Refused(format!("{cause}; upgrade this one")));
    }
    Ok(applied)
}

async fn meta(session: &mut Session, name: &str) -> Result<Option<String>> {
    session.value("SELECT value FROM meta WHERE name = ?", params![name]).await
}
