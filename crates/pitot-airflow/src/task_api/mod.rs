//! Answers the requests of tasks and of Python code for variables, connections, XComs and runs. A store that is down is
//! waited for, since Airflow would take an error for "not found", and go on with a default.
//!
//! A [`TaskRequest`] is the only way in which a running task reaches the store or the scheduler. On a worker it is
//! answered in place, and a pod sends it to a server.

mod assets;
mod bash;
mod remote;
mod runs;
mod secrets;
mod tables;
mod task_state;

use std::sync::{Arc, Mutex};

use pitot_bus::{Bus, Outage};
use pitot_connect::Vault;
use pitot_model::record::{Attempt, Author, RunState, SecretKind, task_label};
use pitot_model::scheduling::Trigger;
use pitot_model::time::Time;
use pitot_model::{DagId, Name};
use pitot_store::Store;
pub use remote::{ServerAnswer, TaskServer};
pub(crate) use secrets::SecretRead;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub(crate) use tables::Listing;
pub(crate) use task_state::PAUSE;

use crate::Error;

/// The most runs in one answer.
const MAX_LISTED: usize = 1_000;

/// Serves the requests of tasks and of Python code, as Airflow's API server would. A clone is cheap.
#[derive(Clone)]
pub struct TaskApi {
    pub(crate) vault: Arc<Vault>,
    /// `None` in a pod, and while files are only being checked.
    records: Option<(Store, Bus)>,
    /// Where a pod sends its requests.
    server: Option<Arc<dyn TaskServer>>,
    /// The attempt that makes the requests, with its task and map index. `None` outside a task.
    caller: Option<(Attempt, Name, Option<u32>)>,
    /// The variables and connections that Python has asked for. They are recorded only while a DAG file loads.
    secrets_read: Option<Arc<Mutex<Vec<SecretRead>>>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum TaskRequest {
    Variable { key: String },
    VariableKeys {},
    SetVariable { key: String, value: Option<String> },
    Connection { id: String },
    List(tables::Listing),
    Change(tables::Change),
    CheckBash(bash::BashScript),
    Xcoms(task_state::XcomQuery),
    XcomAt { query: task_state::XcomQuery, position: u32 },
    SetTaskState { entry: task_state::Entry, value: Value },
    GetTaskState(task_state::Entry),
    DeleteTaskState(task_state::Entry),
    Assets(assets::AssetRequest),
    Dag { id: String },
    PageUrl {},
    Runs(runs::RunQuery),
    EarlierRun { dag: String, before: Time, state: Option<RunState> },
    Trigger { dag: DagId, run: Trigger, reset: bool },
    // Pitot's own code makes the remaining requests, on behalf of a task.
    StartRun { dag: DagId, run: Trigger },
    TriggerOnce { dag: DagId, run: Trigger, reset: bool, number: u32 },
    EventsOfRun {},
    GetApproval {},
    GetPause {},
    SetPause { pause: String },
}

impl TaskApi {
    /// Without `records`, as in `pitot check`, Python can read only variables and connections.
    pub fn new(vault: Arc<Vault>, records: Option<(Store, Bus)>) -> Self {
        Self { vault, records, server: None, caller: None, secrets_read: None }
    }

    /// Returns a copy that records in `vault` which secrets Python is given, so that they can be masked.
    pub fn with_vault(&self, vault: Arc<Vault>) -> Self {
        Self { vault, ..self.clone() }
    }

    /// Returns a copy for the requests of one attempt, which may keep XComs and state.
    pub fn for_attempt(&self, attempt: Attempt, task: Name, map_index: Option<u32>) -> Self {
        Self { caller: Some((attempt, task, map_index)), ..self.clone() }
    }

    pub(crate) fn store(&self) -> Result<&Store, Error> {
        self.records().map(|(store, _)| store)
    }

    fn records(&self) -> Result<&(Store, Bus), Error> {
        self.records.as_ref().ok_or(Error::NoStore)
    }

    /// Returns whom the audit trail names for a change that is asked for here.
    async fn author(&self) -> Result<Author, Error> {
        let Some((attempt, task, map_index)) = &self.caller else { return Ok(Author::named("a DAG file")) };
        let store = self.store()?;
        let label = task_label(task, *map_index);
        Ok(Author::named(match retry_transient(|| store.ids_of_run(attempt.run)).await? {
            Some((dag, run_id)) => format!("task {dag}/{run_id}/{label}"),
            None => format!("task {label} of a deleted run"),
        }))
    }

    /// Returns the answer to send to Python. An error ends the job.
    pub(crate) async fn answer(&self, request: TaskRequest) -> Result<Value, Error> {
        if let Some(server) = self.server.as_deref().filter(|_| request.is_for_the_server()) {
            return self.forward(server, request).await;
        }
        Ok(match request {
            TaskRequest::Variable { key } => self.read_secret(SecretKind::Variable, key).await?,
            TaskRequest::Connection { id } => self.read_secret(SecretKind::Connection, id).await?,
            TaskRequest::CheckBash(script) => script.refusal(),
            TaskRequest::VariableKeys {} => self.vault.variables().into_iter().map(|variable| variable.key).collect(),
            TaskRequest::SetVariable { key, value } => refusal_of(self.set_variable(&key, value).await),
            TaskRequest::List(listing) => self.list(listing).await?.into(),
            TaskRequest::Change(change) => self.change(change).await?,
            TaskRequest::Xcoms(query) => self.xcoms(query).await?.into(),
            TaskRequest::XcomAt { query, position } => self.xcom_at(query, position).await?,
            TaskRequest::SetTaskState { entry, value } => refusal_of(self.set_task_state(entry, value).await),
            TaskRequest::GetTaskState(entry) => self.task_state(entry).await?.into(),
            TaskRequest::DeleteTaskState(entry) => refusal_of(self.delete_task_state(entry).await),
            TaskRequest::Assets(request) => self.answer_about_assets(request).await?,
            TaskRequest::Dag { id } => {
                let store = self.store()?;
                let found = retry_transient(|| store.dag(&id)).await?;
                json!(found.map(|(record, dag)| tables::dag_view(&record, &dag)))
            }
            TaskRequest::PageUrl {} => {
                let store = self.store()?;
                retry_transient(|| store.page_url()).await?.into()
            }
            TaskRequest::Runs(query) => self.runs(query).await?.into(),
            TaskRequest::EarlierRun { dag, before, state } => {
                let store = self.store()?;
                let run = retry_transient(|| store.run_before(&dag, before, state)).await?;
                json!(run.map(|run| self.vault.open_run(run)).transpose()?)
            }
            TaskRequest::Trigger { dag, run, reset } => self.trigger(dag, run, reset, None).await?,
            TaskRequest::TriggerOnce { dag, run, reset, number } => self.trigger(dag, run, reset, Some(number)).await?,
            TaskRequest::StartRun { dag, run } => json!(self.find_or_start_run(dag, run).await?),
            TaskRequest::EventsOfRun {} => self.events_of_own_run().await?,
            TaskRequest::GetApproval {} => json!(self.kept_approval().await?),
            TaskRequest::GetPause {} => self.stored_pause().await?.into(),
            TaskRequest::SetPause { pause } => self.store_pause(&pause).await.map(|()| Value::Null)?,
        })
    }
}

/// Returns the answer to a write: null if it was done, or else the reason, which Python raises in the task.
fn refusal_of(written: Result<(), Error>) -> Value {
    written.err().map(|error| error.to_string()).into()
}

/// Repeats a call to the store until it succeeds or fails permanently.
pub(crate) async fn retry_transient<T, F: Future<Output = pitot_store::Result<T>>>(
    attempt: impl Fn() -> F,
) -> Result<T, Error> {
    let answer =
        Outage::retry_transient("reach the store for a Python task", pitot_store::Error::is_permanent, attempt);
    answer.await.map_err(Error::Store)
}
