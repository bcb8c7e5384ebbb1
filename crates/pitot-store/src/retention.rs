//! Deletes history: on request, or once it is old. An unfinished run or a pending event is never touched.

use std::time::Duration;

use pitot_core::engine::Counts;
use pitot_core::record::{EventSeq, RunKey, TaskState};
use pitot_core::time::{Time, earlier};

use crate::commit::{counter, move_counts};
use crate::sql::{Row, Session, listed, params};
use crate::{Result, Store, Term};

/// How long a subscriber may be away, at most.
const FEED_RETENTION: Duration = Duration::from_secs(7 * 86_400);
/// Records looked at in one step, so that no step holds the store for long.
const STEP: usize = 256;

/// How long history is kept.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    pub runs: Duration,
    /// Within this time, a repeat of an event changes nothing.
    pub event_ids: Duration,
}

/// Where a pass over the history stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sweep {
    Runs { after: RunKey },
    Events { after: EventSeq },
    Feed,
    Versions,
}

impl Sweep {
    pub const START: Self = Self::Runs { after: 0 };
}

impl Store {
    /// Takes one short step, and gives the next. Runs are counted from their end, and events go no sooner than
    /// their runs. A DAG's newest run and a dataset's newest event stay, for those who
    /// wait on them.
    pub async fn sweep(&self, term: Term, step: Sweep, retention: Retention, now: Time) -> Result<Option<Sweep>> {
        let (of_runs, of_events) =
            (earlier(now, retention.runs), earlier(now, retention.runs.max(retention.event_ids)));
        let mut session = self.fenced(term).await?;
        let next = match step {
            Sweep::Runs { after } => Some(sweep_runs(&mut session, after, of_runs).await?),
            Sweep::Events { after } => Some(sweep_events(&mut session, after, of_events).await?),
            Sweep::Feed => Some(sweep_feed(&mut session, earlier(now, FEED_RETENTION).max(of_events)).await?),
            Sweep::Versions => {
                session.rows("DELETE FROM dead_letters WHERE time < ?", params![of_runs]).await?;
                let superseded = "SELECT version FROM versions EXCEPT SELECT version FROM dags";
                let sql =
                    format!("DELETE FROM versions WHERE version IN ({superseded} EXCEPT SELECT version FROM runs)");
                if !session.rows(&format!("{superseded} LIMIT 1"), params![]).await?.is_empty() {
                    session.rows(&sql, params![]).await?;
                }
                None
            }
        };
        session.commit().await?;
        Ok(next)
    }
}

/// The numbers of the next records in a table whose `time` rises with its `number`, up to the first young one.
async fn old_page(session: &mut Session, sql: &str, after: u64, cutoff: Time) -> Result<Vec<u64>> {
    let page = session.all(sql, params![after, STEP], |row| Ok((row.get()?, row.get::<Time>()?))).await?;
    Ok(page.into_iter().take_while(|(_, time)| *time < cutoff).map(|(number, _)| number).collect())
}

async fn sweep_runs(session: &mut Session, after: RunKey, cutoff: Time) -> Result<Sweep> {
    let page =
        old_page(session, "SELECT key, created_at FROM runs WHERE key > ? ORDER BY key LIMIT ?", after, cutoff).await?;
    let Some(&last) = page.last() else { return Ok(Sweep::Events { after: 0 }) };
    let sql = "SELECT key FROM runs r WHERE key > ? AND key <= ? AND ended_at < ? AND EXISTS (SELECT 1 FROM runs n \
        WHERE n.dag = r.dag AND n.logical_date >= r.logical_date AND (n.logical_date > r.logical_date OR n.key > r.key) \
        AND n.ended_at IS NOT NULL)";
    let old = session.all(sql, params![after, last, cutoff], Row::get).await?;
    delete_runs(session, &old).await?;
    Ok(Sweep::Runs { after: last })
}

async fn sweep_events(session: &mut Session, after: EventSeq, cutoff: Time) -> Result<Sweep> {
    let page = old_page(session, "SELECT seq, stored_at FROM events WHERE seq > ? ORDER BY seq LIMIT ?", after, cutoff)
        .await?;
    let Some(&last) = page.last() else { return Ok(Sweep::Feed) };
    let sql = "DELETE FROM events WHERE seq > ? AND seq <= ? \
        AND NOT EXISTS (SELECT 1 FROM fates f WHERE f.seq = events.seq AND f.dropped IS NULL) \
        AND NOT EXISTS (SELECT 1 FROM needs_met n WHERE n.seq = events.seq) \
        AND NOT EXISTS (SELECT 1 FROM activity a WHERE a.dataset = events.dataset AND a.last_seq = events.seq) RETURNING seq";
    let folded = counter(session, "folded").await?;
    let deleted = session.all(sql, params![after, last.min(folded)], Row::get::<u64>).await?;
    session.each("DELETE FROM fates WHERE seq IN ({})", params![], listed(deleted)).await?;
    Ok(Sweep::Events { after: last })
}

async fn sweep_feed(session: &mut Session, cutoff: Time) -> Result<Sweep> {
    let page = old_page(session, "SELECT last, time FROM feed WHERE last > ? ORDER BY last LIMIT ?", 0, cutoff).await?;
    let Some(&last) = page.last() else { return Ok(Sweep::Versions) };
    session.rows("DELETE FROM feed WHERE last <= ?", params![last]).await?;
    Ok(Sweep::Feed)
}

pub(crate) async fn delete_runs(session: &mut Session, keys: &[RunKey]) -> Result<()> {
    let keys = listed(keys.iter().copied());
    let sql = "UPDATE fates SET run = NULL, \
        dropped = 'it was claimed by run ' || (SELECT run_id FROM runs WHERE key = fates.run) || ', since deleted' \
        WHERE run IN ({})";
    session.each(sql, params![], keys.clone()).await?;
    let mut counts = Counts::default();
    for mut row in session.each("DELETE FROM runs WHERE key IN ({}) RETURNING state", params![], keys.clone()).await? {
        *counts.runs.entry(row.parsed()?).or_default() -= 1;
    }
    for mut row in session.each("DELETE FROM tasks WHERE run IN ({}) RETURNING state", params![], keys.clone()).await? {
        *counts.tasks.entry(row.parsed()?).or_default() -= 1;
    }
    counts.tasks.remove(&TaskState::None);
    for table in ["past_tries", "outputs", "logs", "stash", "needs_met"] {
        session.each(&format!("DELETE FROM {table} WHERE run IN ({{}})"), params![], keys.clone()).await?;
    }
    move_counts(session, &counts).await
}

pub(crate) async fn delete_dag(session: &mut Session, dag: &str) -> Result<()> {
    loop {
        let keys = session.all("SELECT key FROM runs WHERE dag = ? LIMIT ?", params![dag, STEP], Row::get).await?;
        if keys.is_empty() {
            return session.rows("DELETE FROM dags WHERE id = ?", params![dag]).await.map(drop);
        }
        delete_runs(session, &keys).await?;
    }
}
