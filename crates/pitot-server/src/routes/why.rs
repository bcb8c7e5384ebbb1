//! Why a DAG, run or task has not started or finished.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use pitot_client::api::{Explanation, Reason, Suspect, Trouble};
use pitot_model::definition::Dag;
use pitot_model::record::{WatchState, WatchStatus};
use pitot_model::scheduling::{self, Command, More, Refusal, Reply};
use pitot_model::{DagId, DatasetName, Name, RunId};
use pitot_store::{RunFilter, RunSelector};
use pitot_why::{Diagnosis, KnownDag, Subject, awaited_dags, needed_datasets};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{State, upstream};
use crate::Server;
use crate::extract::{Path, Query};
use crate::problem::{Answer, Problem};

#[derive(Deserialize, JsonSchema)]
pub struct About {
    run_id: Option<RunId>,
    task: Option<Name>,
}

pub async fn explain(
    server: State,
    Path(dag): Path<DagId>,
    Query(About { run_id, task }): Query<About>,
) -> Answer<Explanation> {
    if run_id.is_none() && task.is_some() {
        return Err(Problem::invalid("task needs run_id"));
    }
    let known = KnownDag::of(server.dag(&dag).await?);
    let (mut items, run) = match run_id {
        Some(given) => {
            let run_id = server.resolve_run_id(&dag, &given).await?;
            let reasons = scheduler_reasons(&server, &dag, Some(run_id.clone()), task.clone()).await?;
            let run = server.store.run(&dag, &RunSelector::Id(run_id.clone())).await?;
            (reasons, Some(Arc::new(run.ok_or_else(|| Refusal::no_run(&dag, &run_id))?)))
        }
        None => (reasons_of_dag(&server, &known).await?, None),
    };
    let subject = Subject { dag: known, run, task };
    let Diagnosis { headline, suspects, own, unread } = upstream::diagnose(&server.0, &subject).await?;
    let untold = untold_failures(own, &items);
    items.splice(..0, untold);
    items.extend(unread.into_iter().map(|other| left_unread(other, &dag)));
    let definition = &subject.dag.definition;
    let awaited_dags = awaited_dags(definition).into_iter().filter(|other| server.sees_dag(other)).collect();
    Ok(Json(Explanation { headline, suspects, items, next: None, inputs: all_inputs(definition), awaited_dags }))
}

async fn reasons_of_dag(server: &Server, known: &KnownDag) -> Result<Vec<Reason>, Problem> {
    let dag = &known.record.id;
    let mut reasons = file_and_watcher_reasons(server, known).await?;
    reasons.extend(scheduler_reasons(server, dag, None, None).await?);
    let newest = server.store.runs(&RunFilter { dag: Some(dag.to_string()), ..RunFilter::default() }, 1).await?.pop();
    if let Some(run) = newest.filter(|run| run.state.is_finished()) {
        reasons.extend(scheduler_reasons(server, dag, Some(run.run_id), None).await?);
    }
    Ok(reasons)
}

/// Returns a line for each failure of the DAG's own that `told` does not cover, such as that of an earlier partition.
fn untold_failures(own: Vec<Suspect>, told: &[Reason]) -> Vec<Reason> {
    let is_untold = |suspect: &Suspect| {
        suspect.trouble == Trouble::Failed && !told.iter().any(|reason| reason.run_id == suspect.run_id)
    };
    let line = |Suspect { text, detail, run_id, task, .. }: Suspect| {
        let task = task.map(|task| format!("{task}: ")).unwrap_or_default();
        let detail = detail.map(|detail| format!(": {task}{detail}")).unwrap_or_default();
        Reason { run_id, ..Reason::general(text + &detail) }
    };
    own.into_iter().filter(is_untold).map(line).collect()
}

/// Returns the line that says that the search has not read all of `dag`.
fn left_unread(dag: DagId, asked_about: &DagId) -> Reason {
    let text = format!("{dag} may have more causes than one answer can hold");
    let more = if dag == *asked_about { More::Runs { dag } } else { More::Why { dag } };
    Reason { more: Some(more), ..Reason::general(text) }
}

/// Returns the datasets that start the DAG's runs, or that its runs wait for.
fn all_inputs(definition: &Dag) -> Vec<DatasetName> {
    definition.inputs().union(&needed_datasets(definition)).cloned().collect()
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
    let view = |reason: scheduling::Reason| {
        let text = reason.full_text(|holder| server.sees_dag(holder));
        let scheduling::Reason { run_id, task, more, .. } = reason;
        let wait = run_id.clone().zip(task.clone()).and_then(|key| waits.remove(&key));
        Reason { run_id, task, text, wait, more }
    };
    Ok(reasons.into_iter().map(view).collect())
}

/// Returns the reasons that the scheduler cannot know: errors in the DAG's file, and the state of its inputs' watchers.
async fn file_and_watcher_reasons(server: &Server, known: &KnownDag) -> Result<Vec<Reason>, Problem> {
    let KnownDag { record, definition } = known;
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
    Ok(lines.into_iter().map(Reason::general).collect())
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
