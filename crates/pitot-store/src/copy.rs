//! Copies a whole store, as of one moment, into an empty one of either kind: backups, restores and moves.

use futures::TryStreamExt;
use pitot_model::cluster::LeaseTiming;

use crate::sql::{Param, Session, params};
use crate::{Error, Identity, Location, Result, Store, identity, migrate};

/// These tables belong to one database, and are not copied.
const LEASES: [&str; 2] = ["lease", "triggerers"];
/// A new store has rows in these.
const SEEDED: [&str; 2] = ["meta", "counters"];
/// The database numbers the rows of these.
const NUMBERED: [&str; 3] = ["dead_letters", "deliveries", "audit"];
const ROWS_AT_ONCE: usize = 256;
const BYTES_AT_ONCE: usize = 4 * 1024 * 1024;

/// How many rows each table held.
pub type Copied = Vec<(&'static str, u64)>;

/// Why a store is copied, which decides the copy's [`Identity`].
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The copy is put aside, and gets an identity of its own.
    Backup,
    /// The copy replaces this store, and keeps its identity.
    Move,
    /// This store is a backup, and the copy goes into use with a new identity and new feed positions.
    Restore,
}

impl Store {
    /// Copies this store into `target`, all or nothing. Only a move keeps the [`Identity`]. The copy has the format of
    /// this store, which may be an older one, and is migrated when it is first opened.
    pub async fn copy_into(&self, target: Location<'_>, purpose: Purpose) -> Result<Copied> {
        let target = target.open(LeaseTiming::DEFAULT.lease).await?;
        let mut from = self.database.snapshot().await?;
        let mut to = target.write().await?;
        from.disable_idle_timeout().await?;
        to.disable_idle_timeout().await?;
        if purpose != Purpose::Restore {
            migrate::refuse_if_moved(&mut from).await?;
        }
        let identity = match purpose {
            Purpose::Move => identity::read(&mut from).await?,
            Purpose::Backup | Purpose::Restore => Identity::fresh(),
        };
        let format = migrate::format(&mut from).await?;
        if migrate::apply_up_to(&mut to, format).await? != format {
            return Err(not_empty("has been set up by a newer release than the copy's"));
        }
        let tables = Vec::from_iter(migrate::tables(format).filter(|table| !LEASES.contains(table)));
        clear(&mut to, &tables, target.clock()).await?;
        let mut copied = Vec::new();
        for &table in &tables {
            copied.push((table, copy_table(&mut from, &mut to, table).await?));
        }
        to.rows("DELETE FROM meta WHERE name = 'moved_to'", params![]).await?;
        identity::write(&mut to, &identity).await?;
        if purpose == Purpose::Restore {
            // Subscribers may have heard positions that the backup lacks, and must not take new entries for those.
            let sql = "UPDATE counters SET value = ? WHERE name IN ('feed', 'last_wait_end')";
            to.rows(sql, params![pitot_model::time::now()]).await?;
        }
        for table in NUMBERED.iter().filter(|table| target.is_postgres() && tables.contains(table)) {
            let sql = format!("SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}");
            to.rows(&sql, params![]).await?;
        }
        to.commit().await?;
        target.close().await;
        Ok(copied)
    }

    /// Makes every later opening fail, so that nobody runs the same work again from here. It can still be copied.
    pub async fn retire(&self, moved_to: &str) -> Result<()> {
        self.database.write_one("INSERT INTO meta VALUES ('moved_to', ?)", params![moved_to]).await.map(drop)
    }
}

fn not_empty(cause: &str) -> Error {
    Error::Refused(format!("it {cause}, and must be a new, empty database"))
}

async fn clear(target: &mut Session, tables: &[&str], now: &str) -> Result<()> {
    let sql = format!("UPDATE lease SET holder = '' WHERE expires_at > {now} RETURNING term");
    if !target.rows(&sql, params![]).await?.is_empty() {
        return Err(not_empty("is in use by a scheduler"));
    }
    for table in tables {
        if SEEDED.contains(table) {
            target.rows(&format!("DELETE FROM {table}"), params![]).await?;
        } else if !target.rows(&format!("SELECT 1 FROM {table} LIMIT 1"), params![]).await?.is_empty() {
            return Err(not_empty("already holds a store"));
        }
    }
    Ok(())
}

async fn copy_table(from: &mut Session, to: &mut Session, table: &str) -> Result<u64> {
    let sql = match to.is_postgres() {
        true => {
            "SELECT CAST(attname AS TEXT), upper(format_type(atttypid, NULL)) FROM pg_attribute \
             WHERE attrelid = CAST(? AS regclass) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        }
        false => "SELECT name, type FROM pragma_table_info(?) ORDER BY cid",
    };
    let columns = to.all(sql, params![table], |row| Ok((row.get::<String>()?, row.get::<String>()? == "TEXT"))).await?;
    let names = Vec::from_iter(columns.iter().map(|(name, _)| name.as_str())).join(", ");
    // PostgreSQL wants to know the type of a null.
    let typed = |(cell, (_, is_text)): (Param, &(String, bool))| match cell {
        Param::Integer(None) if *is_text => Param::Text(None),
        cell => cell,
    };
    let insert = format!("INSERT INTO {table} ({names}) VALUES {{}}");
    let mut rows = from.stream(format!("SELECT {names} FROM {table}"))?;
    let mut page = Vec::new();
    let mut page_bytes = 0;
    let mut count = 0;
    while let Some(row) = rows.try_next().await? {
        let cells = Vec::from_iter(row.into_cells().into_iter().zip(&columns).map(typed));
        page_bytes += cells.iter().map(text_bytes).sum::<usize>();
        page.push(cells);
        count += 1;
        if page.len() == ROWS_AT_ONCE || page_bytes >= BYTES_AT_ONCE {
            to.each(&insert, params![], std::mem::take(&mut page)).await?;
            page_bytes = 0;
        }
    }
    to.each(&insert, params![], page).await?;
    Ok(count)
}

fn text_bytes(cell: &Param) -> usize {
    match cell {
        Param::Text(Some(text)) => text.len(),
        _ => 0,
    }
}
