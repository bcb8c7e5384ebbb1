//! Runs, and the ways to find them.

use pitot_model::record::{Run, RunKey, RunState};
use pitot_model::time::{Interval, Time};
use pitot_model::{RunId, partition};

use crate::events::all_of;
use crate::sql::{Param, Row, Session, json, listed, params};
use crate::{Result, Store};

pub(crate) const SELECT: &str = "SELECT key, dag, run_id, version, kind, state, logical_date, interval_start, \
    interval_end, partition, backfill, created_at, started_at, ended_at, rests_until, detail FROM runs";

/// Holds for each run that has succeeded with a failed task, and for one whose `conf` has such a key. The index
/// `runs_with_failed_tasks` spells it in the same way.
pub(crate) const MAY_HAVE_FAILED_TASKS: &str = r#"state = 'success' AND detail LIKE '%"failed_tasks":%'"#;

/// Selects the `detail` of the run `r` only if that may count failed tasks, since a `conf` can make it large.
pub(crate) const FAILED_TASKS: &str =
    r#"CASE WHEN r.state = 'success' AND r.detail LIKE '%"failed_tasks":%' THEN r.detail END"#;

pub(crate) fn read(row: &mut Row) -> Result<Run> {
    Ok(Run {
        key: row.get()?,
        dag: row.get()?,
        run_id: row.get()?,
        version: row.get()?,
        kind: row.parsed()?,
        state: row.parsed()?,
        logical_date: row.get()?,
        interval: Interval { start: row.get()?, end: row.get()? },
        partition: row.optional()?,
        backfill: row.json_or_default()?,
        created_at: row.get()?,
        started_at: row.optional()?,
        ended_at: row.optional()?,
        rests_until: row.optional()?,
        detail: row.json()?,
    })
}

/// Selects runs. Every field that is set must match.
#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    /// The id of the runs' DAG.
    pub dag: Option<String>,
    /// The runs' present state.
    pub state: Option<RunState>,
    /// The id of the backfill that the runs belong to.
    pub backfill: Option<u64>,
    /// Only successes that may have a failed task. [`Run::failures_in_success`] tells for certain.
    pub may_have_failed_tasks: bool,
    /// Only runs with a lower key, for paging.
    pub before: Option<RunKey>,
}

impl RunFilter {
    /// Returns the filter as SQL, with its parameters.
    pub(crate) fn conditions(&self) -> (String, Vec<Param>) {
        // Some conditions repeat those of their partial indexes, so that the database uses them.
        let in_state = match self.state {
            Some(RunState::Failed) => "state = 'failed' AND state = ?",
            Some(RunState::Queued | RunState::Running) => "ended_at IS NULL AND state = ?",
            _ => "state = ?",
        };
        let with_failed_tasks = format!("{MAY_HAVE_FAILED_TASKS} AND state = ?");
        all_of([
            (with_failed_tasks.as_str(), self.may_have_failed_tasks.then(|| RunState::Success.to_string().into())),
            ("dag = ?", self.dag.clone().map(Param::from)),
            (in_state, self.state.map(|state| state.to_string().into())),
            ("key IN (SELECT run FROM backfill_runs WHERE backfill = ?)", self.backfill.map(Param::from)),
            ("key < ?", self.before.map(Param::from)),
        ])
    }
}

/// Names one run of a DAG. Where several fit, it is the one made last.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RunSelector {
    /// The run with this id.
    Id(RunId),
    /// The run with exactly this logical date.
    Date(Time),
    /// A canonical partition.
    Partition(String),
    /// The newest logical date.
    Latest,
}

impl Store {
    /// Returns the run of `dag` that `selector` names, finished or not.
    pub async fn run(&self, dag: &str, selector: &RunSelector) -> Result<Option<Run>> {
        let (condition, value) = match selector {
            RunSelector::Id(run_id) => ("AND run_id = ? ORDER BY", Some(Param::from(&**run_id))),
            RunSelector::Date(date) => ("AND logical_date = ? ORDER BY", Some(Param::from(*date))),
            RunSelector::Partition(name) => ("AND canonical_partition = ? ORDER BY", Some(Param::from(&**name))),
            RunSelector::Latest => ("ORDER BY logical_date DESC,", None),
        };
        let sql = format!("{SELECT} WHERE dag = ? {condition} key DESC LIMIT 1");
        let params = params![dag].into_iter().chain(value).collect();
        Ok(self.database.read().await?.all(&sql, params, read).await?.pop())
    }

    /// The runs whose logical date lies in an inclusive range, by date and then in the order of making.
    pub async fn runs_dated(&self, dag: &str, from: Time, to: Time) -> Result<Vec<Run>> {
        let sql = format!("{SELECT} WHERE dag = ? AND logical_date BETWEEN ? AND ? ORDER BY logical_date, key");
        self.database.read().await?.all(&sql, params![dag, from, to], read).await
    }

    /// The run with the latest logical date before `date`, among those in `state` if that is given.
    pub async fn run_before(&self, dag: &str, date: Time, state: Option<RunState>) -> Result<Option<Run>> {
        let sql = format!(
            "{SELECT} WHERE dag = ? AND logical_date < ? AND state = coalesce(?, state) \
             ORDER BY logical_date DESC, key DESC LIMIT 1"
        );
        Ok(self.database.read().await?.all(&sql, params![dag, date, state.map(<&str>::from)], read).await?.pop())
    }

    /// Returns the run of `dag` whose logical date is closest to `date`, on either side.
    pub async fn run_nearest(&self, dag: &str, date: Time) -> Result<Option<Run>> {
        let mut session = self.database.read().await?;
        let mut nearest = Vec::new();
        for side in ["<= ? ORDER BY logical_date DESC", "> ? ORDER BY logical_date"] {
            let sql = format!("{SELECT} WHERE dag = ? AND logical_date {side} LIMIT 1");
            nearest.extend(session.all(&sql, params![dag, date], read).await?);
        }
        Ok(nearest.into_iter().min_by_key(|run| (run.logical_date - date).abs()))
    }

    /// Returns up to `limit` runs that pass `filter`, newest first.
    pub async fn runs(&self, filter: &RunFilter, limit: usize) -> Result<Vec<Run>> {
        let (conditions, mut params) = filter.conditions();
        params.push(limit.into());
        let sql = format!("{SELECT} WHERE {conditions} ORDER BY key DESC LIMIT ?");
        self.database.read().await?.all(&sql, params, read).await
    }
}

pub(crate) async fn by_keys(session: &mut Session, keys: &[RunKey]) -> Result<Vec<Run>> {
    let sql = format!("{SELECT} WHERE key IN ({{}}) ORDER BY key");
    session.each(&sql, params![], listed(keys.iter().copied())).await?.iter_mut().map(read).collect()
}

/// Unfinished runs by key, from after `after`.
pub(crate) async fn unfinished(session: &mut Session, after: RunKey, limit: usize) -> Result<Vec<Run>> {
    let sql = format!("{SELECT} WHERE ended_at IS NULL AND key > ? ORDER BY key LIMIT ?");
    session.all(&sql, params![after, limit], read).await
}

pub(crate) async fn write(session: &mut Session, runs: &[Run]) -> Result<()> {
    let rows = runs.iter().map(|run| {
        params![
            run.key,
            &*run.dag,
            &*run.run_id,
            &*run.version,
            <&str>::from(run.kind),
            <&str>::from(run.state),
            run.logical_date,
            run.interval.start,
            run.interval.end,
            run.partition.as_deref(),
            run.partition.as_deref().map(partition::canonical),
            run.backfill.map(|backfill| backfill.id),
            run.backfill.as_ref().map(json),
            run.created_at,
            run.started_at,
            run.ended_at,
            json(&run.detail),
            run.rests_until,
        ]
    });
    let sql = "INSERT INTO runs VALUES {} ON CONFLICT (key) DO UPDATE SET version = excluded.version, \
        state = excluded.state, backfill_id = excluded.backfill_id, backfill = excluded.backfill, \
        interval_start = excluded.interval_start, interval_end = excluded.interval_end, \
        started_at = excluded.started_at, ended_at = excluded.ended_at, detail = excluded.detail, \
        rests_until = excluded.rests_until";
    session.insert(sql, rows.collect()).await
}
