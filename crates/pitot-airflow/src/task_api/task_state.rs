//! Answers requests for XComs, and for the state that tasks and assets keep.

use pitot_model::record::{Attempt, KeptApproval, Run};
use pitot_model::text::{check_json, check_name};
use pitot_model::{Name, RunId, limits};
use pitot_store::{Namespace, RETURN_VALUE, RunSelector, XCOM};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{MAX_LISTED, TaskApi, TaskRequest, retry_transient};
use crate::Error;

/// The namespace in which a Python task keeps what it needs between its stretches on a worker.
pub(crate) const PAUSE: &str = "pause";
const LATEST_PAUSE: &str = "latest";

/// Names one stored value.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    namespace: String,
    /// The asset that the value belongs to. `None` means the calling task instance.
    asset: Option<String>,
    /// In a request to delete, `None` means every key of the namespace.
    key: Option<String>,
}

impl Entry {
    pub(super) fn is_own_xcom(&self) -> bool {
        self.namespace == XCOM && self.asset.is_none()
    }

    pub(super) fn of_caller(namespace: &str, key: &str) -> Self {
        Self { namespace: namespace.to_owned(), asset: None, key: Some(key.to_owned()) }
    }
}

/// Selects the XComs of one task under one key.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct XcomQuery {
    dag: String,
    run_id: RunId,
    task: Name,
    key: String,
    /// `None` selects every instance, and -1 a task that is not mapped.
    map_index: Option<i64>,
    /// Whether to go back through earlier runs until one has such an XCom.
    or_earlier: bool,
}

impl TaskApi {
    /// Stores an XCom of the calling task instance, as a task in Python would.
    pub async fn push_xcom(&self, key: &str, value: Value) -> Result<(), Error> {
        self.set_own_state(XCOM, key, value).await
    }

    pub(crate) async fn set_own_state(&self, namespace: &str, key: &str, value: Value) -> Result<(), Error> {
        match self.answer(TaskRequest::SetTaskState { entry: Entry::of_caller(namespace, key), value }).await? {
            Value::String(refusal) => Err(Error::Invalid(refusal)),
            _ => Ok(()),
        }
    }

    /// Returns the text that [`Self::store_pause`] was last given for the calling task instance.
    pub(super) async fn stored_pause(&self) -> Result<Option<String>, Error> {
        let store = self.store()?;
        let entry = Entry::of_caller(PAUSE, LATEST_PAUSE);
        let (_, namespace) = self.namespace(&entry)?;
        let stored = retry_transient(|| store.task_state(namespace, LATEST_PAUSE)).await?;
        let Some(Value::String(sealed)) = stored else { return Ok(None) };
        self.vault.open_variable(PAUSE, sealed).ok_or(Error::WrongKey).map(Some)
    }

    /// Stores a pause encrypted as a whole, since a trigger's arguments may hold secrets that the vault does not know.
    pub(super) async fn store_pause(&self, pause: &str) -> Result<(), Error> {
        let store = self.store()?;
        let entry = Entry::of_caller(PAUSE, LATEST_PAUSE);
        let (attempt, namespace) = self.namespace(&entry)?;
        let sealed = self.vault.seal_variable(PAUSE, pause).sealed.into();
        retry_transient(|| store.set_task_state(attempt, namespace, LATEST_PAUSE, &sealed)).await
    }

    /// Returns what the calling task instance has asked of a person, with the answer if there is one.
    pub(super) async fn kept_approval(&self) -> Result<KeptApproval, Error> {
        let store = self.store()?;
        let (attempt, task, map_index) = self.caller.as_ref().ok_or(Error::NotATask)?;
        let output = retry_transient(|| store.output(attempt.run, task.clone(), *map_index)).await?;
        let kept = KeptApproval::read(&self.open(output.unwrap_or_default())?);
        kept.ok_or_else(|| Error::invalid("the task's question is not on record"))
    }

    /// The state of an asset is also open to the triggers of its watchers, which belong to no attempt.
    fn namespace<'a>(&'a self, entry: &'a Entry) -> Result<(Option<Attempt>, Namespace<'a>), Error> {
        let namespace = match &entry.asset {
            Some(asset) => Namespace { run: 0, task: asset, map_index: None, name: &entry.namespace },
            None => {
                let (attempt, task, map_index) = self.caller.as_ref().ok_or(Error::NotATask)?;
                Namespace { run: attempt.run, task, map_index: *map_index, name: &entry.namespace }
            }
        };
        Ok((self.caller.as_ref().map(|(attempt, ..)| *attempt), namespace))
    }

    pub(super) async fn set_task_state(&self, entry: Entry, mut value: Value) -> Result<(), Error> {
        let store = self.store()?;
        let (attempt, namespace) = self.namespace(&entry)?;
        let key = entry.key.as_deref().unwrap_or("");
        check_name("the key", key, limits::EVENT_FIELD_BYTES).map_err(Error::invalid)?;
        check_json(&format!("the value of {key}"), &value, limits::XCOM_BYTES).map_err(Error::invalid)?;
        self.vault.seal(&mut value);
        retry_transient(|| store.set_task_state(attempt, namespace, key, &value)).await?;
        Ok(())
    }

    pub(super) async fn task_state(&self, entry: Entry) -> Result<Option<Value>, Error> {
        let store = self.store()?;
        let (_, namespace) = self.namespace(&entry)?;
        let key = entry.key.as_deref().unwrap_or("");
        retry_transient(|| store.task_state(namespace, key)).await?.map(|value| self.open(value)).transpose()
    }

    pub(super) async fn delete_task_state(&self, entry: Entry) -> Result<(), Error> {
        let store = self.store()?;
        let (attempt, namespace) = self.namespace(&entry)?;
        retry_transient(|| store.discard(attempt, namespace, entry.key.as_deref())).await?;
        Ok(())
    }

    pub(super) async fn xcoms(&self, query: XcomQuery) -> Result<Vec<Value>, Error> {
        let store = self.store()?;
        let selector = RunSelector::Id(query.run_id.clone());
        let mut run = retry_transient(|| store.run(&query.dag, &selector)).await?;
        for _ in 0..MAX_LISTED {
            let Some(current) = &run else { break };
            let found = self.xcoms_of(current, &query).await?;
            let date = current.logical_date;
            if !found.is_empty() || !query.or_earlier {
                return Ok(found);
            }
            run = retry_transient(|| store.run_before(&query.dag, date, None)).await?;
        }
        Ok(Vec::new())
    }

    /// Returns how many instances of a task have pushed an XCom, and the one at `position` among them. So an instance
    /// that is mapped over those XComs need not read them all.
    pub(super) async fn xcom_at(&self, query: XcomQuery, position: u32) -> Result<Value, Error> {
        let store = self.store()?;
        let selector = RunSelector::Id(query.run_id.clone());
        let Some(run) = retry_transient(|| store.run(&query.dag, &selector)).await? else {
            return Ok(json!({"count": 0, "value": null}));
        };
        let namespace = Namespace { run: run.key, task: &query.task, map_index: None, name: XCOM };
        let (count, value) = retry_transient(|| store.task_state_at(namespace, &query.key, position)).await?;
        let value = self.open(value.unwrap_or_default())?;
        Ok(json!({"count": count, "value": value}))
    }

    async fn xcoms_of(&self, run: &Run, query: &XcomQuery) -> Result<Vec<Value>, Error> {
        let store = self.store()?;
        let index = query.map_index.map(|index| u32::try_from(index).ok());
        let namespace = Namespace { run: run.key, task: &query.task, map_index: index.flatten(), name: XCOM };
        let pushed = match index {
            Some(_) => Vec::from_iter(retry_transient(|| store.task_state(namespace, &query.key)).await?),
            None => retry_transient(|| store.task_state_of_all(namespace, &query.key)).await?,
        };
        if !pushed.is_empty() {
            return pushed.into_iter().map(|value| self.open(value)).collect();
        }
        // A native task pushes no XComs, so its output is used instead.
        let dag = retry_transient(|| store.version(&run.version)).await?;
        let Some(task) = dag.tasks.iter().find(|task| task.id == query.task && task.in_airflow().is_none()) else {
            return Ok(Vec::new());
        };
        let own = match index {
            Some(index) => Vec::from_iter(retry_transient(|| store.output(run.key, task.id.clone(), index)).await?),
            None => retry_transient(|| store.outputs_of_task(run.key, &task.id)).await?,
        };
        let own = own.into_iter().map(|output| self.open(output)).collect::<Result<Vec<_>, _>>()?;
        let picked = own.into_iter().filter_map(|mut output| match (&*query.key, task.kind()) {
            (RETURN_VALUE, _) => Some(output),
            ("trigger_run_id", "trigger_dag") => output.get_mut("run_id").map(Value::take),
            (key, _) => output.get_mut(key).map(Value::take),
        });
        Ok(picked.collect())
    }

    fn open(&self, mut value: Value) -> Result<Value, Error> {
        self.vault.open(&mut value)?;
        Ok(value)
    }
}
