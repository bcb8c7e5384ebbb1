//! An outside Airflow 2 or 3, through its REST API.

mod catalog;
mod dates;
pub mod plugin;
mod session;

use std::sync::Arc;

use pitot_model::time::{Interval, Time, show};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use catalog::{AirflowDag, AirflowTaskDefinition, ImportError, RecentRuns, RunDates};
pub use dates::OwnDates;
use session::{Release, Session};

use super::{Request, Transport, query, segment};
use crate::{Connection, Fault};

const SERVICE: &str = "Airflow";
/// The page size, which is Airflow's default maximum. An Airflow with a lower maximum silently returns fewer.
const PAGE: usize = 100;
const MAX_ENTRIES: usize = 100_000;
/// The page size for Airflow 2's task instances. It cannot sort them, so an instance could fall between two pages.
const UNSORTED_PAGE: usize = MAX_ENTRIES;

/// A client for an outside Airflow 2 or 3. It is cheap to clone, and clones share one token.
#[derive(Clone)]
pub struct Airflow(Arc<Session>);

/// Which runs of a DAG to ask Airflow for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RunFilter {
    /// Logical dates from the first to the second, both included.
    Between(Time, Time),
    /// The run with the newest logical date or, if no run has one, the newest run.
    Latest,
    /// The runs whose partition key is exactly this.
    Partition(String),
}

/// A DAG run in an outside Airflow.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct AirflowRun {
    /// Airflow's `dag_run_id`, which is unique within the DAG.
    #[serde(rename = "dag_run_id")]
    pub run_id: String,
    /// `None` for a run that was triggered without a date.
    pub logical_date: Option<Time>,
    /// `queued`, `running`, `success` or `failed`.
    pub state: String,
    /// Airflow's `partition_key`, if the run has one.
    #[serde(rename = "partition_key")]
    pub partition: Option<String>,
    run_type: Option<String>,
    run_after: Option<Time>,
    partition_date: Option<Time>,
    data_interval_start: Option<Time>,
    data_interval_end: Option<Time>,
}

impl AirflowRun {
    /// Returns the run's data interval, if the DAG's schedule chose it.
    pub fn scheduled_interval(&self) -> Option<Interval> {
        self.interval().filter(|_| matches!(self.run_type.as_deref(), Some("scheduled" | "backfill")))
    }

    fn interval(&self) -> Option<Interval> {
        Some(Interval { start: self.data_interval_start?, end: self.data_interval_end? })
    }
}

/// A task instance in an outside Airflow.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct AirflowTask {
    /// The run that it belongs to, or empty if Airflow did not say.
    #[serde(rename = "dag_run_id", default)]
    pub run_id: String,
    /// The task's id, with the prefixes of its groups.
    pub task_id: String,
    /// The index of a mapped task's instance, or -1 if the task is not mapped.
    pub map_index: i64,
    /// Airflow's name for the state, or `None` until the instance is scheduled.
    pub state: Option<String>,
}

#[derive(Deserialize)]
struct Collection<T> {
    #[serde(alias = "dag_runs", alias = "task_instances", alias = "tasks", alias = "dags", alias = "import_errors")]
    entries: Vec<T>,
    total_entries: usize,
}

impl Airflow {
    pub(crate) fn new(transport: Transport, connection: &Connection) -> Result<Self, Fault> {
        Ok(Self(Arc::new(Session::new(transport, connection)?)))
    }

    /// Returns the data interval of the DAG's next scheduled run, if there will be one. An unknown DAG is a permanent
    /// fault.
    pub async fn next_interval(&self, dag: &str) -> Result<Option<Interval>, Fault> {
        #[derive(Deserialize)]
        struct Dag {
            next_dagrun_data_interval_start: Option<Time>,
            next_dagrun_data_interval_end: Option<Time>,
        }
        let found: Dag = self.find(Request::get(dag_path(dag)?)).await?.ok_or_else(|| self.no_such_dag(dag))?;
        let ends = found.next_dagrun_data_interval_start.zip(found.next_dagrun_data_interval_end);
        Ok(ends.map(|(start, end)| Interval { start, end }))
    }

    /// Returns the runs that `filter` selects, in the order of their logical dates. An unknown DAG is a permanent
    /// fault on Airflow 3, and has no runs on Airflow 2.
    pub async fn runs(&self, dag: &str, filter: &RunFilter) -> Result<Vec<AirflowRun>, Fault> {
        let path = format!("{}/dagRuns", dag_path(dag)?);
        let release = self.0.release().await?;
        let date = match release {
            Release::Two => "execution_date",
            Release::Three => "logical_date",
        };
        let conditions = match filter {
            RunFilter::Latest => return self.latest(dag, &path, release).await,
            RunFilter::Between(from, to) => format!("{date}_gte={}&{date}_lte={}", show(*from), show(*to)),
            RunFilter::Partition(partition) => query(&[("partition_key_pattern", partition.clone())]),
        };
        let url = format!("{path}?{conditions}&order_by={date}&limit={PAGE}");
        let runs = self.pages(|offset| Request::get(format!("{url}&offset={offset}"))).await?;
        let mut runs: Vec<AirflowRun> = runs.ok_or_else(|| self.no_such_dag(dag))?;
        if let RunFilter::Partition(partition) = filter {
            // Airflow's search also finds keys that merely contain the partition.
            runs.retain(|run| run.partition.as_ref() == Some(partition));
        }
        Ok(runs)
    }

    async fn latest(&self, dag: &str, path: &str, release: Release) -> Result<Vec<AirflowRun>, Fault> {
        let orders: &[&str] = match release {
            Release::Two => &["-execution_date"],
            // The bound leaves out runs without a date, which PostgreSQL would sort first.
            Release::Three => &["-logical_date&logical_date_gte=1970-01-02T00:00:00Z", "-run_after"],
        };
        for order in orders {
            let page = self.find(Request::get(format!("{path}?limit=1&order_by={order}"))).await?;
            let page: Collection<AirflowRun> = page.ok_or_else(|| self.no_such_dag(dag))?;
            if !page.entries.is_empty() {
                return Ok(page.entries);
            }
        }
        Ok(Vec::new())
    }

    /// Looks up one run. Returns `None` if the DAG or the run does not exist.
    pub async fn run(&self, dag: &str, run_id: &str) -> Result<Option<AirflowRun>, Fault> {
        self.find(Request::get(run_path(dag, run_id)?)).await
    }

    /// Returns the task instances of a run, or none if the run does not exist.
    pub async fn task_instances(&self, dag: &str, run_id: &str) -> Result<Vec<AirflowTask>, Fault> {
        let paging = match self.0.release().await? {
            Release::Two => format!("limit={UNSORTED_PAGE}"),
            Release::Three => format!("order_by=id&limit={PAGE}"),
        };
        let url = format!("{}/taskInstances?{paging}", run_path(dag, run_id)?);
        Ok(self.pages(|offset| Request::get(format!("{url}&offset={offset}"))).await?.unwrap_or_default())
    }

    /// Returns the task instances of several runs, and only those of `tasks` unless that is empty. Airflow adds a row
    /// to its audit log for each page.
    pub async fn task_instances_of_runs(
        &self,
        dag: &str,
        run_ids: &[String],
        tasks: &[String],
    ) -> Result<Vec<AirflowTask>, Fault> {
        if run_ids.is_empty() {
            return Ok(Vec::new());
        }
        let mut search = match self.0.release().await? {
            Release::Two => json!({"dag_ids": [dag], "dag_run_ids": run_ids, "page_limit": UNSORTED_PAGE}),
            Release::Three => json!({"dag_ids": [dag], "dag_run_ids": run_ids, "page_limit": PAGE, "order_by": "id"}),
        };
        if !tasks.is_empty() {
            search["task_ids"] = json!(tasks);
        }
        let request = |offset: usize| {
            let mut body = search.clone();
            body["page_offset"] = json!(offset);
            Request::post_json("dags/~/dagRuns/~/taskInstances/list", &body)
        };
        self.pages(request).await?.ok_or_else(|| self.no_such_dag(dag))
    }

    /// Returns the ids of the tasks in the DAG's newest version.
    pub async fn dag_tasks(&self, dag: &str) -> Result<Vec<String>, Fault> {
        #[derive(Deserialize)]
        struct Task {
            task_id: String,
        }
        let tasks = self.find(Request::get(format!("{}/tasks", dag_path(dag)?))).await?;
        let tasks: Collection<Task> = tasks.ok_or_else(|| self.no_such_dag(dag))?;
        Ok(tasks.entries.into_iter().map(|task| task.task_id).collect())
    }

    /// Starts a run, or finds the one that an earlier call with this `run_id` started. Without an `interval`, Airflow
    /// infers one.
    pub async fn trigger(
        &self,
        dag: &str,
        run_id: &str,
        logical_date: Time,
        interval: Option<Interval>,
        conf: Option<&Value>,
    ) -> Result<AirflowRun, Fault> {
        let mut body = json!({"dag_run_id": run_id, "logical_date": logical_date, "conf": conf.unwrap_or(&json!({}))});
        if let Some(Interval { start, end }) = interval {
            body["data_interval_start"] = json!(start);
            body["data_interval_end"] = json!(end);
        }
        let reply = self.0.send(Request::post_json(format!("{}/dagRuns", dag_path(dag)?), &body)).await?;
        match reply.status {
            404 => Err(self.no_such_dag(dag)),
            // Airflow answers 409 both when the run id exists and when another run has the logical date.
            409 => self.run(dag, run_id).await?.ok_or_else(|| {
                reply.fault().context(format_args!(
                    "Airflow has another run of {dag:?} with logical date {}",
                    show(logical_date)
                ))
            }),
            _ => reply.parse(SERVICE),
        }
    }

    /// Makes a harmless request that needs the credentials, and says what answered.
    pub async fn test(&self) -> Result<String, Fault> {
        let dags: Collection<Value> = self.0.send(Request::get("dags?limit=1")).await?.parse(SERVICE)?;
        let release = self.0.release().await?;
        Ok(format!("{release} accepted the credentials; DAGs visible: {}", dags.total_entries))
    }

    /// Sends a request and parses the reply. Returns `None` for a 404.
    async fn find<T: DeserializeOwned>(&self, request: Request) -> Result<Option<T>, Fault> {
        let reply = self.0.send(request).await?;
        if reply.status == 404 { Ok(None) } else { reply.parse(SERVICE).map(Some) }
    }

    async fn pages<T: DeserializeOwned>(&self, request: impl Fn(usize) -> Request) -> Result<Option<Vec<T>>, Fault> {
        let mut entries = Vec::new();
        while let Some(page) = self.find::<Collection<T>>(request(entries.len())).await? {
            if page.total_entries > MAX_ENTRIES {
                let found = page.total_entries;
                return Err(Fault::permanent(format!(
                    "Airflow has {found} matching entries; the limit is {MAX_ENTRIES}"
                )));
            }
            let is_last = page.entries.is_empty() || entries.len() + page.entries.len() >= page.total_entries;
            entries.extend(page.entries);
            if is_last {
                return Ok(Some(entries));
            }
        }
        Ok(None)
    }

    fn no_such_dag(&self, dag: &str) -> Fault {
        Fault::permanent(format!("no such DAG {dag:?} in the Airflow at {}", self.0.origin()))
    }
}

fn dag_path(dag: &str) -> Result<String, Fault> {
    Ok(format!("dags/{}", name(dag)?))
}

fn run_path(dag: &str, run_id: &str) -> Result<String, Fault> {
    Ok(format!("{}/dagRuns/{}", dag_path(dag)?, name(run_id)?))
}

/// Escapes an id as a path segment. It refuses `~`, which means all to Airflow, and `/`, which separates even when
/// escaped.
fn name(id: &str) -> Result<String, Fault> {
    if id == "~" || id.contains('/') {
        Err(Fault::permanent(format!("{id:?} is not an id in Airflow")))
    } else {
        segment(id)
    }
}
