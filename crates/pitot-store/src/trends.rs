//! How tasks and DAGs have fared over their latest runs.

use std::collections::{BTreeMap, HashMap};

use pitot_model::record::{Run, RunKey, RunState, TaskInstance};
use pitot_model::time::Time;
use pitot_model::{DagId, Name};

use crate::sql::{listed, params};
use crate::{Result, Store, tasks};

/// Holds unless the run `e` belongs to a backfill and was cancelled. Such a run says nothing about its DAG's health.
const COUNTS: &str = "NOT EXISTS \
    (SELECT 1 FROM backfill_runs b WHERE b.run = e.key AND b.backfill = e.backfill_id AND b.cancelled <> 0)";

/// The figures of one DAG's stored runs, without the cancelled runs of backfills.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DagFigures {
    /// How many runs are queued, running or failed. Successes are not counted, since that would read every run.
    pub runs: BTreeMap<RunState, u64>,
    /// When the newest of the successful runs ended.
    pub last_success: Option<Time>,
    /// The newest of the runs that have ended.
    pub last_ended: Option<EndedRun>,
}

/// A run that has ended, in short.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EndedRun {
    /// How it ended.
    pub state: RunState,
    /// It is `None` for a run that never started.
    pub started_at: Option<Time>,
    /// When it ended.
    pub ended_at: Time,
}

impl Store {
    /// Returns the instance of `task` in each of `runs` that has a row for it. Of a mapped task, that is the instance
    /// which stands for all.
    pub async fn instances_of_task(&self, runs: &[Run], task: &str) -> Result<HashMap<RunKey, TaskInstance>> {
        let mut by_version = HashMap::<&Name, Vec<RunKey>>::new();
        for run in runs {
            by_version.entry(&run.version).or_default().push(run.key);
        }
        let mut session = self.database.read().await?;
        let mut instances = HashMap::new();
        for (version, keys) in by_version {
            let Some(index) = self.version_on(&mut session, version).await?.task_index(task) else { continue };
            for (run, mut rows) in tasks::of_runs(&mut session, &keys, "slot = ?", params![index]).await? {
                instances.extend(rows.pop().map(|(_, instance)| (run, instance)));
            }
        }
        Ok(instances)
    }

    /// Returns the figures of each of `dags`.
    pub async fn dag_figures(&self, dags: &[DagId]) -> Result<HashMap<DagId, DagFigures>> {
        let mut session = self.database.read().await?;
        let mut figures = HashMap::new();
        let sql = format!(
            "SELECT d.id, \
            (SELECT s.ended_at FROM runs s WHERE s.dag = d.id AND s.state = 'success' ORDER BY s.key DESC LIMIT 1), \
            coalesce(r.state, 'queued'), r.started_at, r.ended_at FROM dags d LEFT JOIN runs r ON r.key = \
            (SELECT e.key FROM runs e WHERE e.dag = d.id AND e.ended_at IS NOT NULL AND {COUNTS} \
            ORDER BY e.key DESC LIMIT 1) WHERE d.id IN ({{}})"
        );
        for mut row in session.each(&sql, params![], listed(dags.iter().map(ToString::to_string))).await? {
            let dag: DagId = row.get()?;
            let last_success = row.optional()?;
            let state = row.parsed()?;
            let started_at = row.optional()?;
            let last_ended = row.optional()?.map(|ended_at| EndedRun { state, started_at, ended_at });
            figures.insert(dag, DagFigures { runs: BTreeMap::new(), last_success, last_ended });
        }
        // Each of the two conditions is that of a partial index.
        let sql = format!(
            "SELECT dag, state, count(*) FROM runs e WHERE key IN \
            (SELECT key FROM runs WHERE ended_at IS NULL UNION ALL SELECT key FROM runs WHERE state = 'failed') \
            AND {COUNTS} GROUP BY dag, state"
        );
        for mut row in session.rows(&sql, params![]).await? {
            if let Some(of_dag) = figures.get_mut(&row.get::<DagId>()?) {
                of_dag.runs.insert(row.parsed()?, row.get()?);
            }
        }
        Ok(figures)
    }
}
