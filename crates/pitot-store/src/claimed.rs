//! The events that runs have claimed.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use pitot_model::limits;
use pitot_model::record::{Event, EventSeq, Run, RunKey};

use crate::events::{COLUMNS, read};
use crate::sql::{Session, listed, params};
use crate::{Error, Result, Store};

/// Events that take fewer bytes than this are read again for each task, which costs less than sharing them.
const WORTH_SHARING: u64 = 64 * 1024;

/// The events of the large runs whose tasks are under way in this process, so that those tasks share one copy.
#[derive(Default)]
pub(crate) struct SharedEvents(Mutex<HashMap<RunKey, Weak<[Event]>>>);

impl SharedEvents {
    fn lock(&self) -> MutexGuard<'_, HashMap<RunKey, Weak<[Event]>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A run that has not started may have gathered more events since they were read.
    fn find(&self, run: &Run) -> Option<Arc<[Event]>> {
        self.lock().get(&run.key)?.upgrade().filter(|events| events.len() == run.detail.events as usize)
    }

    fn share(&self, run: &Run, events: Vec<Event>) -> Arc<[Event]> {
        let events = self.find(run).unwrap_or_else(|| events.into());
        if run.detail.extra_bytes >= WORTH_SHARING {
            let mut shared = self.lock();
            shared.retain(|_, events| events.strong_count() > 0);
            shared.insert(run.key, Arc::downgrade(&events));
        }
        events
    }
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
    ) -> Result<HashMap<RunKey, Arc<[Event]>>> {
        if let Some(run) = runs.iter().find(|run| run.detail.extra_bytes > limits::RUN_EXTRA_BYTES) {
            return Err(Error::TooLarge(format!(
                "the run's events hold {} bytes of extra, and a task can be given {}",
                run.detail.extra_bytes,
                limits::RUN_EXTRA_BYTES
            )));
        }
        let claiming = || runs.iter().filter(|run| run.detail.events > 0);
        let mut found = HashMap::from_iter(claiming().filter_map(|run| Some((run.key, self.shared_events.find(run)?))));
        let missing = Vec::from_iter(claiming().filter(|run| !found.contains_key(&run.key)));
        let mut read = claimed(session, &Vec::from_iter(missing.iter().map(|run| run.key))).await?;
        for run in missing {
            found.insert(run.key, self.shared_events.share(run, read.remove(&run.key).unwrap_or_default()));
        }
        Ok(found)
    }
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
