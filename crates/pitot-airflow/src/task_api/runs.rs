//! Answers requests to look up runs, and to trigger them.

use std::sync::atomic::{AtomicU32, Ordering};

use pitot_bus::Outage;
use pitot_model::definition::RunRequest;
use pitot_model::record::{RunState, TaskInstance, TaskState};
use pitot_model::scheduling::{Clear, Command, Refusal, StoredRun, Trigger};
use pitot_model::time::Time;
use pitot_model::{DagId, RunId};
use pitot_store::{RunFilter, RunSelector};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::task_state::Entry;
use super::{MAX_LISTED, TaskApi, TaskRequest, retry_transient};
use crate::Error;

/// The namespace of task state that records which of a pod's triggers have begun to make their run.
const BEGUN_TRIGGERS: &str = "begun triggers";

/// Selects runs of one DAG. With neither ids nor dates, it selects the newest runs.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RunQuery {
    dag: String,
    run_ids: Vec<RunId>,
    dates: Vec<Time>,
    with_tasks: bool,
}

impl TaskApi {
    pub(super) async fn runs(
        &self,
        RunQuery { dag, run_ids, dates, with_tasks }: RunQuery,
    ) -> Result<Vec<Value>, Error> {
        let store = self.store()?;
        let selectors = match run_ids.is_empty() {
            true => Vec::from_iter(dates.iter().copied().map(RunSelector::Date)),
            false => run_ids.into_iter().map(RunSelector::Id).collect(),
        };
        let mut runs = Vec::new();
        let newest = RunFilter { dag: Some(dag.clone()), ..RunFilter::default() };
        if selectors.is_empty() {
            runs = retry_transient(|| store.runs(&newest, MAX_LISTED)).await?;
        }
        for selector in &selectors {
            runs.extend(retry_transient(|| store.run(&dag, selector)).await?);
        }
        runs.retain(|run| dates.is_empty() || dates.contains(&run.logical_date));
        let runs = runs.into_iter().map(|run| self.vault.open_run(run)).collect::<Result<Vec<_>, _>>()?;
        Ok(match with_tasks {
            true => retry_transient(|| store.with_tasks(runs.clone())).await?.into_iter().map(with_its_tasks).collect(),
            false => runs.iter().map(|run| json!(run)).collect(),
        })
    }

    /// Starts a run for a `trigger_dag` task. If the DAG has a run of that id already, returns its state instead.
    pub async fn start_run(&self, dag: DagId, run: Trigger) -> Result<Option<RunState>, Error> {
        serde_json::from_value(self.answer(TaskRequest::StartRun { dag, run }).await?).map_err(Error::invalid)
    }

    pub(super) async fn find_or_start_run(&self, dag: DagId, run: Trigger) -> Result<Option<RunState>, Error> {
        let (store, bus) = self.records()?;
        // The run id makes it safe to send the command again.
        let selector = RunSelector::Id(run.run_id.clone().ok_or_else(|| Error::invalid("the run needs an id"))?);
        let definition = retry_transient(|| store.dag(&dag)).await?.map(|(_, definition)| definition);
        if let Some(definition) = &definition {
            definition.rules.check(RunRequest::OperatorTriggered).map_err(Error::invalid)?;
        }
        let conf = self.vault.seal_conf(run.conf, definition.as_deref());
        let conf = conf.map_err(|fault| Error::Invalid(fault.message))?;
        let command = Command::Trigger { dag: dag.clone(), run: Trigger { conf, ..run } };
        let author = self.author().await?;
        let send = || bus.command(command.clone(), author.clone());
        match Outage::retry_transient("trigger a run", pitot_bus::Error::is_permanent, send).await? {
            Ok(_) => Ok(None),
            Err(refusal @ (Refusal::RunExists { .. } | Refusal::Conflict(_))) => {
                let existing = retry_transient(|| store.run(&dag, &selector)).await?;
                existing.map(|run| Some(run.state)).ok_or_else(|| Error::invalid(refusal))
            }
            Err(refusal) => Err(Error::invalid(refusal)),
        }
    }

    /// As in Airflow, a DAG may have only one run of an id or a logical date, and `reset` clears that one.
    ///
    /// A pod numbers its triggers, and repeats one whose answer was lost. The run that an earlier sending has made then
    /// counts as this trigger's own.
    pub(super) async fn trigger(
        &self,
        dag: DagId,
        run: Trigger,
        reset: bool,
        number: Option<u32>,
    ) -> Result<Value, Error> {
        let (store, bus) = self.records()?;
        let key =
            self.caller.as_ref().zip(number).map(|((attempt, ..), number)| format!("{}.{number}", attempt.serial));
        let has_begun = match &key {
            Some(key) => self.task_state(Entry::of_caller(BEGUN_TRIGGERS, key)).await?.is_some(),
            None => false,
        };
        let mut existing = None;
        let by_id = run.run_id.clone().map(RunSelector::Id);
        let by_date = run.logical_date.map(RunSelector::Date);
        for selector in by_id.into_iter().chain(by_date) {
            existing = existing.or(retry_transient(|| store.run(&dag, &selector)).await?);
        }
        let command = match existing {
            Some(_) if has_begun => return Ok(Value::Null),
            Some(_) if !reset => return Ok("exists".into()),
            Some(existing) => Command::Clear { dag, run_id: existing.run_id, clear: Clear::default() },
            None => {
                let definition = retry_transient(|| store.dag(&dag)).await?.map(|(_, definition)| definition);
                if let Some(Err(refusal)) =
                    definition.as_ref().map(|dag| dag.rules.check(RunRequest::OperatorTriggered))
                {
                    return Ok(json!({"refused": refusal.to_string()}));
                }
                match self.vault.seal_conf(run.conf, definition.as_deref()) {
                    Ok(conf) => Command::Trigger { dag, run: Trigger { conf, ..run } },
                    Err(fault) => return Ok(json!({"refused": fault.message})),
                }
            }
        };
        if let Some(key) = key.as_deref().filter(|_| matches!(command, Command::Trigger { .. })) {
            self.set_task_state(Entry::of_caller(BEGUN_TRIGGERS, key), true.into()).await?;
        }
        let author = self.author().await?;
        let sendings = AtomicU32::new(has_begun.into());
        let send = || {
            sendings.fetch_add(1, Ordering::Relaxed);
            bus.command(command.clone(), author.clone())
        };
        let reply = Outage::retry_transient("trigger a run", pitot_bus::Error::is_permanent, send).await;
        Ok(match reply? {
            // The run was not there a moment ago, so an earlier sending of this command has made it, or another task.
            Err(Refusal::RunExists { .. }) => match sendings.into_inner() {
                1 => "exists".into(),
                _ => Value::Null,
            },
            Err(refusal) => json!({"refused": refusal.to_string()}),
            Ok(_) => Value::Null,
        })
    }
}

/// Returns a run's JSON with its task instances. Airflow has no name for the state `none`.
fn with_its_tasks(StoredRun { run, dag, tasks }: StoredRun) -> Value {
    let instances = StoredRun::as_in_airflow(&dag, tasks);
    let view = |TaskInstance { task, map_index, state, try_number, started_at, ended_at, .. }| {
        let task = &dag.tasks[task as usize];
        json!({
            "id": task.id, "group": task.group, "map_index": map_index.map_or(-1, i64::from),
            "state": (state != TaskState::None).then_some(state), "try_number": try_number,
            "start_date": started_at, "end_date": ended_at,
        })
    };
    let mut run = json!(run);
    run["tasks"] = instances.into_iter().map(view).collect();
    run
}
