//! Copies a whole store, as of one moment, into an empty one of either kind: backups, restores and moves.

use futures::TryStreamExt;

use crate::sql::{Param, Session, params};
use crate::{Error, Identity, Result, Store, identity};

/// Every table but those of leases and migrations, which belong to one database.
const TABLES: &[&str] = &[
    "meta",
    "counters",
    "versions",
    "dags",
    "datasets",
    "pools",
    "secrets",
    "tokens",
    "events",
    "activity",
    "fates",
    "runs",
    "tasks",
    "past_tries",
    "outputs",
    "logs",
    "stash",
    "watch_memory",
    "feed",
    "dead_letters",
    "deliveries",
    "needs_met",
    "deleted_runs",
];
/// A new store has rows in these.
const SEEDED: [&str; 2] = ["meta", "counters"];
/// The database numbers the rows of these.
const NUMBERED: [&str; 2] = ["dead_letters", "deliveries"];
const ROWS_AT_ONCE: usize = 256;
const BYTES_AT_ONCE: usize = 4 * 1024 * 1024;

/// How many rows each table held.
pub type Copied = Vec<(&'static str, u64)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Backup,
    Move,
    Restore,
}

impl Store {
    /// All or nothing. `target` is used up, since it becomes another installation. Only a move keeps the [`Identity`].
    pub async fn copy_into(&self, target: Store, purpose: Purpose) -> Result<Copied> {
        let (mut from, mut to) = (self.database.snapshot().await?, target.database.write().await?);
        from.take_its_time().await?;
        to.take_its_time().await?;
        if purpose != Purpose::Restore {
            crate::migrate::refuse_if_moved(&mut from).await?;
        }
        let identity = match purpose {
            Purpose::Move => identity::read(&mut from).await?,
            Purpose::Backup | Purpose::Restore => Identity::fresh(),
        };
        clear(&mut to, target.clock()).await?;
        let mut copied = Vec::new();
        for table in TABLES {
            copied.push((table, copy_table(&mut from, &mut to, table).await?));
        }
        to.rows("DELETE FROM meta WHERE name = 'moved_to'", params![]).await?;
        identity::write(&mut to, &identity).await?;
        if purpose == Purpose::Restore {
            // Subscribers may have heard positions that the backup lacks, and must not take new entries for those.
            to.rows("UPDATE counters SET value = ? WHERE name = 'feed'", params![pitot_core::time::now()]).await?;
        }
        for table in NUMBERED.iter().filter(|_| target.is_shared()) {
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

async fn clear(target: &mut Session, now: &str) -> Result<()> {
    let refuse = |cause: String| Err(Error::Refused(format!("it {cause}, and must be a new, empty database")));
    if !target
        .rows(&format!("UPDATE lease SET holder = '' WHERE expires_at > {now} RETURNING term"), params![])
        .await?
        .is_empty()
    {
        return refuse("is in use by a scheduler".to_owned());
    }
    for table in TABLES {
        if SEEDED.contains(&table) {
            target.rows(&format!("DELETE FROM {table}"), params![]).await?;
        } else if !target.rows(&format!("SELECT 1 FROM {table} LIMIT 1"), params![]).await?.is_empty() {
            return refuse("already holds a store".to_owned());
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

#[cfg(test)]
mod tests {
    #[test]
    fn no_table_is_forgotten() {
        for migrations in [crate::migrate::SQLITE, crate::migrate::POSTGRES] {
            let schema = migrations.concat();
            let made = schema.split("CREATE TABLE ").skip(1).filter_map(|rest| rest.split(' ').next());
            assert_eq!(Vec::from_iter(made.filter(|table| !["lease", "triggerers"].contains(table))), super::TABLES);
        }
    }
}
