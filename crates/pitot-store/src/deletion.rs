//! Deletes runs. A run is gone at once, but its logs and outputs can be of any size: what does not fit in one short
//! step is noted in `deleted_runs`, and goes in later steps.

use std::sync::atomic::Ordering;

use pitot_model::DagId;
use pitot_model::record::{RunKey, TaskState};
use pitot_model::scheduling::{Counts, Purge};

use crate::counters::add_counts;
use crate::sql::{Row, SLACK, Session, listed, params};
use crate::{Result, Store, Term};

const RUNS_PER_STEP: usize = 256;
const ROWS_PER_STEP: usize = 256;
const LEFT_BY_RUNS: [&str; 6] = ["logs", "renderings", "outputs", "stash", "past_tries", "needs_met"];
/// SQLite's file shrinks ahead of further deletions once this much of it is free, because SQLite searches its list of
/// free pages for each page that it gives back.
const MOST_FREE_BYTES: u64 = 64 * 1024 * 1024;

impl Store {
    /// Takes one short step at deleting what deleted runs have left, or at giving the space back to the file system.
    /// Returns whether there is more to do. It sends no query unless something has been deleted.
    pub async fn tidy(&self, term: Term) -> Result<bool> {
        if !self.pruning.is_untidy.swap(false, Ordering::SeqCst) {
            return Ok(false);
        }
        let outcome = self.tidy_one_step(term).await;
        if !matches!(outcome, Ok(false)) {
            self.pruning.is_untidy.store(true, Ordering::SeqCst);
        }
        outcome
    }

    async fn tidy_one_step(&self, term: Term) -> Result<bool> {
        let Some(file) = self.database.file() else { return self.delete_leftovers(term).await };
        if file.shrink(MOST_FREE_BYTES).await? || self.delete_leftovers(term).await? || file.shrink(SLACK).await? {
            return Ok(true);
        }
        file.finish_shrinking().await?;
        Ok(false)
    }

    /// Deletes one step's worth of the rows that deleted runs have left. Returns whether there were any.
    async fn delete_leftovers(&self, term: Term) -> Result<bool> {
        let mut session = self.fenced(term).await?;
        session.use_reserved_space()?;
        let sql = "SELECT run FROM deleted_runs ORDER BY run LIMIT ?";
        let keys = session.all(sql, params![RUNS_PER_STEP], Row::get::<RunKey>).await?;
        delete_some_rows_of(&mut session, &keys).await?;
        session.commit().await?;
        Ok(!keys.is_empty())
    }
}

pub(crate) async fn delete_runs(session: &mut Session, runs: &[RunKey]) -> Result<()> {
    if runs.is_empty() {
        return Ok(());
    }
    let keys = listed(runs.iter().copied());
    let sql = "UPDATE fates SET run = NULL, \
        dropped = 'it was claimed by run ' || (SELECT run_id FROM runs WHERE key = fates.run) || ', since deleted' \
        WHERE run IN ({})";
    session.each(sql, params![], keys.clone()).await?;
    let sql = "INSERT INTO deleted_runs SELECT key FROM runs WHERE key IN ({}) ON CONFLICT DO NOTHING";
    session.each(sql, params![], keys.clone()).await?;
    session.each("DELETE FROM backfill_runs WHERE run IN ({})", params![], keys.clone()).await?;
    let mut counts = Counts::default();
    for mut row in session.each("DELETE FROM runs WHERE key IN ({}) RETURNING state", params![], keys.clone()).await? {
        *counts.runs.entry(row.parsed()?).or_default() -= 1;
    }
    for mut row in session.each("DELETE FROM tasks WHERE run IN ({}) RETURNING state", params![], keys).await? {
        *counts.tasks.entry(row.parsed()?).or_default() -= 1;
    }
    counts.tasks.remove(&TaskState::None);
    delete_some_rows_of(session, runs).await?;
    add_counts(session, &counts).await
}

/// Returns whether it found a run to delete.
pub(crate) async fn purge(session: &mut Session, Purge { dag, through, limit }: &Purge) -> Result<bool> {
    let sql = "SELECT key FROM runs WHERE dag = ? AND key <= ? ORDER BY key LIMIT ?";
    let keys = session.all(sql, params![&**dag, *through, *limit], Row::get).await?;
    for keys in keys.chunks(RUNS_PER_STEP) {
        delete_runs(session, keys).await?;
    }
    Ok(!keys.is_empty())
}

pub(crate) async fn delete_dag(session: &mut Session, dag: &DagId) -> Result<()> {
    let step = Purge { dag: dag.clone(), through: RunKey::MAX, limit: RUNS_PER_STEP };
    while purge(session, &step).await? {}
    session.rows("DELETE FROM dags WHERE id = ?", params![&**dag]).await.map(drop)
}

/// Deletes one step's worth of what `runs` have left. If that was all, they leave `deleted_runs` too.
async fn delete_some_rows_of(session: &mut Session, runs: &[RunKey]) -> Result<()> {
    for table in LEFT_BY_RUNS {
        let some = format!("FROM {table} WHERE run IN ({{}}) LIMIT {ROWS_PER_STEP}");
        let sql = match session.is_postgres() {
            true => format!("DELETE FROM {table} WHERE ctid = ANY (ARRAY (SELECT ctid {some})) RETURNING run"),
            false => format!("DELETE FROM {table} WHERE rowid IN (SELECT rowid {some}) RETURNING run"),
        };
        if session.each(&sql, params![], listed(runs.iter().copied())).await?.len() >= ROWS_PER_STEP {
            return Ok(());
        }
    }
    session.each("DELETE FROM deleted_runs WHERE run IN ({})", params![], listed(runs.iter().copied())).await.map(drop)
}
