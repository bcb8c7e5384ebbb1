//! Shows a task instance's tries, log, links and rendered templates.

use std::sync::Arc;

use axum::Json;
use pitot_client::api::{NewRun, TaskDetail};
use pitot_connect::Vault;
use pitot_model::definition::{Action, Task};
use pitot_model::record::{InstanceIndex, Rendering, RunKey, TaskContext, TaskInstance, TaskLink, TaskState};
use pitot_model::text::suggest;
use pitot_model::{DagId, JsonMap, Name, RunId, time};
use pitot_store::LogName;
use pitot_template::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{State, parse_time};
use crate::extract::{Body, Path, Query};
use crate::problem::{Answer, Problem};
use crate::{Server, sample_context, views};

pub(super) type TaskPath = Path<(DagId, RunId, Name)>;

pub(super) struct FoundInstance {
    pub run: RunKey,
    /// The task's id.
    pub id: Name,
    /// The task with the instance's place. It is `None` if the run has moved to a version that lacks the task.
    pub defined: Option<(InstanceIndex, Task)>,
    pub instance: TaskInstance,
}

impl FoundInstance {
    fn task(&self) -> Option<&Task> {
        self.defined.as_ref().map(|(_, task)| task)
    }

    /// Returns the try that a request names, or else the latest.
    fn try_number(&self, given: Option<u32>) -> Result<u32, Problem> {
        let latest = self.instance.try_number;
        match given {
            Some(number) if !(1..=latest).contains(&number) => {
                Err(Problem::not_found(format!("task {} has no try {number}; it has had {latest}", self.id)))
            }
            given => Ok(given.unwrap_or(latest)),
        }
    }

    /// Returns what the instance's templates see now, with its secrets in the clear.
    async fn context(&self, server: &Server, vault: &Arc<Vault>) -> Result<TaskContext, Problem> {
        let Some((instance_index, _)) = self.defined else {
            return Err(Problem::not_found(format!("the run's version of the DAG no longer has the task {}", self.id)));
        };
        let gone = || Problem::not_found("the run has been deleted");
        let run = server.store.run_context(self.run).await?.ok_or_else(gone)?;
        let context = server.store.task_context(run, instance_index).await?.ok_or_else(gone)?;
        vault.open_context(&context).map_err(Problem::invalid)
    }

    async fn rendering(&self, server: &Server, try_number: u32) -> Result<Option<Rendering>, Problem> {
        let stored = server.store.rendering(self.run, &self.id, self.instance.map_index, try_number).await?;
        stored.map(|stored| server.clients.vault().open_rendering(stored)).transpose().map_err(Problem::invalid)
    }
}

pub(super) async fn find(server: &Server, Path((dag, run_id, label)): TaskPath) -> Result<FoundInstance, Problem> {
    let run = server.run_without_tasks(&dag, &run_id).await?;
    let dag = server.store.version(&run.version).await?;
    let (id, map_index) = split_label(&label);
    if let Some((position, task)) = (0..).zip(&dag.tasks).find(|(_, task)| *task.id == *id)
        && let Some((instance_index, instance)) = server.store.instance_of(run.key, &dag, position, map_index).await?
    {
        let defined = Some((instance_index, task.clone()));
        return Ok(FoundInstance { run: run.key, id: task.id.clone(), defined, instance });
    }
    let hint = || suggest(&label, dag.tasks.iter().map(|task| &*task.id));
    let removed = find_removed(server, run.key, &label).await?;
    removed.ok_or_else(|| Problem::not_found(format!("run {run_id} has no task {label:?}{}", hint())))
}

/// Returns the task's id and the map index in a label such as `load[3]`.
fn split_label(label: &str) -> (&str, Option<u32>) {
    let mapped = label.strip_suffix(']').and_then(|rest| rest.split_once('['));
    mapped.and_then(|(id, index)| Some((id, Some(index.parse().ok()?)))).unwrap_or((label, None))
}

/// Finds an instance of which only past tries are left, as after its task was renamed.
async fn find_removed(server: &Server, run: RunKey, label: &str) -> Result<Option<FoundInstance>, Problem> {
    let (id, map_index) = split_label(label);
    let Some(TaskInstance { try_number, .. }) = server.store.past_tries(run, id, map_index).await?.pop() else {
        return Ok(None);
    };
    let note = Some("the run has moved to a version of the DAG without this task".into());
    let instance = TaskInstance { state: TaskState::Removed, map_index, try_number, note, ..TaskInstance::default() };
    Ok(Some(FoundInstance { run, id: id.into(), defined: None, instance }))
}

pub async fn show(server: State, path: TaskPath) -> Answer<TaskDetail> {
    let found = find(&server, path).await?;
    let run = found.run;
    let map_index = found.instance.map_index;
    let output = server.store.output(run, found.id.clone(), map_index).await?;
    let past_tries = server.store.past_tries(run, &found.id, map_index).await?;
    let returned = output.clone().filter(|output| !pitot_model::record::KeptApproval::is_in(output));
    let returned = returned.map(|output| ("return_value".to_owned(), output));
    let pushed = server.store.xcoms_of(run, &found.id, map_index).await?;
    let rendered_tries = server.store.rendered_tries(run, &found.id, map_index).await?;
    let vault = server.vault_of_run(run).await?;
    let links = links(&server, &found, &vault, output.clone()).await?;
    let sealed = |mut value| {
        vault.seal_again(&mut value);
        value
    };
    Ok(Json(TaskDetail {
        xcom: pushed.into_iter().chain(returned).map(|(key, value)| (key, sealed(value))).collect(),
        past_tries: past_tries.into_iter().map(|instance| views::task(found.task(), instance, None)).collect(),
        task: views::task(found.task(), found.instance.clone(), output.map(sealed)),
        rendered_tries,
        links,
    }))
}

/// Returns an instance's links. One that cannot be rendered yet, as for lack of the task's output, is left out.
async fn links(
    server: &Server,
    found: &FoundInstance,
    vault: &Arc<Vault>,
    output: Option<Value>,
) -> Result<Vec<TaskLink>, Problem> {
    let Some(task) = found.task() else { return Ok(Vec::new()) };
    let mut links = Vec::new();
    if task.in_airflow().is_some() {
        links = found.rendering(server, found.instance.try_number).await?.unwrap_or_default().links;
    } else if !task.links.is_empty()
        && let Ok(context) = found.context(server, vault).await
    {
        let mut scope = Scope::task(&context, vault.clone());
        if let Some(mut output) = output
            && vault.open(&mut output).is_ok()
        {
            scope = scope.with_outside("output", output);
        }
        for (name, template) in &task.links {
            links.extend(scope.url(template).ok().map(|url| TaskLink { name: name.clone(), url }));
        }
    }
    Ok(Rendering { links, ..Rendering::default() }.fit_to_show(|text| vault.mask(text).into_owned()).links)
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
    let found = find(&server, path).await?;
    let number = found.try_number(number)?;
    let runs_on_a_worker = found.task().is_some_and(|task| matches!(task.action, Action::Run(_)));
    let FoundInstance { run, id, instance, .. } = found;
    let log = LogName { run, task: id, map_index: instance.map_index, try_number: number };
    let from = from.unwrap_or(0) as usize;
    let vault = server.vault_of_run(run).await?;
    let printed = server.shared.logs.read(&server.store, &vault, &log, from).await?;
    if printed.is_some() || runs_on_a_worker {
        return Ok(printed.unwrap_or_default());
    }
    // A sensor prints nothing, so how it ended is all that there is to read.
    let tries = server.store.past_tries(run, &log.task, log.map_index).await?.into_iter().chain([instance]);
    let note = tries.into_iter().find(|ended| ended.try_number == number).and_then(|ended| ended.note);
    let mut ending = note.map(|note| format!("{}\n", vault.mask(&note))).unwrap_or_default();
    Ok(ending.split_off(ending.ceil_char_boundary(from)))
}

#[derive(Deserialize, JsonSchema)]
pub struct RenderQuery {
    /// Gives this try as it ran, or else 404. Without it, a latest try that is not on record is rendered now.
    #[serde(rename = "try")]
    number: Option<u32>,
}

pub async fn render(
    server: State,
    path: TaskPath,
    Query(RenderQuery { number }): Query<RenderQuery>,
) -> Answer<JsonMap> {
    let found = find(&server, path).await?;
    let vault = server.vault_of_run(found.run).await?;
    if let Some(Rendering { mut fields, .. }) = found.rendering(&server, found.try_number(number)?).await? {
        // A value may have become a secret since it was recorded.
        fields.values_mut().for_each(|value| vault.mask_json(value));
        return Ok(Json(fields));
    }
    if let Some(number) = number {
        return Err(Problem::not_found(format!("there is no record of what try {number} of {} ran", found.id)));
    }
    let context = found.context(&server, &vault).await?;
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
