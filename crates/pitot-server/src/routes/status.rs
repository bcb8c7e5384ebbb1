//! What is going on, and why.

use std::collections::HashMap;

use axum::Json;
use pitot_bus::Inquiry;
use pitot_client::api::{Dataset, Page, Reason, Stats, Wait};
use pitot_core::Name;
use pitot_core::definition::{self, Severity};
use pitot_core::engine::{self, Command, Reply};
use pitot_core::record::{CheckStatus, DatasetRecord, WatchState, WatchStatus};
use pitot_core::time::show_duration;
use pitot_store::{DatasetListing, RunFilter};
use serde::Deserialize;

use super::State;
use crate::Server;
use crate::extract::{Paging, Path, Query};
use crate::problem::{Answer, Problem};

pub async fn stats(server: State) -> Answer<Stats> {
    Ok(Json(crate::monitor::counts(&server.store).await?))
}

pub async fn problems(server: State) -> Answer<Page<definition::Problem>> {
    Ok(Json(Page { items: server.store.problems().await?, next: None }))
}

#[derive(Deserialize)]
pub struct WaitFilter {
    dag: Option<String>,
}

pub async fn waits(server: State, paging: Paging, Query(WaitFilter { dag }): Query<WaitFilter>) -> Answer<Page<Wait>> {
    if let Some(dag) = &dag {
        server.dag(dag).await?;
    }
    let after = paging
        .cursor_as(|cursor| cursor.split_once('.').and_then(|(run, slot)| run.parse().ok().zip(slot.parse().ok())))?;
    let waiting = server.store.waiting(dag.as_deref(), after.unwrap_or_default(), paging.to_read()).await?;
    let Page { items, next } = paging.page(waiting, |wait| format!("{}.{}", wait.run.key, wait.slot));
    Ok(Json(Page { items: server.waits_view(items).await, next }))
}

pub async fn datasets(server: State, paging: Paging) -> Answer<Page<Dataset>> {
    let listings = server.store.datasets(paging.cursor.as_deref().unwrap_or(""), paging.to_read()).await?;
    let Page { items, next } = paging.page(listings, |(name, _)| name.to_string());
    let is_watched =
        |listing: &DatasetListing| listing.record.as_ref().is_some_and(|record| record.definition.watch.is_some());
    let watched = Vec::from_iter(items.iter().filter(|(_, listing)| is_watched(listing)).map(|(name, _)| name.clone()));
    let (mut watches, absence) = watch_statuses(&server, &watched).await;
    let view = |(name, DatasetListing { record, activity }): (Name, DatasetListing)| {
        let record = record.filter(|record| record.declared);
        Dataset {
            description: record.as_ref().and_then(|record| record.definition.description.clone()),
            events: activity.map_or(0, |activity| activity.events),
            last_seq: activity.map(|activity| activity.last_seq),
            last_event_at: activity.map(|activity| activity.last_at),
            freshness: record.as_ref().and_then(|record| record.definition.freshness).map(show_duration),
            late: record.as_ref().is_some_and(|record| record.late),
            watch: watches.remove(&name).or_else(|| unattended(record.as_ref()?, absence.as_deref()?)),
            dataset: name,
        }
    };
    Ok(Json(Page { items: items.into_iter().map(view).collect(), next }))
}

/// Gives those that a triggerer knows, and why any may be missing.
async fn watch_statuses(server: &Server, datasets: &[Name]) -> (HashMap<Name, WatchStatus>, Option<String>) {
    let inquiries = datasets.chunks(Inquiry::LISTED).map(|chunk| Inquiry::Watches(chunk.to_vec()));
    let (findings, absence) = server.inquire(inquiries.collect()).await;
    (findings.watches.into_iter().map(|watch| (watch.dataset.clone(), watch)).collect(), absence)
}

/// Stands in for a watcher that no triggerer answers for.
fn unattended(record: &DatasetRecord, absence: &str) -> Option<WatchStatus> {
    let source: &str = (&record.definition.watch.as_ref()?.source).into();
    Some(WatchStatus {
        dataset: record.definition.name.clone(),
        source: source.to_owned(),
        state: WatchState::Broken,
        check: CheckStatus { error: Some(absence.to_owned()), ..CheckStatus::default() },
        requests_per_day: 0,
    })
}

#[derive(Deserialize)]
pub struct Subject {
    run_id: Option<Name>,
    task: Option<Name>,
}

pub async fn why(
    server: State,
    Path(dag): Path<Name>,
    Query(Subject { run_id, task }): Query<Subject>,
) -> Answer<Page<Reason>> {
    if run_id.is_none() && task.is_some() {
        return Err(Problem::invalid("task needs run_id"));
    }
    let mut reasons = ask_why(&server, &dag, run_id.clone(), task).await?;
    if run_id.is_none() {
        let newest =
            server.store.runs(&RunFilter { dag: Some(dag.to_string()), ..RunFilter::default() }, 1).await?.pop();
        if let Some(run) = newest.filter(|run| run.state.is_finished()) {
            reasons.extend(ask_why(&server, &dag, Some(run.run_id), None).await?);
        }
        reasons.splice(0..0, why_upstream(&server, &dag).await?);
    }
    Ok(Json(Page { items: reasons, next: None }))
}

async fn ask_why(
    server: &Server,
    dag: &Name,
    run_id: Option<Name>,
    task: Option<Name>,
) -> Result<Vec<Reason>, Problem> {
    let Reply::Why(reasons) = server.command(Command::Why { dag: dag.clone(), run_id, task }).await? else {
        return Err(Problem::mismatch());
    };
    let waiting = server.store.waiting_as(&Vec::from_iter(reasons.iter().filter_map(|reason| reason.wait))).await?;
    let waits = server.waits_view(waiting).await.into_iter();
    let mut waits = HashMap::<_, _>::from_iter(waits.map(|wait| ((wait.run_id.clone(), wait.task.clone()), wait)));
    let view = |engine::Reason { run_id, task, text, .. }| {
        let wait = run_id.clone().zip(task.clone()).and_then(|key| waits.remove(&key));
        Reason { run_id, task, text, wait }
    };
    Ok(reasons.into_iter().map(view).collect())
}

/// What the scheduler cannot know: faults in the DAG's file, and how the watchers of its inputs fare.
async fn why_upstream(server: &Server, dag: &Name) -> Result<Vec<Reason>, Problem> {
    let (record, definition) = server.dag(dag).await?;
    let problems = server.store.problems().await?.into_iter();
    let errors = problems.filter(|problem| problem.severity == Severity::Error && problem.file == *record.file);
    let mut lines = Vec::from_iter(
        errors.map(|error| format!("its file has an error, so an earlier version may be in force: {error}")),
    );

    let mut inputs = definition.triggered_by.as_ref().map(|condition| condition.datasets()).unwrap_or_default();
    inputs.extend(definition.requires.iter().map(|requirement| requirement.dataset.clone()));
    let inputs = Vec::from_iter(inputs);
    let (mut watches, absence) = watch_statuses(server, &inputs).await;
    lines.extend(absence.map(|absence| format!("watchers of its inputs may not be running: {absence}")));
    lines.extend(inputs.iter().filter_map(|dataset| watches.remove(dataset)).map(describe_watch));
    Ok(lines.into_iter().map(|text| Reason { run_id: None, task: None, text, wait: None }).collect())
}

fn describe_watch(WatchStatus { dataset, state, check, .. }: WatchStatus) -> String {
    let (seen, error) = (check.last_seen.as_deref().unwrap_or("not checked yet"), check.error);
    match state {
        WatchState::Broken => format!("the watcher of {dataset} is broken: {}", error.unwrap_or_default()),
        _ => format!(
            "{dataset} is watched at {}: {seen}{}",
            check.seeks,
            error.map(|error| format!("; {error}")).unwrap_or_default()
        ),
    }
}
