//! Writes one batch of the scheduler in one transaction.

use pitot_model::definition::Problem;
use pitot_model::record::WatchUpdate;
use pitot_model::scheduling::{Changes, Counts};
use pitot_model::time::Time;

use crate::sql::{Items, Session, params};
use crate::{
    Error, Result, Store, Term, catalog, deletion, deliveries, events, feed, history, needs_met, runs, tasks,
    watch_memory,
};

#[derive(Debug, Default, PartialEq)]
pub struct Commit {
    pub changes: Changes,
    /// Their events must be in `changes`.
    pub watch_updates: Vec<WatchUpdate>,
    /// Replaces the problems of the DAG folder.
    pub problems: Option<Vec<Problem>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Committed {
    pub new_events: bool,
    pub new_feed: bool,
    /// DAGs, datasets, pools or problems.
    pub new_catalog: bool,
    pub new_deliveries: bool,
}

impl Store {
    /// An empty commit writes nothing. It still fails if the term is over, since a deposed leader finds nothing to
    /// change for results that it knows nothing of, and must not confirm them.
    pub async fn commit(&self, term: Term, commit: Commit, now: Time) -> Result<Committed> {
        if commit == Commit::default() {
            if self.is_shared() {
                self.check_term(term).await?;
            }
            self.pruning.after_commit(&commit.changes);
            return Ok(Committed::default());
        }
        let Commit { changes, watch_updates, problems } = commit;
        let new_catalog = problems.is_some()
            || changes.dags.len() + changes.deleted_dags.len() + changes.datasets.len() + changes.pools.len() > 0;
        let _sweep_paused = self.pruning.before_commit(&changes).await;
        let (mut session, feed_end) = self.fenced_at_feed_end(term).await?;
        if !changes.deleted_runs.is_empty() || !changes.deleted_dags.is_empty() {
            session.use_last_room()?;
        }
        catalog::write(&mut session, &changes, problems).await?;
        runs::write(&mut session, &changes.runs).await?;
        tasks::write(&mut session, &changes).await?;
        history::write(&mut session, &changes).await?;
        events::write_fates(&mut session, &changes).await?;
        needs_met::write(&mut session, &changes).await?;
        watch_memory::write(&mut session, watch_updates).await?;
        deliveries::write(&mut session, &changes.deliveries, now).await?;
        feed::write(&mut session, &changes.feed, feed_end, now).await?;
        write_counters(&mut session, &changes, feed_end).await?;
        deletion::delete_runs(&mut session, &changes.deleted_runs).await?;
        for dag in &changes.deleted_dags {
            deletion::delete_dag(&mut session, dag).await?;
        }
        // Last, since it holds up every publisher until the commit.
        let stored = events::append(&mut session, &changes.events).await?;
        // SQLite rolls back a commit that fails. The answer of PostgreSQL may be lost after it has committed.
        let doubt = |error| if self.is_shared() { Error::Undecided(Box::new(error)) } else { error };
        session.commit().await.map_err(doubt)?;
        self.pruning.after_commit(&changes);

        changes.versions.into_iter().for_each(|(version, dag)| self.versions.insert(version, dag));
        Ok(Committed {
            new_events: stored.contains(&true),
            new_feed: !changes.feed.is_empty(),
            new_catalog,
            new_deliveries: !changes.deliveries.is_empty(),
        })
    }

    /// The number of runs and tasks in each state, from counters that every commit keeps up.
    pub async fn counts(&self) -> Result<Counts> {
        let mut counts = Counts::default();
        for mut row in self.database.read().await?.rows("SELECT name, value FROM counters", params![]).await? {
            let (name, value): (String, i64) = (row.get()?, row.get()?);
            match name.split_once('.') {
                Some(("runs", state)) => counts.runs.extend(state.parse().ok().map(|state| (state, value))),
                Some(("tasks", state)) => counts.tasks.extend(state.parse().ok().map(|state| (state, value))),
                _ => {}
            }
        }
        Ok(counts)
    }
}

/// Cursors are set; the counters of states, whose names hold a dot, are moved.
const UPSERT_COUNTERS: &str = "INSERT INTO counters VALUES {} ON CONFLICT (name) DO UPDATE \
    SET value = excluded.value + CASE WHEN counters.name LIKE '%.%' THEN counters.value ELSE 0 END";

async fn write_counters(session: &mut Session, changes: &Changes, feed_end: u64) -> Result<()> {
    let cursors = changes.cursor.iter().flat_map(|at| [params!["folded", at.folded], params!["last_run", at.last_run]]);
    let mut items = Vec::from_iter(cursors);
    items.extend((!changes.feed.is_empty()).then(|| params!["feed", feed_end + changes.feed.len() as u64]));
    items.extend(moves(&changes.counts));
    session.insert(UPSERT_COUNTERS, items).await
}

pub(crate) async fn move_counts(session: &mut Session, counts: &Counts) -> Result<()> {
    session.insert(UPSERT_COUNTERS, moves(counts)).await
}

fn moves(counts: &Counts) -> Items {
    let runs = counts.runs.iter().map(|(state, by)| params![format!("runs.{state}"), *by]);
    runs.chain(counts.tasks.iter().map(|(state, by)| params![format!("tasks.{state}"), *by])).collect()
}

/// Moves a counter on by `count`, and gives the value that it had. Its row stays locked until the commit, so numbers
/// become visible in their order.
pub(crate) async fn reserve(session: &mut Session, counter: &str, count: usize) -> Result<u64> {
    let sql = "UPDATE counters SET value = value + ? WHERE name = ? RETURNING value";
    Ok(session.value::<u64>(sql, params![count, counter]).await?.unwrap_or_default().saturating_sub(count as u64))
}

pub(crate) async fn counter(session: &mut Session, name: &str) -> Result<u64> {
    Ok(session.value("SELECT value FROM counters WHERE name = ?", params![name]).await?.unwrap_or_default())
}
