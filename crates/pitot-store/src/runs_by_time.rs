//! Lists runs by their time, which is when they ended or else began. A queued run has the time at which it was made.

use pitot_model::record::{Run, RunKey};
use pitot_model::time::Time;

use crate::events::all_of;
use crate::runs::{SELECT, read};
use crate::sql::{Param, params};
use crate::{Result, RunFilter, Store};

/// A run's time. The indexes `runs_by_time` and `runs_failed` spell it in the same way.
const TIME: &str = "coalesce(ended_at, started_at, created_at)";

/// A span of time. An end that is `None` is open.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TimeRange {
    /// The first instant that belongs to it.
    pub since: Option<Time>,
    /// The first instant that no longer belongs to it.
    pub until: Option<Time>,
}

/// A run's place in a listing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RunPosition {
    /// The run's time.
    pub time: Time,
    /// Orders the runs that have the same time.
    pub key: RunKey,
}

impl RunPosition {
    /// Returns the place of `run` as it is now.
    pub fn of(run: &Run) -> Self {
        Self { time: run.ended_at.or(run.started_at).unwrap_or(run.created_at), key: run.key }
    }
}

impl Store {
    /// Returns up to `limit` runs that pass `filter` and whose time is in `range`, latest first, from after `last`.
    pub async fn runs_by_time(
        &self,
        filter: &RunFilter,
        range: TimeRange,
        last: Option<RunPosition>,
        limit: usize,
    ) -> Result<Vec<Run>> {
        let (of_filter, mut params) = filter.conditions();
        // SQLite starts from only one of two upper bounds, so the looser one is left out.
        let until = range.until.filter(|until| last.is_none_or(|last| *until <= last.time));
        let (of_range, ends) = all_of([
            (format!("{TIME} >= ?").as_str(), range.since.map(Param::from)),
            (format!("{TIME} < ?").as_str(), until.map(Param::from)),
        ]);
        params.extend(ends);
        let mut sql = format!("{SELECT} WHERE {of_filter} AND {of_range}");
        if let Some(RunPosition { time, key }) = last {
            sql += &format!(" AND {TIME} <= ? AND ({TIME} < ? OR key < ?)");
            params.extend(params![time, time, key]);
        }
        sql += &format!(" ORDER BY {TIME} DESC, key DESC LIMIT ?");
        params.push(limit.into());
        self.database.read().await?.all(&sql, params, read).await
    }
}
