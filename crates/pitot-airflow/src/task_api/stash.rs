//! XComs, and the state that tasks and assets keep.

use pitot_model::record::{Attempt, Run};
use pitot_model::text::{check_json, check_name};
use pitot_model::{Name, RunId, limits};
use pitot_store::{Namespace, RunSelector, XCOM};
use serde::Deserialize;
use serde_json::Value;

use super::{LISTED, TaskApi, retry_transient};

const RETURN_VALUE: &str = "return_value";

#[derive(Deserialize)]
pub(crate) struct Entry {
    namespace: String,
    /// Whose shelf it is, if not the asker's own.
    asset: Option<String>,
    key: Option<String>,
    #[serde(default)]
    value: Value,
}

#[derive(Deserialize)]
pub(crate) struct Xcoms {
    dag: String,
    run_id: RunId,
    task: Name,
    key: String,
    /// Every instance unless given; -1 is a task that is not mapped.
    map_index: Option<i64>,
    /// Whether to go back through earlier runs until one has any.
    or_earlier: bool,
}

impl TaskApi {
    fn namespace<'a>(&'a self, entry: &'a Entry) -> Result<(Attempt, Namespace<'a>), String> {
        let (attempt, task, map_index) = self.asker.as_ref().ok_or("only a task can keep XComs or state")?;
        let namespace = match &entry.asset {
            Some(asset) => Namespace { run: 0, task: asset, map_index: None, name: &entry.namespace },
            None => Namespace { run: attempt.run, task, map_index: *map_index, name: &entry.namespace },
        };
        Ok((*attempt, namespace))
    }

    pub(super) async fn stash(&self, entry: Entry) -> Result<(), String> {
        let store = self.store()?;
        let (attempt, namespace) = self.namespace(&entry)?;
        let key = entry.key.as_deref().unwrap_or("");
        check_name("the key", key, limits::EVENT_FIELD_BYTES)?;
        check_json(&format!("the value of {key}"), &entry.value, limits::XCOM_BYTES)?;
        let mut value = entry.value.clone();
        self.vault.seal(&mut value);
        retry_transient(|| store.stash(attempt, namespace, key, &value)).await?;
        Ok(())
    }

    pub(super) async fn stashed(&self, entry: Entry) -> Result<Option<Value>, String> {
        let store = self.store()?;
        let (_, namespace) = self.namespace(&entry)?;
        let key = entry.key.as_deref().unwrap_or("");
        retry_transient(|| store.stashed(namespace, key)).await?.map(|value| self.open(value)).transpose()
    }

    pub(super) async fn discard(&self, entry: Entry) -> Result<(), String> {
        let store = self.store()?;
        let (attempt, namespace) = self.namespace(&entry)?;
        retry_transient(|| store.discard(attempt, namespace, entry.key.as_deref())).await?;
        Ok(())
    }

    pub(super) async fn xcoms(&self, wanted: Xcoms) -> Result<Vec<Value>, String> {
        let store = self.store()?;
        let selector = RunSelector::Id(wanted.run_id.clone());
        let mut run = retry_transient(|| store.run(&wanted.dag, &selector)).await?;
        for _ in 0..LISTED {
            let Some(current) = &run else { break };
            let found = self.xcoms_of(current, &wanted).await?;
            let date = current.logical_date;
            if !found.is_empty() || !wanted.or_earlier {
                return Ok(found);
            }
            run = retry_transient(|| store.run_before(&wanted.dag, date, None)).await?;
        }
        Ok(Vec::new())
    }

    async fn xcoms_of(&self, run: &Run, wanted: &Xcoms) -> Result<Vec<Value>, String> {
        let store = self.store()?;
        let index = wanted.map_index.map(|index| u32::try_from(index).ok());
        let namespace = Namespace { run: run.key, task: &wanted.task, map_index: index.flatten(), name: XCOM };
        let pushed = match index {
            Some(_) => Vec::from_iter(retry_transient(|| store.stashed(namespace, &wanted.key)).await?),
            None => retry_transient(|| store.stashed_by_all(namespace, &wanted.key)).await?,
        };
        if !pushed.is_empty() {
            return pushed.into_iter().map(|value| self.open(value)).collect();
        }
        // Pitot's own tasks leave an output instead.
        let dag = retry_transient(|| store.version(&run.version)).await?;
        let outputs = retry_transient(|| store.outputs(run.key)).await?;
        let Some(task) = dag.tasks.iter().find(|task| task.id == wanted.task && task.in_airflow().is_none()) else {
            return Ok(Vec::new());
        };
        let own = outputs.into_iter().filter(|((id, at), _)| *id == task.id && index.is_none_or(|index| index == *at));
        let own = own.map(|(_, output)| self.open(output)).collect::<Result<Vec<_>, _>>()?;
        let picked = own.into_iter().filter_map(|mut output| match (&*wanted.key, task.kind()) {
            (RETURN_VALUE, _) => Some(output),
            ("trigger_run_id", "trigger_dag") => output.get_mut("run_id").map(Value::take),
            (key, _) => output.get_mut(key).map(Value::take),
        });
        Ok(picked.collect())
    }

    fn open(&self, mut value: Value) -> Result<Value, String> {
        self.vault.open(&mut value).map_err(|fault| fault.message)?;
        Ok(value)
    }
}
