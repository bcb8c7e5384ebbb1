//! Answers what Python asks of Pitot. A store that is down is waited for, since Airflow would take an error for
//! "not found", and go on with a default.

mod runs;
mod secrets;
mod stash;

use std::sync::{Arc, Mutex};

use pitot_bus::{Bus, Outage};
use pitot_connect::Vault;
use pitot_model::record::{Attempt, RunState, SecretKind};
use pitot_model::scheduling::Trigger;
use pitot_model::time::Time;
use pitot_model::{DagId, Name};
use pitot_store::{EventFilter, Store};
pub(crate) use secrets::Consulted;
use serde::Deserialize;
use serde_json::{Value, json};

/// The most runs or events in one answer.
const LISTED: usize = 1_000;

#[derive(Clone)]
pub struct TaskApi {
    pub(crate) vault: Arc<Vault>,
    /// `None` where files are only checked.
    records: Option<(Store, Bus)>,
    /// The attempt that asks, with its task and map index.
    asker: Option<(Attempt, Name, Option<u32>)>,
    consulted: Option<Arc<Mutex<Vec<Consulted>>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TaskRequest {
    Variable { key: String },
    VariableKeys {},
    SetVariable { key: String, value: Option<String> },
    Connection { id: String },
    Xcoms(stash::Xcoms),
    Stash(stash::Entry),
    Stashed(stash::Entry),
    Discard(stash::Entry),
    Events { dataset: String },
    Dag { id: String },
    Runs(runs::Wanted),
    EarlierRun { dag: String, before: Time, state: Option<RunState> },
    Trigger { dag: DagId, run: Trigger, reset: bool },
}

impl TaskApi {
    pub fn new(vault: Arc<Vault>, records: Option<(Store, Bus)>) -> Self {
        Self { vault, records, asker: None, consulted: None }
    }

    /// A desk that notes in `vault` which secrets Python is given.
    pub fn with_vault(&self, vault: Arc<Vault>) -> Self {
        Self { vault, ..self.clone() }
    }

    pub(crate) fn for_attempt(&self, attempt: Attempt, task: Name, map_index: Option<u32>) -> Self {
        Self { asker: Some((attempt, task, map_index)), ..self.clone() }
    }

    pub(crate) fn store(&self) -> Result<&Store, String> {
        self.records().map(|(store, _)| store)
    }

    fn records(&self) -> Result<&(Store, Bus), String> {
        self.records.as_ref().ok_or_else(|| "it asks for runs or XComs while it is only being checked".to_owned())
    }

    /// An error ends the job. An order that is refused is answered with the reason, and one that is not with null.
    pub(crate) async fn answer(&self, ask: TaskRequest) -> Result<Value, String> {
        Ok(match ask {
            TaskRequest::Variable { key } => self.consult(SecretKind::Variable, key)?,
            TaskRequest::Connection { id } => self.consult(SecretKind::Connection, id)?,
            TaskRequest::VariableKeys {} => self.vault.variables().into_iter().map(|variable| variable.key).collect(),
            TaskRequest::SetVariable { key, value } => self.set_variable(&key, value).await.err().into(),
            TaskRequest::Xcoms(wanted) => self.xcoms(wanted).await?.into(),
            TaskRequest::Stash(entry) => self.stash(entry).await.err().into(),
            TaskRequest::Stashed(entry) => self.stashed(entry).await?.into(),
            TaskRequest::Discard(entry) => self.discard(entry).await.err().into(),
            TaskRequest::Events { dataset } => {
                let store = self.store()?;
                let filter = EventFilter { dataset: Some(dataset), ..EventFilter::default() };
                let events = retry_transient(|| store.events(&filter, LISTED)).await?.into_iter();
                let views = events.map(|event| self.vault.open_event(event).map(|event| json!(event.view())));
                views.collect::<Result<Value, _>>().map_err(|fault| fault.message)?
            }
            TaskRequest::Dag { id } => {
                let store = self.store()?;
                json!(retry_transient(|| store.dag(&id)).await?.map(|(record, _)| record))
            }
            TaskRequest::Runs(wanted) => self.runs(wanted).await?.into(),
            TaskRequest::EarlierRun { dag, before, state } => {
                let store = self.store()?;
                let run = retry_transient(|| store.run_before(&dag, before, state)).await?;
                json!(run.map(|run| self.open_run(run)).transpose()?)
            }
            TaskRequest::Trigger { dag, run, reset } => self.trigger(dag, run, reset).await?,
        })
    }
}

pub(crate) async fn retry_transient<T, F: Future<Output = pitot_store::Result<T>>>(
    attempt: impl Fn() -> F,
) -> Result<T, String> {
    let answer =
        Outage::retry_transient("reach the store for a Python task", pitot_store::Error::is_permanent, attempt);
    answer.await.map_err(|error| error.to_string())
}
