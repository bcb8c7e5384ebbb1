//! Writes one batch of the scheduler in one transaction.

use pitot_model::definition::Problem;
use pitot_model::record::WatchUpdate;
use pitot_model::scheduling::Changes;
use pitot_model::time::Time;

use crate::{
    Error, Result, Store, Term, audit, catalog, counters, deletion, deliveries, events, feed, history, needs_met, runs,
    tasks, watch_memory,
};

/// Everything that one batch of the scheduler writes.
#[derive(Debug, Default, PartialEq)]
pub struct Commit {
    /// What the engine has decided.
    pub changes: Changes,
    /// The changes to the watchers' memory. The events of these updates must be in `changes`.
    pub watch_updates: Vec<WatchUpdate>,
    /// Replaces the problems of the DAG folder.
    pub problems: Option<Vec<Problem>>,
}

/// What a commit has changed, so that the scheduler knows whom to notify.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Committed {
    /// Whether it stored an event that was not a repeat.
    pub new_events: bool,
    /// Whether it appended to the feed.
    pub new_feed: bool,
    /// Whether it changed DAGs, datasets, pools or problems.
    pub new_catalog: bool,
    /// Whether it added alerts to send.
    pub new_deliveries: bool,
}

impl Store {
    /// Writes a batch, all or nothing. An empty commit writes nothing. It still fails if the term is over, since a
    /// deposed leader finds nothing to change for results that it knows nothing of, and must not confirm them.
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
            || changes.projects.is_some()
            || changes.dags.len() + changes.deleted_dags.len() + changes.datasets.len() + changes.pools.len() > 0;
        let _sweep_paused = self.pruning.before_commit(&changes).await;
        let (mut session, feed_end) = self.fenced_at_feed_end(term).await?;
        if changes.deletes_runs() {
            session.use_reserved_space()?;
        }
        catalog::write(&mut session, &changes, problems).await?;
        runs::write(&mut session, &changes.runs).await?;
        crate::backfills::write(&mut session, &changes.runs).await?;
        tasks::write(&mut session, &changes).await?;
        history::write(&mut session, &changes).await?;
        events::write_fates(&mut session, &changes).await?;
        needs_met::write(&mut session, &changes).await?;
        crate::replies::write(&mut session, &changes.replies, now).await?;
        watch_memory::write(&mut session, watch_updates).await?;
        deliveries::write(&mut session, &changes.deliveries, now).await?;
        audit::write(&mut session, &changes.audit).await?;
        feed::write(&mut session, &changes.feed, feed_end, now).await?;
        counters::write(&mut session, &changes, feed_end).await?;
        deletion::delete_runs(&mut session, &changes.deleted_runs).await?;
        for purge in &changes.purges {
            deletion::purge(&mut session, purge).await?;
        }
        for dag in &changes.deleted_dags {
            deletion::delete_dag(&mut session, dag).await?;
        }
        // Events are appended last, since that blocks every publisher until the commit.
        let stored = events::append(&mut session, &changes.events).await?;
        // SQLite rolls back a commit that fails. The answer of PostgreSQL may be lost after it has committed.
        let undecided = |error| if self.is_shared() { Error::Undecided(Box::new(error)) } else { error };
        session.commit().await.map_err(undecided)?;
        self.pruning.after_commit(&changes);

        for (version, dag) in changes.versions {
            self.versions.insert(version, dag);
        }
        Ok(Committed {
            new_events: stored.contains(&true),
            new_feed: !changes.feed.is_empty(),
            new_catalog,
            new_deliveries: !changes.deliveries.is_empty(),
        })
    }
}
