//! Reads what an outside Airflow has loaded: its DAGs, their tasks, and the dates of their runs. It changes nothing.

use pitot_model::time::{Interval, Time};
use pitot_model::timetable::{PlannedRun, Tick};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::session::Release;
use super::{Airflow, AirflowRun, Collection, PAGE, dag_path};
use crate::{Fault, Request};

/// The size of the first page of a DAG's runs, which is enough for most DAGs.
const FIRST_PAGE: usize = 20;
/// The search for scheduled runs ends after this many runs of a DAG.
const MAX_RUNS_SEARCHED: usize = 1_000;

/// A DAG in an outside Airflow.
#[derive(Clone, Debug, Deserialize)]
pub struct AirflowDag {
    /// The DAG's id.
    #[serde(rename = "dag_id")]
    pub id: String,
    /// The path of the DAG's file on Airflow's machine.
    #[serde(rename = "fileloc")]
    pub file: String,
    /// Whether the DAG is paused. Airflow 2 may leave that open.
    pub is_paused: Option<bool>,
    /// Whether the DAG's file had an error when Airflow last read it.
    pub has_import_errors: Option<bool>,
    /// How many of the DAG's runs may be queued or running.
    pub max_active_runs: Option<i64>,
    /// When Airflow last read the DAG's file. It then also works out the next run, unless the DAG has no room for one.
    pub last_parsed_time: Option<Time>,
    is_active: Option<bool>,
    is_stale: Option<bool>,
    #[serde(alias = "next_dagrun")]
    next_dagrun_logical_date: Option<Time>,
    next_dagrun_data_interval_start: Option<Time>,
    next_dagrun_data_interval_end: Option<Time>,
    #[serde(alias = "next_dagrun_create_after")]
    next_dagrun_run_after: Option<Time>,
}

impl AirflowDag {
    /// Returns the next scheduled run, as Airflow last worked it out. While the DAG is at `max_active_runs`, Airflow 2
    /// keeps the dates that it had, and removes only `run_after`.
    pub fn next_run(&self) -> Option<RunDates> {
        let ends = self.next_dagrun_data_interval_start.zip(self.next_dagrun_data_interval_end);
        let dates = RunDates {
            logical_date: self.next_dagrun_logical_date,
            interval: ends.map(|(start, end)| Interval { start, end }),
            run_after: self.next_dagrun_run_after,
        };
        dates.date().is_some().then_some(dates)
    }

    /// Airflow keeps the record of a DAG that no file defines any more.
    fn is_defined(&self) -> bool {
        self.is_active != Some(false) && self.is_stale != Some(true)
    }
}

/// The dates of a run, as far as Airflow tells them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct RunDates {
    /// The run of a partition has none.
    pub logical_date: Option<Time>,
    /// The run's data interval. The run of a partition has none.
    pub interval: Option<Interval>,
    /// When the run is due. Airflow 2 does not record that for a run that it has made.
    pub run_after: Option<Time>,
}

impl RunDates {
    /// Returns the logical date, or else the time when the run is due, which Pitot then takes as its logical date.
    pub fn date(&self) -> Option<Time> {
        self.logical_date.or(self.run_after)
    }

    /// Returns whether `tick` has every date that is known here.
    pub fn fit(&self, tick: &Tick) -> bool {
        self.logical_date.is_none_or(|date| date == tick.logical_date)
            && self.interval.is_none_or(|interval| interval == tick.interval)
            && self.run_after.is_none_or(|due| due == tick.run_after)
    }
}

impl From<Tick> for RunDates {
    fn from(tick: Tick) -> Self {
        Self { logical_date: Some(tick.logical_date), interval: Some(tick.interval), run_after: Some(tick.run_after) }
    }
}

impl AirflowRun {
    /// Returns the run's dates.
    pub fn dates(&self) -> RunDates {
        RunDates { logical_date: self.logical_date, interval: self.interval(), run_after: self.run_after }
    }

    /// Returns whether Airflow's scheduler made the run when it fell due.
    pub fn is_scheduled(&self) -> bool {
        self.run_type.as_deref() == Some("scheduled")
    }

    /// Returns the run in the form in which a timetable is told of its last run. On Airflow 2 it counts as due at the
    /// end of its interval.
    pub fn as_planned(&self) -> Option<PlannedRun> {
        let date = self.dates().date()?;
        let mut planned = PlannedRun::at(date);
        planned.interval = self.interval().unwrap_or(planned.interval);
        planned.partition = self.partition.as_deref().map(Into::into);
        planned.dates.run_after = self.run_after.unwrap_or(planned.interval.end);
        planned.dates.partition_date = self.partition_date;
        Some(planned)
    }
}

/// The newest runs of a DAG in an outside Airflow.
#[derive(Clone, Debug, Default)]
pub struct RecentRuns {
    /// The runs of every type, newest first.
    pub runs: Vec<AirflowRun>,
    /// Whether the DAG has older runs too.
    pub has_more: bool,
}

impl RecentRuns {
    /// Returns the run after which Airflow's schedule goes on. That may be the run of a backfill.
    pub fn last_of_schedule(&self) -> Option<&AirflowRun> {
        let counts = |run: &&AirflowRun| matches!(run.run_type.as_deref(), Some("scheduled" | "backfill"));
        self.runs.iter().filter(counts).max_by_key(|run| run.dates().date())
    }

    /// Returns whether a run of any type has this logical date.
    pub fn has_run_of(&self, logical_date: Time) -> bool {
        self.runs.iter().any(|run| run.logical_date == Some(logical_date))
    }
}

/// A task of a DAG in an outside Airflow.
#[derive(Clone, Debug, Deserialize)]
pub struct AirflowTaskDefinition {
    /// The task's id, with the prefixes of its groups.
    pub task_id: String,
    /// The tasks that depend directly on this one.
    pub downstream_task_ids: Option<Vec<String>>,
    /// Airflow's name for the task's trigger rule.
    pub trigger_rule: Option<String>,
}

/// A file that an outside Airflow could not load.
#[derive(Clone, Debug, Deserialize)]
pub struct ImportError {
    /// The file's path. It is absolute on Airflow 2, and relative to the DAG folder on Airflow 3.
    pub filename: String,
    /// The error, usually with its traceback.
    pub stack_trace: String,
}

impl Airflow {
    /// Returns the release and the address, as in `Airflow 2 at http://host:8080`.
    pub async fn name(&self) -> Result<String, Fault> {
        Ok(format!("{} at {}", self.0.release().await?, self.0.origin()))
    }

    /// Returns the DAGs that Airflow's files define and that the user may read. Airflow 2 leaves out its sub-DAGs.
    pub async fn dags(&self) -> Result<Vec<AirflowDag>, Fault> {
        self.list("dags").await
    }

    /// Looks up one DAG, which may be a sub-DAG. Returns `None` if no file defines it.
    pub async fn dag(&self, dag: &str) -> Result<Option<AirflowDag>, Fault> {
        let found: Option<AirflowDag> = self.find(Request::get(dag_path(dag)?)).await?;
        Ok(found.filter(AirflowDag::is_defined))
    }

    /// Returns the errors of the files that Airflow could not load.
    pub async fn import_errors(&self) -> Result<Vec<ImportError>, Fault> {
        self.list("importErrors").await
    }

    /// Returns the tasks of the DAG's newest version.
    pub async fn task_definitions(&self, dag: &str) -> Result<Vec<AirflowTaskDefinition>, Fault> {
        let tasks = self.find(Request::get(format!("{}/tasks", dag_path(dag)?))).await?;
        let tasks: Collection<AirflowTaskDefinition> = tasks.ok_or_else(|| self.no_such_dag(dag))?;
        Ok(tasks.entries)
    }

    /// Returns the DAG's newest runs. It reads on until `scheduled` of them are scheduled ones, or it has 1,000 runs.
    pub async fn recent_runs(&self, dag: &str, scheduled: usize) -> Result<RecentRuns, Fault> {
        // Airflow 2 cannot select runs by their type, and a run of Airflow 3 may have no logical date.
        let order = match self.0.release().await? {
            Release::Two => "-execution_date",
            Release::Three => "-run_after",
        };
        let url = format!("{}/dagRuns?order_by={order}", dag_path(dag)?);
        let mut runs: Vec<AirflowRun> = Vec::new();
        loop {
            let limit = if runs.is_empty() { FIRST_PAGE } else { PAGE };
            let page = self.find(Request::get(format!("{url}&limit={limit}&offset={}", runs.len()))).await?;
            let page: Collection<AirflowRun> = page.ok_or_else(|| self.no_such_dag(dag))?;
            let has_more = !page.entries.is_empty() && runs.len() + page.entries.len() < page.total_entries;
            runs.extend(page.entries);
            let has_enough = runs.iter().filter(|run| run.is_scheduled()).count() >= scheduled;
            if !has_more || has_enough || runs.len() >= MAX_RUNS_SEARCHED {
                return Ok(RecentRuns { runs, has_more });
            }
        }
    }

    async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, Fault> {
        let request = |offset: usize| Request::get(format!("{path}?limit={PAGE}&offset={offset}"));
        self.pages(request).await?.ok_or_else(|| Fault::permanent(format!("Airflow's API has no route {path}")))
    }
}
