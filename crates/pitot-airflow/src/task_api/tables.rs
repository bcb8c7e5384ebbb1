//! Answers the requests with which the adapter for Airflow 2 fills Airflow's tables, and passes on changes to them.

use pitot_bus::Outage;
use pitot_model::definition::Dag;
use pitot_model::record::{DagRecord, InstanceIndex, Run, TaskInstance};
use pitot_model::scheduling::{Clear, Command, StoredRun};
use pitot_model::{DagId, Name, RunId};
use pitot_store::{RunSearch, RunSelector, XcomSearch};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{TaskApi, retry_transient};
use crate::Error;

/// No answer has more records than this. Python asks for fewer, so it can tell when a list has been cut.
const MAX_RECORDS: usize = 100_000;

/// Asks for a list of records.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Listing {
    /// One DAG with its tasks or, without `id`, all DAGs without theirs.
    Dags { id: Option<String>, limit: usize },
    /// The runs with the latest logical dates.
    Runs { search: RunSearch, limit: usize },
    /// The instances of some tasks of a run, or of all.
    Instances { dag: String, run_id: RunId, tasks: Option<Vec<Name>> },
    /// What the Python tasks of a run have pushed.
    Xcoms { dag: String, run_id: RunId, search: XcomSearch, limit: usize },
    /// The ids of all connections.
    ConnectionIds {},
}

/// A change that the scheduler makes for a task.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Change {
    Pause { dag: DagId, paused: bool },
    Clear { dag: DagId, run_id: RunId, only_failed: bool },
}

impl TaskApi {
    pub(super) async fn list(&self, listing: Listing) -> Result<Vec<Value>, Error> {
        match listing {
            Listing::Dags { id, limit } => self.list_dags(id, limit.min(MAX_RECORDS)).await,
            Listing::Runs { search, limit } => {
                let store = self.store()?;
                let runs = retry_transient(|| store.search_runs(&search, limit.min(MAX_RECORDS))).await?;
                runs.into_iter().map(|run| Ok(json!(self.vault.open_run(run)?))).collect()
            }
            Listing::Instances { dag, run_id, tasks } => self.list_instances(&dag, run_id, tasks).await,
            Listing::Xcoms { dag, run_id, search, limit } => {
                let store = self.store()?;
                let Some(run) = self.run_by_id(&dag, run_id).await? else { return Ok(Vec::new()) };
                let key = run.key;
                let mut xcoms = retry_transient(|| store.search_xcoms(key, &search, limit.min(MAX_RECORDS))).await?;
                for xcom in &mut xcoms {
                    self.vault.open(&mut xcom.value)?;
                }
                Ok(xcoms.iter().map(|xcom| json!(xcom)).collect())
            }
            Listing::ConnectionIds {} => Ok(self.vault.connections().into_iter().map(|one| json!(one.id)).collect()),
        }
    }

    async fn run_by_id(&self, dag: &str, run_id: RunId) -> Result<Option<Run>, Error> {
        let store = self.store()?;
        let selector = RunSelector::Id(run_id);
        retry_transient(|| store.run(dag, &selector)).await
    }

    async fn list_dags(&self, id: Option<String>, limit: usize) -> Result<Vec<Value>, Error> {
        let store = self.store()?;
        let Some(id) = id else {
            let all = retry_transient(|| store.dags("", limit)).await?;
            return Ok(all.iter().map(|(record, dag)| dag_view(record, dag)).collect());
        };
        let Some((record, dag)) = retry_transient(|| store.dag(&id)).await? else { return Ok(Vec::new()) };
        let mut view = dag_view(&record, &dag);
        view["tasks"] = dag.tasks.iter().map(|task| json!({"id": task.id, "group": task.group})).collect();
        Ok(vec![view])
    }

    async fn list_instances(&self, dag: &str, run_id: RunId, tasks: Option<Vec<Name>>) -> Result<Vec<Value>, Error> {
        let store = self.store()?;
        let Some(run) = self.run_by_id(dag, run_id).await? else { return Ok(Vec::new()) };
        let definition = retry_transient(|| store.version(&run.version)).await?;
        let rows = match tasks.as_deref().and_then(|wanted| unmapped_indexes(&definition, wanted)) {
            Some(indexes) => Vec::from_iter(retry_transient(|| store.instances(run.key, &indexes)).await?),
            None => {
                let mut stored = retry_transient(|| store.with_tasks(vec![run.clone()])).await?;
                stored.pop().map(|stored| stored.tasks).unwrap_or_default()
            }
        };
        let mut instances = StoredRun::as_in_airflow(&definition, rows);
        if let Some(wanted) = tasks {
            instances.retain(|instance| wanted.contains(&definition.tasks[instance.task as usize].id));
        }
        Ok(instances.iter().map(|instance| instance_view(&definition, instance)).collect())
    }

    /// Returns null once the change is made, or else the reason why the scheduler has refused it.
    pub(super) async fn change(&self, change: Change) -> Result<Value, Error> {
        let (_, bus) = self.records()?;
        let command = match change {
            Change::Pause { dag, paused } => Command::Pause { dag, paused },
            Change::Clear { dag, run_id, only_failed } => {
                Command::Clear { dag, run_id, clear: Clear { only_failed, ..Clear::default() } }
            }
        };
        let author = self.author().await?;
        let send = || bus.command(command.clone(), author.clone());
        let reply = Outage::retry_transient("change a DAG or a run", pitot_bus::Error::is_permanent, send).await?;
        Ok(reply.err().map(|refusal| refusal.to_string()).into())
    }
}

/// Returns the instance indexes of `tasks`, unless one of them is mapped or unknown. Such a task has just one instance,
/// which can be read without the run's others.
fn unmapped_indexes(dag: &Dag, tasks: &[Name]) -> Option<Vec<InstanceIndex>> {
    let is_unmapped = |index: &u32| {
        let task = &dag.tasks[*index as usize];
        task.expand.is_none() && task.mapped_group.is_none()
    };
    tasks.iter().map(|id| dag.task_index(id).filter(is_unmapped)).collect()
}

pub(super) fn dag_view(record: &DagRecord, dag: &Dag) -> Value {
    json!({
        "id": record.id,
        "paused": record.is_paused_at_home(),
        "is_missing": record.missing_since.is_some() && !record.runs_in_airflow(),
        "file": record.file,
        "owner": dag.owner,
        "description": dag.description,
        "tags": dag.tags,
        "max_active_runs": dag.max_active_runs,
        "max_active_tasks": dag.max_active_tasks,
    })
}

fn instance_view(dag: &Dag, instance: &TaskInstance) -> Value {
    let task = &dag.tasks[instance.task as usize];
    json!({
        "task": task.id,
        "map_index": instance.map_index.map_or(-1, i64::from),
        "state": instance.state,
        "try": instance.try_number,
        "max_tries": instance.cleared_at_try + task.retry.retries,
        "first_started_at": instance.first_started_at,
        "started_at": instance.started_at,
        "ended_at": instance.ended_at,
        "worker": instance.worker,
        "class": task.in_airflow().map(|operator| &operator.class),
        "pool": task.pool,
        "pool_slots": task.pool_slots,
        "queue": task.queue,
    })
}
