//! Why a DAG, run or task has not started or finished.

use std::collections::HashMap;

use axum::Json;
use pitot_client::api::{Page, Reason};
use pitot_model::record::{WatchState, WatchStatus};
use pitot_model::scheduling::{self, Command, Reply};
use pitot_model::{DagId, Name, RunId};
use pitot_store::RunFilter;
use schemars::JsonSchema;
use serde::Deserialize;

use super::State;
use crate::Server;
use crate::extract::{Path, Query};
use crate::problem::{Answer, Problem};

#[derive(Deserialize, JsonSchema)]
pub struct Subject {
    run_id: Option<RunId>,
    task: Option<Name>,
}

pub async fn explain(
    server: State,
    Path(dag): Path<DagId>,
    Query(Subject { run_id, task }): Query<Subject>,
) -> Answer<Page<Reason>> {
    if run_id.is_none() && task.is_some() {
        return Err(Problem::invalid("task needs run_id"));
    }
    let run_id = match run_id {
        Some(given) => Some(server.resolve_run_id(&dag, &given).await?),
        None => None,
    };
    let mut reasons = if run_id.is_none() { file_and_watcher_reasons(&server, &dag).await? } else { Vec::new() };
    reasons.extend(scheduler_reasons(&server, &dag, run_id.clone(), task).await?);
    if run_id.is_none() {
        let newest =
            server.store.runs(&RunFilter { dag: Some(dag.to_string()), ..RunFilter::default() }, 1).await?.pop();
        if let Some(run) = newest.filter(|run| run.state.is_finished()) {
            reasons.extend(scheduler_reasons(&server, &dag, Some(run.run_id), None).await?);
        }
    }
    Ok(Json(Page { items: reasons, next: None }))
}

pub(super) async fn scheduler_reasons(
    server: &Server,
    dag: &DagId,
    run_id: Option<RunId>,
    task: Option<Name>,
) -> Result<Vec<Reason>, Problem> {
    let Reply::Why(reasons) = server.command(Command::Why { dag: dag.clone(), run_id, task }).await? else {
        return Err(Problem::mismatch());
    };
    let waiting = server.store.waiting_as(&Vec::from_iter(reasons.iter().filter_map(|reason| reason.wait))).await?;
    let waits = server.waits_view(waiting).await.into_iter();
    let mut waits = HashMap::<_, _>::from_iter(waits.map(|wait| ((wait.run_id.clone(), wait.task.clone()), wait)));
    let view = |scheduling::Reason { run_id, task, text, .. }| {
        let wait = run_id.clone().zip(task.clone()).and_then(|key| waits.remove(&key));
        Reason { run_id, task, text, wait }
    };
    Ok(reasons.into_iter().map(view).collect())
}

/// Returns the reasons that the scheduler cannot know: errors in the DAG's file, and the state of its inputs' watchers.
async fn file_and_watcher_reasons(server: &Server, dag: &DagId) -> Result<Vec<Reason>, Problem> {
    let (record, definition) = server.dag(dag).await?;
    let problems = server.store.problems().await?.into_iter();
    let errors = problems.filter(|problem| problem.is_error_of_loading() && problem.file == *record.file);
    let mut lines = Vec::from_iter(
        errors.map(|error| format!("its file has an error, so an earlier version may be in force: {error}")),
    );

    let mut inputs = definition.inputs();
    inputs.extend(definition.requires.iter().map(|requirement| requirement.dataset.clone()));
    let inputs = Vec::from_iter(inputs);
    let (mut watches, outage) = server.watch_statuses(&inputs).await;
    lines.extend(outage.map(|outage| format!("watchers of its inputs may not be running: {outage}")));
    lines.extend(inputs.iter().filter_map(|dataset| watches.remove(dataset)).map(describe_watch));
    Ok(lines.into_iter().map(|text| Reason { run_id: None, task: None, text, wait: None }).collect())
}

fn describe_watch(WatchStatus { dataset, state, check, .. }: WatchStatus) -> String {
    let seen = check.last_seen.as_deref().unwrap_or("not checked yet");
    let error = check.error;
    match state {
        WatchState::Broken => format!("the watcher of {dataset} is broken: {}", error.unwrap_or_default()),
        WatchState::Starting | WatchState::Watching => format!(
            "{dataset} is watched at {}: {seen}{}",
            check.seeks,
            error.map(|error| format!("; {error}")).unwrap_or_default()
        ),
    }
}
