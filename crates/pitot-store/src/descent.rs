//! Finds the events that descend from a run or from another event. Pitot makes their ids, which begin with the number
//! of that run or event.

use pitot_model::record::{Event, EventSeq, OUTLET_SOURCE, REPLAY_SOURCE, RunKey};

use crate::events::{COLUMNS, read};
use crate::sql::params;
use crate::{Result, Store};

impl Store {
    /// Returns the first events after `after` that the outlets of `run` have emitted, in the store's order.
    pub async fn produced_by(&self, run: RunKey, after: EventSeq, limit: usize) -> Result<Vec<Event>> {
        // The character `/` follows `.`. Adding 0 keeps the database from walking through all events in their order.
        let sql = format!(
            "SELECT {COLUMNS} FROM events e WHERE source = '{OUTLET_SOURCE}' AND id > ? AND id < ? AND seq + 0 > ? \
             ORDER BY seq + 0 LIMIT ?"
        );
        self.database.read().await?.all(&sql, params![format!("{run}."), format!("{run}/"), after, limit], read).await
    }

    /// Returns the first replays of `original`, in the store's order.
    pub async fn replays_of(&self, original: &Event, limit: usize) -> Result<Vec<Event>> {
        // The character `A` follows `@`.
        let sql = format!(
            "SELECT {COLUMNS} FROM events e WHERE dataset = ? AND id > ? AND id < ? AND source = '{REPLAY_SOURCE}' \
             ORDER BY seq + 0 LIMIT ?"
        );
        let seq = original.seq;
        let params = params![&*original.body.dataset, format!("{seq}@"), format!("{seq}A"), limit];
        self.database.read().await?.all(&sql, params, read).await
    }
}
