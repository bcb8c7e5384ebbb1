//! What each backfill has done. A run belongs to the backfill that ran it last, so each backfill has a row of its own
//! for the run. The row stays as it is once a later backfill takes the run.

use std::collections::BTreeMap;

use pitot_model::DagId;
use pitot_model::record::{Run, RunState};
use pitot_model::time::Time;

use crate::sql::{Session, params};
use crate::{Result, Store};

/// A summary of the runs of one backfill that are still stored.
#[derive(Clone, Debug, PartialEq)]
pub struct BackfillProgress {
    /// The number by which users name the backfill.
    pub id: u64,
    /// The DAG that is backfilled.
    pub dag: DagId,
    /// The earliest logical date among the runs.
    pub from: Time,
    /// The latest logical date among the runs.
    pub to: Time,
    /// The number of runs in each state.
    pub runs: BTreeMap<RunState, u64>,
    /// How many of the failed runs were cancelled.
    pub cancelled: u64,
}

impl Store {
    /// One backfill or, without `id`, all that still have runs in the store. Newest first.
    pub async fn backfills(&self, id: Option<u64>) -> Result<Vec<BackfillProgress>> {
        let sql = "SELECT backfill, dag, min(logical_date), max(logical_date), state, count(*), \
            count(nullif(cancelled, 0)) FROM backfill_runs WHERE backfill BETWEEN ? AND ? GROUP BY backfill, dag, state";
        let mut backfills = BTreeMap::new();
        for mut row in self.database.read().await?.rows(sql, params![id.unwrap_or(0), id.unwrap_or(u64::MAX)]).await? {
            let id = row.get()?;
            let dag = row.get()?;
            let from = row.get()?;
            let to = row.get()?;
            let empty = BackfillProgress { id, dag, from, to, runs: BTreeMap::new(), cancelled: 0 };
            let progress = backfills.entry(id).or_insert(empty);
            progress.from = progress.from.min(from);
            progress.to = progress.to.max(to);
            progress.runs.insert(row.parsed()?, row.get()?);
            progress.cancelled += row.get::<u64>()?;
        }
        Ok(backfills.into_values().rev().collect())
    }
}

pub(crate) async fn write(session: &mut Session, runs: &[Run]) -> Result<()> {
    let rows = runs.iter().filter_map(|run| {
        let backfill = run.backfill?.id;
        let cancelled = u64::from(run.was_cancelled());
        Some(params![run.key, backfill, &*run.dag, run.logical_date, <&str>::from(run.state), cancelled])
    });
    let sql = "INSERT INTO backfill_runs VALUES {} ON CONFLICT (run, backfill) DO UPDATE \
        SET state = excluded.state, cancelled = excluded.cancelled";
    session.insert(sql, rows.collect()).await
}
