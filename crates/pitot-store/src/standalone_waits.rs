//! The waits that belong to no DAG. A server adds and cancels them, and a triggerer ends them.
//!
//! Keys and the numbers of ends are each given out under a row lock. So both become visible in order, and a reader
//! with a cursor misses none.

use std::collections::BTreeMap;

use pitot_model::limits::STANDALONE_WAITS;
use pitot_model::record::{AuditEntry, WaitEnd, WaitKey, WaitRecord, WaitState};
use pitot_model::time::{self, Time};
use serde_json::Value;

use crate::counters::{self, Position};
use crate::events::all_of;
use crate::sql::{Param, Row, json, listed, params};
use crate::{Result, Store, audit};

/// What [`read`] reads, but for the output, which comes last.
const COLUMNS: &str = "key, digest, end_number, id, kind, owner, state, note, created_at, deadline, time";
const SELECT_OPEN: &str = "SELECT key, created_at, definition FROM standalone_waits WHERE state = 'waiting'";
/// An output may be large, so few ends are read at once.
const ENDS_PER_READ: usize = 64;

/// A standalone wait, without its definition.
#[derive(Clone, Debug)]
pub struct StoredWait {
    /// The number by which Pitot refers to the wait internally.
    pub key: WaitKey,
    /// The digest of its definition, which tells a repeated request from another with the same id.
    pub digest: String,
    /// Its place in the order of all ends, or 0 while it waits.
    pub end_number: u64,
    /// What the API shows of it.
    pub record: WaitRecord,
}

/// What a triggerer needs of a standalone wait that has not ended.
pub struct OpenWait {
    /// The wait's key.
    pub key: WaitKey,
    /// When it was created.
    pub created_at: Time,
    /// The JSON text of its [`WaitDefinition`](pitot_model::record::WaitDefinition), with secrets sealed.
    pub definition: String,
}

/// What became of a request to add a standalone wait.
pub enum AddedWait {
    /// The wait is stored under this key.
    New(WaitKey),
    /// This wait has the id already.
    Taken(Box<StoredWait>),
    /// Its owner has as many open waits as are allowed.
    TooMany,
}

impl Store {
    /// Stores a wait, along with `entry`, unless its id is taken or its owner has too many.
    pub async fn add_standalone_wait(
        &self,
        record: &WaitRecord,
        definition: &Value,
        digest: &str,
        entry: Option<&AuditEntry>,
    ) -> Result<AddedWait> {
        // A client that has restarted repeats all its requests, and a repeat needs no write.
        if let Some(taken) = self.standalone_wait(&record.id).await? {
            return Ok(AddedWait::Taken(Box::new(taken)));
        }
        // A refusal commits too, since a rollback closes the connection. That only leaves a key unused.
        let mut session = self.database.write().await?;
        let key = counters::reserve(&mut session, Position::LastWait, 1).await? + 1;
        let sql = format!("SELECT {COLUMNS}, output FROM standalone_waits WHERE id = ?");
        let taken = session.all(&sql, params![&*record.id], read).await?.pop();
        if let Some(taken) = taken {
            session.commit().await?;
            return Ok(AddedWait::Taken(Box::new(taken)));
        }
        if counters::open_waits(&mut session, &record.owner).await? >= STANDALONE_WAITS as i64 {
            session.commit().await?;
            return Ok(AddedWait::TooMany);
        }
        let sql = "INSERT INTO standalone_waits (key, id, kind, owner, digest, state, created_at, deadline, definition) \
            VALUES (?, ?, ?, ?, ?, 'waiting', ?, ?, ?)";
        let WaitRecord { id, kind, owner, created_at, deadline, .. } = record;
        let values = params![key, &**id, &**kind, &**owner, digest, *created_at, *deadline, json(definition)];
        session.rows(sql, values).await?;
        counters::add_open_waits(&mut session, BTreeMap::from([(owner.clone(), 1)])).await?;
        if let Some(entry) = entry {
            audit::write(&mut session, std::slice::from_ref(entry)).await?;
        }
        session.commit().await?;
        Ok(AddedWait::New(key))
    }

    /// Ends those of the waits that have not ended, so that only the first end of each counts. If there are any,
    /// `entry` is written along with them. Returns their keys.
    pub async fn end_standalone_waits(&self, ends: &[WaitEnd], entry: Option<&AuditEntry>) -> Result<Vec<WaitKey>> {
        let mut session = self.database.write().await?;
        // Reserving nothing takes the lock. How many numbers are needed shows only afterwards.
        let last_number = counters::reserve(&mut session, Position::LastWaitEnd, 0).await?;
        let now = time::now();
        let sql = "UPDATE standalone_waits SET state = ?, end_number = ?, time = ?, note = ?, output = ? \
            WHERE key = ? AND state = 'waiting' RETURNING owner";
        let mut ended = Vec::new();
        let mut open_waits = BTreeMap::<String, i64>::new();
        for end in ends {
            let number = last_number + ended.len() as u64 + 1;
            let values = params![end.state.to_string(), number, now, end.note.as_deref(), json(&end.output), end.key];
            if let Some(owner) = session.value::<String>(sql, values).await? {
                ended.push(end.key);
                *open_waits.entry(owner).or_default() -= 1;
            }
        }
        counters::add_open_waits(&mut session, open_waits).await?;
        counters::reserve(&mut session, Position::LastWaitEnd, ended.len()).await?;
        if let Some(entry) = entry.filter(|_| !ended.is_empty()) {
            audit::write(&mut session, std::slice::from_ref(entry)).await?;
        }
        session.commit().await?;
        Ok(ended)
    }

    /// Returns the wait with this id.
    pub async fn standalone_wait(&self, id: &str) -> Result<Option<StoredWait>> {
        let sql = format!("SELECT {COLUMNS}, output FROM standalone_waits WHERE id = ?");
        Ok(self.database.look_up().await?.all(&sql, params![id], read).await?.pop())
    }

    /// Lists waits without their outputs, newest first, from below the key `before`.
    pub async fn standalone_waits(
        &self,
        owner: Option<&str>,
        state: Option<WaitState>,
        before: Option<WaitKey>,
        limit: usize,
    ) -> Result<Vec<StoredWait>> {
        let (mut conditions, mut params) =
            all_of([("owner = ?", owner.map(Param::from)), ("key < ?", before.map(Param::from))]);
        if let Some(state) = state {
            // The state is written out, so that the index of the open waits can serve.
            conditions += &format!(" AND state = '{state}'");
        }
        params.push(limit.into());
        let sql = format!(
            "SELECT {COLUMNS}, CAST(NULL AS TEXT) FROM standalone_waits WHERE {conditions} ORDER BY key DESC LIMIT ?"
        );
        self.database.read().await?.all(&sql, params, read).await
    }

    /// Returns the number of the latest end.
    pub async fn last_wait_end(&self) -> Result<u64> {
        counters::read(&mut self.database.read().await?, Position::LastWaitEnd).await
    }

    /// Returns the next waits that ended after the end with this number, in order. Empty only if there are none.
    pub async fn wait_ends_after(&self, number: u64) -> Result<Vec<StoredWait>> {
        let sql =
            format!("SELECT {COLUMNS}, output FROM standalone_waits WHERE end_number > ? ORDER BY end_number LIMIT ?");
        self.database.read().await?.all(&sql, params![number, ENDS_PER_READ], read).await
    }

    /// Returns those of the waits with these keys that have not ended.
    pub async fn open_waits(&self, keys: &[WaitKey]) -> Result<Vec<OpenWait>> {
        let sql = format!("{SELECT_OPEN} AND key IN ({{}})");
        let items = listed(keys.iter().copied());
        let mut rows = self.database.look_up().await?.each(&sql, params![], items).await?;
        rows.iter_mut().map(read_open).collect()
    }

    /// Returns the next `limit` waits after the key `after` that have not ended, in order.
    pub async fn open_waits_after(&self, after: WaitKey, limit: usize) -> Result<Vec<OpenWait>> {
        let sql = format!("{SELECT_OPEN} AND key > ? ORDER BY key LIMIT ?");
        self.database.read().await?.all(&sql, params![after, limit], read_open).await
    }
}

fn read(row: &mut Row) -> Result<StoredWait> {
    Ok(StoredWait {
        key: row.get()?,
        digest: row.get()?,
        end_number: row.optional::<u64>()?.unwrap_or_default(),
        record: WaitRecord {
            id: row.get()?,
            kind: row.get()?,
            owner: row.get()?,
            state: row.parsed()?,
            note: row.optional()?,
            created_at: row.get()?,
            deadline: row.get()?,
            ended_at: row.optional()?,
            output: row.json_or_default()?,
        },
    })
}

fn read_open(row: &mut Row) -> Result<OpenWait> {
    Ok(OpenWait { key: row.get()?, created_at: row.get()?, definition: row.get()? })
}
