//! The bounded reads with which `why` looks for the cause of a missing event.

use std::collections::HashMap;

use pitot_model::record::{InstanceIndex, OUTLET_SOURCE, PendingInput, REPLAY_SOURCE, RunKey, TaskState};
use pitot_model::time::Time;

use crate::sql::{Row, listed, params};
use crate::{Result, Store};

impl Store {
    /// Returns the newest `limit` events that are pending for `dag`, newest first.
    pub async fn pending_inputs(&self, dag: &str, limit: usize) -> Result<Vec<PendingInput>> {
        let sql = "SELECT e.dataset, e.partition, e.stored_at FROM fates f JOIN events e ON e.seq = f.seq \
            WHERE f.dag = ? AND f.run IS NULL AND f.dropped IS NULL ORDER BY f.seq DESC LIMIT ?";
        let read =
            |row: &mut Row| Ok(PendingInput { dataset: row.get()?, partition: row.optional()?, stored_at: row.get()? });
        self.database.read().await?.all(sql, params![dag, limit], read).await
    }

    /// Says when a publisher or watcher last sent an event of `dataset`, if that is among its newest `limit` events.
    pub async fn last_published(&self, dataset: &str, limit: usize) -> Result<Option<Time>> {
        let sql = "SELECT stored_at FROM (SELECT source, stored_at FROM events WHERE dataset = ? \
            ORDER BY seq DESC LIMIT ?) AS newest WHERE source NOT IN (?, ?) ORDER BY stored_at DESC LIMIT 1";
        self.database.read().await?.value(sql, params![dataset, limit, OUTLET_SOURCE, REPLAY_SOURCE]).await
    }

    /// Returns the states of the instances with these indexes in each of `runs`, as far as they have a row.
    pub async fn instance_states(
        &self,
        runs: &[RunKey],
        indexes: &[InstanceIndex],
    ) -> Result<HashMap<(RunKey, InstanceIndex), TaskState>> {
        let indexes = Vec::from_iter(indexes.iter().map(ToString::to_string)).join(", ");
        let sql = format!("SELECT run, slot, state FROM tasks WHERE slot IN ({indexes}) AND run IN ({{}})");
        let mut rows = self.database.read().await?.each(&sql, params![], listed(runs.iter().copied())).await?;
        rows.iter_mut().map(|row| Ok(((row.get()?, row.get()?), row.parsed()?))).collect()
    }
}
