//! Shows a task instance's tries, log and rendered templates.

use axum::Json;
use pitot_client::api::{NewRun, TaskDetail};
use pitot_model::definition::{Action, Task};
use pitot_model::record::{InstanceIndex, RunKey, TaskInstance, task_label};
use pitot_model::scheduling::StoredRun;
use pitot_model::text::suggest;
use pitot_model::{DagId, JsonMap, Name, RunId, time};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{State, parse_time};
use crate::extract::{Body, Path, Query};
use crate::problem::{Answer, Problem};
use crate::{Server, sample_context, views};

pub(super) type TaskPath = Path<(DagId, RunId, Name)>;

pub(super) struct FoundInstance {
    pub run: RunKey,
    pub instance_index: InstanceIndex,
    pub task: Task,
    pub instance: TaskInstance,
}

pub(super) async fn find(server: &Server, Path((dag, run_id, label)): TaskPath) -> Result<FoundInstance, Problem> {
    let StoredRun { run, dag, tasks } = server.run(&dag, &run_id).await?;
    let found = (0..).zip(StoredRun::instances(&dag, tasks)).find_map(|(instance_index, instance)| {
        let task =
            dag.tasks.get(instance.task as usize).filter(|task| task_label(&task.id, instance.map_index) == label)?;
        Some(FoundInstance { run: run.key, instance_index, task: task.clone(), instance })
    });
    let hint = || suggest(&label, dag.tasks.iter().map(|task| &*task.id));
    found.ok_or_else(|| Problem::not_found(format!("run {run_id} has no task {label:?}{}", hint())))
}

pub async fn show(server: State, path: TaskPath) -> Answer<TaskDetail> {
    let FoundInstance { run, task, instance, .. } = find(&server, path).await?;
    let output = server.store.output(run, task.id.clone(), instance.map_index).await?;
    let past_tries = server.store.past_tries(run, &task.id, instance.map_index).await?;
    let returned = output.clone().filter(|output| !pitot_model::record::KeptApproval::is_in(output));
    let returned = returned.map(|output| ("return_value".to_owned(), output));
    let pushed = server.store.xcoms_of(run, &task.id, instance.map_index).await?;
    let vault = server.vault_of_run(run).await?;
    let sealed = |mut value| {
        vault.seal_again(&mut value);
        value
    };
    Ok(Json(TaskDetail {
        xcom: pushed.into_iter().chain(returned).map(|(key, value)| (key, sealed(value))).collect(),
        past_tries: past_tries.into_iter().map(|instance| views::task(&task, instance, None)).collect(),
        task: views::task(&task, instance, output.map(sealed)),
    }))
}

#[derive(Deserialize, JsonSchema)]
pub struct LogQuery {
    #[serde(rename = "try")]
    number: Option<u32>,
    /// Leaves out this many bytes, which a reader that follows the log has already.
    from: Option<u32>,
}

pub async fn logs(
    server: State,
    path: TaskPath,
    Query(LogQuery { number, from }): Query<LogQuery>,
) -> Result<String, Problem> {
    let FoundInstance { run, task, instance, .. } = find(&server, path).await?;
    let latest = instance.try_number;
    let map_index = instance.map_index;
    if let Some(number) = number.filter(|number| !(1..=latest).contains(number)) {
        return Err(Problem::not_found(format!("task {} has no try {number}; it has had {latest}", task.id)));
    }
    let number = number.unwrap_or(latest);
    let mut log = server.store.log(run, &task.id, map_index, number).await?;
    // A sensor prints nothing, so how it ended is all that there is to read.
    if log.is_empty() && !matches!(task.action, Action::Run(_)) {
        let tries = server.store.past_tries(run, &task.id, map_index).await?.into_iter().chain([instance]);
        let ending = tries.into_iter().find(|ended| ended.try_number == number).and_then(|ended| ended.note);
        log.extend(ending.map(|note| format!("{note}\n")));
    }
    let mut log = server.vault_of_run(run).await?.mask(&log).into_owned();
    Ok(log.split_off(log.ceil_char_boundary(from.unwrap_or(0) as usize)))
}

pub async fn render(server: State, path: TaskPath) -> Answer<JsonMap> {
    let FoundInstance { run, instance_index, .. } = find(&server, path).await?;
    let gone = || Problem::not_found("the run has been deleted");
    let vault = server.vault_of_run(run).await?;
    let run = server.store.run_context(run).await?.ok_or_else(gone)?;
    let context = server.store.task_context(run, instance_index).await?.ok_or_else(gone)?;
    let context = vault.open_context(&context).map_err(Problem::invalid)?;
    Ok(Json(crate::render(&context, &vault, &server.projects, &server.task_api).await?))
}

/// Renders a task as it would be in a manual run, without making that run.
pub async fn render_sample(
    server: State,
    Path((dag, task)): Path<(DagId, Name)>,
    Body(run): Body<NewRun>,
) -> Answer<JsonMap> {
    let date = run.logical_date.map(|text| parse_time("logical_date", &text, chrono_tz::UTC)).transpose()?;
    let (_, definition) = server.dag(&dag).await?;
    let date = date.unwrap_or_else(time::now);
    let context = sample_context(definition, &task, date, run.conf, None, &server.projects, &server.task_api).await?;
    Ok(Json(crate::render(&context, server.clients.vault(), &server.projects, &server.task_api).await?))
}
