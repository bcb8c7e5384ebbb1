//! Prunes history once it is old, in short steps. An unfinished run or a pending event is never touched.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pitot_model::Name;
use pitot_model::record::{EventSeq, RunKey};
use pitot_model::scheduling::Changes;
use pitot_model::time::{Time, earlier};
use tokio::sync::{Mutex as AsyncMutex, MutexGuard as AsyncMutexGuard};

use crate::counters::{self, Position};
use crate::deletion::delete_runs;
use crate::sql::{Row, Session, listed, params};
use crate::{Result, Store, Term};

/// How long a subscriber may be away, at most.
pub const FEED_RETENTION: Duration = Duration::from_secs(7 * 86_400);
/// Records looked at in one step, so that no step holds the store for long.
const STEP: usize = 256;
/// A step ends with the run that brings its tasks, or its events, to this many.
/// It is also the number of runs that one step reads in search of the versions that are still in use.
const ROWS_PER_STEP: usize = 4_096;

/// How long history is kept.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    /// How long a run is kept after its end.
    pub runs: Duration,
    /// Within this time, a repeat of an event changes nothing.
    pub event_ids: Duration,
    /// How long an entry of the audit trail is kept.
    pub audit: Duration,
}

/// The next step of a pass over the history. The variants are in the order of the pass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sweep {
    /// Deletes old runs.
    Runs {
        /// The last run that was looked at.
        after: RunKey,
    },
    /// Deletes old events that nothing refers to.
    Events {
        /// The last event that was looked at.
        after: EventSeq,
    },
    /// Deletes old entries of the feed that subscribers read. A row holds several, up to its position `last`.
    Feed {
        /// The last position that was looked at.
        after: u64,
    },
    /// Deletes the standalone waits that ended long ago.
    StandaloneWaits {
        /// The number of the last end that was looked at.
        after: u64,
    },
    /// Deletes old dead letters.
    DeadLetters {
        /// The last id that was looked at.
        after: u64,
    },
    /// Deletes old entries of the audit trail.
    Audit {
        /// The last id that was looked at.
        after: u64,
    },
    /// Lists the DAG versions that are no longer in force.
    SupersededVersions,
    /// Takes the versions that runs still use off that list.
    VersionsOfRuns {
        /// The last run that was looked at.
        after: RunKey,
    },
    /// Deletes the versions that remain on the list.
    UnusedVersions,
}

impl Sweep {
    /// The first step of a pass.
    pub const START: Self = Self::Runs { after: 0 };
}

/// Keeps a sweep from deleting what the scheduler is about to use again. Only the leader sweeps and commits, so the
/// two meet in one process.
#[derive(Default)]
pub(crate) struct Pruning {
    /// Each step holds this lock. The set has the DAG versions for which the pass has found no use so far.
    step: AsyncMutex<HashSet<Name>>,
    /// The runs that commands have read since the last commit, and that the next commit may reopen.
    recalled: Mutex<HashSet<RunKey>>,
    /// Whether [`Store::tidy`] may find work.
    pub is_untidy: AtomicBool,
}

/// No step of a sweep runs while this lives.
pub(crate) type Pause<'a> = AsyncMutexGuard<'a, HashSet<Name>>;

impl Pruning {
    pub async fn pause(&self) -> Pause<'_> {
        self.step.lock().await
    }

    /// Spares `runs` until the next commit. They must have been read within the pause.
    pub fn spare(&self, _pause: Pause<'_>, runs: impl Iterator<Item = RunKey>) {
        self.recalled().extend(runs);
    }

    /// Pauses the sweep for a commit that puts versions in force, or that deletes runs which it has not recalled.
    pub async fn before_commit(&self, changes: &Changes) -> Option<Pause<'_>> {
        if changes.versions.is_empty() && changes.purges.is_empty() && changes.deleted_dags.is_empty() {
            return None;
        }
        let mut unused = self.pause().await;
        for (version, _) in &changes.versions {
            unused.remove(version);
        }
        Some(unused)
    }

    pub fn after_commit(&self, changes: &Changes) {
        self.recalled().clear();
        if changes.deletes_runs() {
            self.is_untidy.store(true, Ordering::SeqCst);
        }
    }

    fn recalled(&self) -> MutexGuard<'_, HashSet<RunKey>> {
        self.recalled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Records from before `cutoff` are old.
#[derive(Clone, Copy)]
struct Age {
    cutoff: Time,
    now: Time,
}

impl Store {
    /// Takes one short step, and returns the next. Runs are counted from their end, and events go no sooner than
    /// their runs. A DAG's newest run and a dataset's newest event stay, for those who wait on them.
    /// [`Self::tidy`] then deletes the rows that deleted runs have left, and gives the space back.
    pub async fn sweep(&self, term: Term, step: Sweep, retention: Retention, now: Time) -> Result<Option<Sweep>> {
        let kept_for = |span: Duration| Age { cutoff: earlier(now, span), now };
        let events_kept = retention.runs.max(retention.event_ids);
        let mut unused = self.pruning.pause().await;
        let recalled = self.pruning.recalled().clone();
        let mut transaction = self.fenced(term).await?;
        // Deleting must still work when the disk is too full for other writes.
        transaction.use_reserved_space()?;
        let session = &mut transaction;
        let next = match step {
            Sweep::Runs { after } => Some(sweep_runs(session, after, kept_for(retention.runs), &recalled).await?),
            Sweep::Events { after } => Some(sweep_events(session, after, kept_for(events_kept)).await?),
            Sweep::Feed { after } => {
                let last =
                    sweep_table(session, "feed", "last", after, kept_for(events_kept.min(FEED_RETENTION))).await?;
                Some(last.map_or(Sweep::StandaloneWaits { after: 0 }, |after| Sweep::Feed { after }))
            }
            Sweep::StandaloneWaits { after } => {
                let age = kept_for(events_kept.min(FEED_RETENTION));
                let last = sweep_table(session, "standalone_waits", "end_number", after, age).await?;
                Some(last.map_or(Sweep::DeadLetters { after: 0 }, |after| Sweep::StandaloneWaits { after }))
            }
            Sweep::DeadLetters { after } => {
                let last = sweep_table(session, "dead_letters", "id", after, kept_for(retention.runs)).await?;
                Some(last.map_or(Sweep::Audit { after: 0 }, |after| Sweep::DeadLetters { after }))
            }
            Sweep::Audit { after } => {
                let last = sweep_table(session, "audit", "id", after, kept_for(retention.audit)).await?;
                Some(last.map_or(Sweep::SupersededVersions, |after| Sweep::Audit { after }))
            }
            Sweep::SupersededVersions => {
                let sql = "SELECT version FROM versions EXCEPT SELECT version FROM dags";
                *unused = HashSet::from_iter(session.all(sql, params![], Row::get::<Name>).await?);
                Some(Sweep::VersionsOfRuns { after: 0 })
            }
            Sweep::VersionsOfRuns { after } => Some(spare_versions_of_runs(session, after, &mut unused).await?),
            Sweep::UnusedVersions => delete_versions(session, &mut unused).await?,
        };
        transaction.commit().await?;
        self.pruning.is_untidy.fetch_or(next.is_none(), Ordering::SeqCst);
        Ok(next)
    }

    /// The time that the sweep last believed, as [`Self::set_sweep_time`] left it.
    pub async fn sweep_time(&self) -> Result<Option<Time>> {
        self.database.read().await?.value("SELECT value FROM counters WHERE name = 'sweep_time'", params![]).await
    }

    /// Records the time by which the sweep judges age, so that a later jump of the clock can be noticed.
    pub async fn set_sweep_time(&self, time: Time) -> Result<()> {
        let sql =
            "INSERT INTO counters VALUES ('sweep_time', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        self.database.write_one(sql, params![time]).await.map(drop)
    }
}

/// Reads the next records of a table whose time rises with its number, and returns the number of the last before the
/// first young one. A record from the future was dated by a wrong clock, and must not hold up those after it.
async fn end_of_old_page(session: &mut Session, sql: &str, after: u64, age: Age) -> Result<Option<u64>> {
    let page = session.all(sql, params![after, STEP], |row| Ok((row.get::<u64>()?, row.get::<Time>()?))).await?;
    let old = page.into_iter().take_while(|(_, time)| *time < age.cutoff || *time > age.now);
    Ok(old.last().map(|(number, _)| number))
}

async fn sweep_runs(session: &mut Session, after: RunKey, age: Age, recalled: &HashSet<RunKey>) -> Result<Sweep> {
    let sql = "SELECT key, created_at FROM runs WHERE key > ? ORDER BY key LIMIT ?";
    let Some(mut last) = end_of_old_page(session, sql, after, age).await? else {
        return Ok(Sweep::Events { after: 0 });
    };
    // The page is cut short if its runs have many rows. A fate records what became of one event for one DAG.
    for table in ["tasks", "fates"] {
        let sql = format!("SELECT run FROM {table} WHERE run > ? AND run <= ? ORDER BY run LIMIT 1 OFFSET ?");
        last = session.value::<RunKey>(&sql, params![after, last, ROWS_PER_STEP]).await?.unwrap_or(last);
    }
    // An unfinished run may depend on the run before it as its past. Under `catchup`, manual runs do not count for that.
    // The subquery gives NULL for a DAG's newest run, which is how that run stays.
    let next_has_ended = |condition: &str| {
        format!(
            "(SELECT n.ended_at IS NOT NULL FROM runs n WHERE n.dag = r.dag AND n.logical_date >= r.logical_date \
             AND (n.logical_date > r.logical_date OR n.key > r.key) {condition} ORDER BY n.logical_date, n.key LIMIT 1)"
        )
    };
    let sql = format!(
        "SELECT key FROM runs r WHERE key > ? AND key <= ? AND ended_at < ? AND {} \
         AND (kind = 'manual' OR coalesce({}, true))",
        next_has_ended(""),
        next_has_ended("AND n.kind <> 'manual'")
    );
    let mut old = session.all(&sql, params![after, last, age.cutoff], Row::get::<RunKey>).await?;
    old.retain(|key| !recalled.contains(key));
    delete_runs(session, &old).await?;
    Ok(Sweep::Runs { after: last })
}

async fn sweep_events(session: &mut Session, after: EventSeq, age: Age) -> Result<Sweep> {
    let sql = "SELECT seq, stored_at FROM events WHERE seq > ? ORDER BY seq LIMIT ?";
    let Some(last) = end_of_old_page(session, sql, after, age).await? else { return Ok(Sweep::Feed { after: 0 }) };
    // An event stays while it is pending or claimed by a run (its fate is not dropped), while a run records that it
    // waited for it (`needs_met`), and while it is the newest of its dataset (`activity`).
    let sql = "DELETE FROM events WHERE seq > ? AND seq <= ? AND stored_at < ? \
        AND NOT EXISTS (SELECT 1 FROM fates f WHERE f.seq = events.seq AND f.dropped IS NULL) \
        AND NOT EXISTS (SELECT 1 FROM needs_met n WHERE n.seq = events.seq) \
        AND NOT EXISTS (SELECT 1 FROM activity a WHERE a.dataset = events.dataset AND a.last_seq = events.seq) RETURNING seq";
    // Events that the scheduler has yet to read have no fates, and must stay too.
    let last_read = counters::read(session, Position::Folded).await?;
    let deleted = session.all(sql, params![after, last.min(last_read), age.cutoff], Row::get::<u64>).await?;
    session.each("DELETE FROM fates WHERE seq IN ({})", params![], listed(deleted)).await?;
    Ok(Sweep::Events { after: last })
}

/// Deletes the next page of `table` up to its last old record, whose column `number` orders them. Returns where the
/// next step begins, if one is needed.
async fn sweep_table(session: &mut Session, table: &str, number: &str, after: u64, age: Age) -> Result<Option<u64>> {
    let sql = format!("SELECT {number}, time FROM {table} WHERE {number} > ? ORDER BY {number} LIMIT ?");
    let Some(last) = end_of_old_page(session, &sql, after, age).await? else { return Ok(None) };
    let last_old = format!("SELECT max({number}) FROM {table} WHERE {number} > ? AND {number} <= ? AND time < ?");
    let sql = format!("DELETE FROM {table} WHERE {number} > ? AND {number} <= ({last_old})");
    session.rows(&sql, params![after, after, last, age.cutoff]).await?;
    Ok(Some(last))
}

/// Takes the versions of the next runs out of `unused`.
async fn spare_versions_of_runs(session: &mut Session, after: RunKey, unused: &mut HashSet<Name>) -> Result<Sweep> {
    if unused.is_empty() {
        return Ok(Sweep::UnusedVersions);
    }
    let sql = "SELECT version, max(key) FROM (SELECT key, version FROM runs WHERE key > ? ORDER BY key LIMIT ?) page \
        GROUP BY version";
    let mut last = None;
    for mut row in session.rows(sql, params![after, ROWS_PER_STEP]).await? {
        unused.remove(&row.get::<Name>()?);
        last = last.max(Some(row.get::<RunKey>()?));
    }
    Ok(last.map_or(Sweep::UnusedVersions, |after| Sweep::VersionsOfRuns { after }))
}

async fn delete_versions(session: &mut Session, unused: &mut HashSet<Name>) -> Result<Option<Sweep>> {
    let page = Vec::from_iter(unused.iter().take(STEP).cloned());
    let versions = listed(page.iter().map(|version| version.to_string()));
    session.each("DELETE FROM versions WHERE version IN ({})", params![], versions).await?;
    for version in &page {
        unused.remove(version);
    }
    Ok((!unused.is_empty()).then_some(Sweep::UnusedVersions))
}
