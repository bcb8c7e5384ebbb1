//! Runs the callbacks that an Airflow file has for an alert.

use std::sync::{Mutex, PoisonError};

use pitot_airflow::{Observer, PythonTask};
use pitot_connect::Fault;
use pitot_model::record::{AlertCause, AlertKind, Attempt, Delivery, TaskContext, TaskState};
use serde_json::json;

use crate::log::CHUNK_BYTES;
use crate::run_secrets::RunSecrets;
use crate::session::WorkerSession;

/// Collects the start of what the callbacks print.
#[derive(Default)]
struct Printed(Mutex<String>);

impl Observer for Printed {
    async fn printed(&self, text: String) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() < CHUNK_BYTES {
            all.push_str(&text);
        }
    }
}

pub async fn run(session: &WorkerSession, delivery: &Delivery) -> Result<(), Fault> {
    let context = context_of(session, delivery).await.map_err(|error| Fault::transient(error.to_string()))?;
    // The alert's run has been deleted since the alert was raised.
    let Some((attempt, context)) = context else { return Ok(()) };
    let worker = &session.worker;
    let printed = Printed::default();
    let vault = RunSecrets::vault_for_alert(worker, attempt.run).await?;
    let context = vault.open_context(&context)?;
    let checkout =
        worker.projects.checkout_for(&context.run).await.map_err(|error| Fault::transient(error.to_string()))?;
    let cwd = session.work_folders.prepare(&checkout, checkout.root()).await.map_err(Fault::transient)?;
    let folder = checkout.folder_of(&context.run.dag);
    let environment = json!({"PWD": cwd.to_string_lossy(), "PITOT_DAG_FOLDER": folder.to_string_lossy()});
    let task_api = worker.task_api.with_vault(vault.clone());
    let task = PythonTask { airflow: &checkout.airflow, task_api: &task_api, attempt, context: &context };
    let outcome = task.call_back(delivery, environment, &printed).await;
    let text = printed.0.into_inner().unwrap_or_else(PoisonError::into_inner);
    if !text.is_empty() {
        let text = format!("[pitot] Callbacks for {:?}:\n{}", delivery.alert.title, vault.mask(&text));
        // Each occasion has chunks of its own in the log.
        let number = match delivery.cause {
            Some(AlertCause::Deadline(number)) => 200 + number as u32,
            _ => delivery.alert.kind as u32 + if delivery.instance_index.is_none() { 100 } else { 0 },
        };
        let sink = session.logs.sink(attempt, &context, number);
        sink.send(text).await;
        sink.finish().await;
    }
    // A callback may have done part of its work, so it is not tried again.
    outcome.map_err(|cause| Fault::permanent(vault.mask(&cause.to_string()).into_owned()))
}

/// Returns the task that the callbacks see. For an alert about a run, that is the last task to end as the run did.
async fn context_of(
    session: &WorkerSession,
    delivery: &Delivery,
) -> pitot_store::Result<Option<(Attempt, TaskContext)>> {
    let store = &session.worker.store;
    let Some(key) = delivery.run else { return Ok(None) };
    let Some(run) = store.run_context(key).await? else { return Ok(None) };
    let named = delivery.alert.task.as_deref().and_then(|task| run.dag.task_index(task));
    let mut instance_index = delivery.instance_index.or(named);
    if instance_index.is_none() {
        let instances = store.with_tasks(vec![run.run.clone()]).await?.into_iter().flat_map(|stored| stored.tasks);
        let state = if delivery.alert.kind == AlertKind::Success { TaskState::Success } else { TaskState::Failed };
        instance_index = instances
            .filter(|(_, instance)| instance.state == state)
            .max_by_key(|(instance_index, instance)| (instance.ended_at, *instance_index))
            .map(|(instance_index, _)| instance_index);
    }
    let instance_index = instance_index.unwrap_or(run.dag.tasks.len().saturating_sub(1) as u32);
    Ok(store.task_context(run, instance_index).await?.map(|mut context| {
        // The next try may have begun.
        context.instance.try_number = delivery.alert.try_number.unwrap_or(context.instance.try_number);
        (Attempt::of_callbacks(key, instance_index, context.instance.try_number), context)
    }))
}
