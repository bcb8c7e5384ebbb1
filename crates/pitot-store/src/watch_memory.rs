//! What each watcher has seen. It is read a page at a time, so a watcher's own memory stays small.

use std::collections::{BTreeMap, HashMap};

use pitot_model::record::WatchUpdate;

use crate::sql::{Row, Session, listed, params};
use crate::{Result, Store};

fn read(row: &mut Row) -> Result<(String, String)> {
    Ok((row.get()?, row.get()?))
}

impl Store {
    /// What is remembered of those `keys` that are known.
    pub async fn remembered(&self, dataset: &str, keys: Vec<String>) -> Result<HashMap<String, String>> {
        let sql = "SELECT key, value FROM watch_memory WHERE dataset = ? AND key IN ({})";
        self.database.read().await?.each(sql, params![dataset], listed(keys)).await?.iter_mut().map(read).collect()
    }

    /// Keys with what is remembered of them, in byte order, from after `after`.
    pub async fn remembered_after(&self, dataset: &str, after: &str, limit: usize) -> Result<Vec<(String, String)>> {
        let sql = "SELECT key, value FROM watch_memory WHERE dataset = ? AND key > ? ORDER BY key LIMIT ?";
        self.database.read().await?.all(sql, params![dataset, after, limit], read).await
    }
}

pub(crate) async fn write(session: &mut Session, watch_updates: Vec<WatchUpdate>) -> Result<()> {
    let mut latest = BTreeMap::<_, BTreeMap<String, Option<String>>>::new();
    for WatchUpdate { dataset, remember, forget, .. } in watch_updates {
        let memory = latest.entry(dataset).or_default();
        memory.extend(forget.into_iter().map(|key| (key, None)));
        memory.extend(remember.into_iter().map(|(key, value)| (key, Some(value))));
    }
    for (dataset, memory) in latest {
        let (remember, forget): (Vec<_>, Vec<_>) = memory.into_iter().partition(|(_, value)| value.is_some());
        let sql = "DELETE FROM watch_memory WHERE dataset = ? AND key IN ({})";
        session.each(sql, params![&*dataset], listed(forget.into_iter().map(|(key, _)| key))).await?;
        let rows = remember.into_iter().map(|(key, value)| params![&*dataset, key, value]).collect();
        let sql = "INSERT INTO watch_memory VALUES {} ON CONFLICT (dataset, key) DO UPDATE SET value = excluded.value";
        session.each(sql, params![], rows).await?;
    }
    Ok(())
}
