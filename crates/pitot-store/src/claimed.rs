//! The events that runs have claimed.

use std::collections::HashMap;

use pitot_model::record::{Event, EventSeq, Run, RunEvents, RunKey};
use pitot_model::{Shared, limits};

use crate::events::{COLUMNS, read};
use crate::shared_reads::{Loaded, SharedReads};
use crate::sql::{Session, listed, params};
use crate::{Error, Result, Store};

/// Events that take fewer bytes than this are read again for each task, which costs less than sharing them.
const WORTH_SHARING: u64 = 16 * 1024;
/// About what an event takes beside its `extra`.
const EVENT_BYTES: u64 = 512;

/// The events of large runs, by the run and their number. A run that has not started may still gather more.
pub(crate) type SharedEvents = SharedReads<(RunKey, u32), RunEvents>;

/// Returns about how many bytes a run's events take in memory.
pub(crate) fn bytes_of_events(run: &Run) -> u64 {
    run.detail.extra_bytes + u64::from(run.detail.events) * EVENT_BYTES
}

impl Store {
    /// The events that each of `runs` claimed, in the store's order.
    pub async fn claimed_events(&self, runs: &[RunKey]) -> Result<HashMap<RunKey, Vec<Event>>> {
        claimed(&mut self.database.read().await?, runs).await
    }

    /// The next events that `run` claimed, in the store's order.
    pub async fn claimed_after(&self, run: RunKey, after: EventSeq, limit: usize) -> Result<Vec<Event>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM fates f JOIN events e ON e.seq = f.seq WHERE f.run = ? AND f.seq > ? \
             ORDER BY f.seq LIMIT ?"
        );
        self.database.read().await?.all(&sql, params![run, after, limit], read).await
    }

    /// All events of each of `runs`, as tasks get them.
    pub(crate) async fn events_for_tasks(
        &self,
        session: &mut Session,
        runs: &[Run],
    ) -> Result<HashMap<RunKey, Shared<RunEvents>>> {
        if let Some(run) = runs.iter().find(|run| run.detail.extra_bytes > limits::RUN_EXTRA_BYTES) {
            return Err(Error::TooLarge(format!(
                "the run's events hold {} bytes of extra, and a task can be given {}",
                run.detail.extra_bytes,
                limits::RUN_EXTRA_BYTES
            )));
        }
        let mut found = HashMap::new();
        let mut unshared = Vec::new();
        for run in runs {
            // A limited handle may see fewer events than others do.
            if bytes_of_events(run) >= WORTH_SHARING && self.visible().is_none() {
                let dag = self.version_on(session, &run.version).await?;
                let key = (run.key, run.detail.events);
                let loaded = Box::pin(self.shared_events.find_or_read(key, &dag, load(session, run))).await?;
                found.insert(run.key, loaded.data.unwrap_or_default());
            } else if run.detail.events > 0 {
                unshared.push(run.key);
            }
        }
        for (run, events) in claimed(session, &unshared).await? {
            found.insert(run, events.into_iter().collect());
        }
        Ok(found)
    }
}

async fn load(session: &mut Session, run: &Run) -> Result<Loaded<RunEvents>> {
    let events = claimed(session, &[run.key]).await?.remove(&run.key);
    Ok(Loaded { data: events.map(|events| events.into_iter().collect()), bytes: bytes_of_events(run) })
}

async fn claimed(session: &mut Session, runs: &[RunKey]) -> Result<HashMap<RunKey, Vec<Event>>> {
    let sql = format!(
        "SELECT f.run, {COLUMNS} FROM fates f JOIN events e ON e.seq = f.seq WHERE f.run IN ({{}}) ORDER BY f.run, f.seq"
    );
    let mut claimed = HashMap::<_, Vec<_>>::new();
    for mut row in session.each(&sql, params![], listed(runs.iter().copied())).await? {
        claimed.entry(row.get()?).or_default().push(read(&mut row)?);
    }
    Ok(claimed)
}
