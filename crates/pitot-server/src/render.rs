//! Shows a task with its templates rendered, without running it.

use std::sync::Arc;

use pitot_airflow::TaskApi;
use pitot_connect::Vault;
use pitot_model::JsonMap;
use pitot_model::definition::Dag;
use pitot_model::record::{
    Event, NewEvent, Revision, Run, RunContext, RunDetail, RunKind, RunState, TaskContext, TaskInstance, mapped_items,
};
use pitot_model::scheduling::{Refusal, WantedRuns};
use pitot_model::text::suggest;
use pitot_model::time::{Time, isoformat};
use pitot_projects::{Checkout, Projects};
use pitot_template::{Place, Scope, Setting, settings_of};
use serde_json::json;

/// Returns the context that `task` would have in a manual run for `date` or, with `extra`, in the run of an event that
/// has that `extra`.
pub async fn sample_context(
    dag: Arc<Dag>,
    task: &str,
    date: Time,
    conf: Option<JsonMap>,
    extra: Option<JsonMap>,
    projects: &Projects,
    task_api: &TaskApi,
) -> Result<TaskContext, Refusal> {
    let dataset = dag.triggered_by.as_ref().and_then(|condition| condition.datasets().pop_first()).unwrap_or_default();
    let event = |extra: JsonMap| Event {
        seq: 1,
        stored_at: date,
        body: NewEvent { dataset, extra: extra.into(), ..NewEvent::default() },
    };
    let events = extra.map(event).into_iter().collect();
    let index = dag.task_index(task).ok_or_else(|| {
        let hint = suggest(task, dag.tasks.iter().map(|task| &*task.id));
        Refusal::NotFound(format!("DAG {} has no task {task:?}{hint}", dag.id))
    })?;
    let mut interval = dag.interval_of(date);
    // Most tasks can be rendered without their project's files.
    let checkout = checkout_of(projects, &dag, None).await;
    let dag_folder = checkout.as_ref().ok().map(|checkout| checkout.root().clone());
    if dag.asks_python_for_manual_runs() {
        let wanted = WantedRuns::Manual { logical_date: date, run_after: date, partition: None };
        let runs = pitot_airflow::ask_timetable(&checkout?.airflow, task_api, &dag, &wanted).await;
        let runs = runs.map_err(|error| Refusal::Conflict(format!("the DAG's timetable has failed: {error}")))?;
        interval = runs.first().map_or(interval, |run| run.interval);
    }
    let run = Run {
        key: 0,
        dag: dag.id.clone(),
        run_id: format!("{}__{}", RunKind::Manual, isoformat(date)).into(),
        version: dag.version(),
        kind: RunKind::Manual,
        state: RunState::Queued,
        logical_date: date,
        interval,
        partition: None,
        backfill: None,
        created_at: date,
        started_at: None,
        ended_at: None,
        rests_until: None,
        detail: RunDetail { conf: conf.map(|conf| Box::new(conf.into())), ..RunDetail::default() },
    };
    let run = Arc::new(RunContext { dag, dag_folder, run, events, outputs: Default::default() });
    Ok(TaskContext {
        run,
        instance: TaskInstance { task: index, try_number: 1, ..TaskInstance::default() },
        item: None,
        output: None,
    })
}

/// Returns the task's settings, rendered and flattened to dotted names, with secrets masked. A script is shown as bash
/// gets it. A task that runs in Python is rendered there, and shows its template fields.
pub async fn render(
    context: &TaskContext,
    vault: &Arc<Vault>,
    projects: &Projects,
    task_api: &TaskApi,
) -> Result<JsonMap, Refusal> {
    let vault = vault.noting();
    let fields = if context.task().in_airflow().is_some() {
        let checkout = checkout_of(projects, &context.run.dag, context.run.run.detail.revision.as_deref()).await?;
        checkout.airflow.render(&task_api.with_vault(vault.clone()), context).await.map_err(|error| error.to_string())
    } else {
        fields_of(context, &vault).map_err(|refusal| refusal.to_string())
    };
    let mut fields = fields.map_err(|cause| Refusal::Invalid(vault.mask(&cause).into_owned()))?;
    fields.values_mut().for_each(|value| vault.mask_json(value));
    Ok(fields)
}

async fn checkout_of(projects: &Projects, dag: &Dag, revision: Option<&Revision>) -> Result<Arc<Checkout>, Refusal> {
    let unavailable = |error| Refusal::Conflict(format!("this server lacks the DAG's files: {error}"));
    projects.checkout(&dag.project, revision).await.map_err(unavailable)
}

fn fields_of(context: &TaskContext, vault: &Arc<Vault>) -> Result<JsonMap, Refusal> {
    let task = context.task();
    let mut scope = Scope::task(context, vault.clone());
    let mut fields = JsonMap::new();
    if let Some(expand) = task.expand.as_ref().filter(|_| context.item.is_none()) {
        let list = scope.json(expand).map_err(|error| invalid_setting("expand", error))?;
        let items = mapped_items(list).map_err(|error| Refusal::Invalid(error.to_string()))?;
        fields.insert("expand".to_owned(), json!(items).to_string().into());
        // Only the first mapped instance is shown.
        let Some(item) = items.into_iter().next() else { return Ok(fields) };
        let instance = TaskInstance { map_index: Some(0), ..context.instance.clone() };
        scope = Scope::task(&TaskContext { instance, item: Some(item), ..context.clone() }, vault.clone());
    }
    for Setting { name, template, place } in settings_of(task) {
        let mut script_data = Vec::new();
        let rendered = match place {
            Place::Text | Place::Outlet => scope.text(&template),
            Place::Url => scope.url(&template),
            Place::Script(process) => scope.shell(&template, process).map(|script| {
                script_data = script.data;
                script.source
            }),
        };
        match rendered {
            Ok(text) => _ = fields.insert(name, text.into()),
            // An outlet's template may need the task's output, which does not exist yet. Such a field is left out.
            Err(_) if matches!(place, Place::Outlet) => {}
            Err(error) => return Err(invalid_setting(&name, error)),
        }
        fields.extend(script_data.into_iter().map(|(name, value)| (format!("env.{name}"), value.into())));
    }
    Ok(fields)
}

fn invalid_setting(name: &str, error: impl std::fmt::Display) -> Refusal {
    Refusal::Invalid(format!("{name}: {error}"))
}
