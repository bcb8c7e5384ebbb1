//! Lists and shows DAGs, and sends the commands that act on a whole DAG.

use std::sync::Arc;

use axum::Json;
use pitot_client::api::{Dag, DagDetail, DagSource, DryRun, GridColumn, Page};
use pitot_model::record::DagRecord;
use pitot_model::scheduling::{Affected, Command, Discard};
use pitot_model::{DagId, definition};
use pitot_store::RunFilter;
use schemars::JsonSchema;
use serde::Deserialize;

use super::State;
use crate::extract::{Body, Paging, Path, Query};
use crate::problem::{Answer, Problem};
use crate::search::{SearchText, rank};
use crate::terms::CommandTerms;
use crate::views;

const MOST_LATEST_RUNS: usize = 25;
/// A page of the grid ends early once it has this many.
const GRID_CELLS: usize = 100_000;

#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    /// Part of the id, the owner or a tag. The DAG with just that id comes first, and then those whose id begins so.
    q: Option<SearchText>,
    /// Only the DAGs with this whole tag.
    tag: Option<String>,
    /// Only the DAGs of this project.
    project: Option<String>,
    /// How many `latest_runs` to give of each, up to 25.
    runs: Option<u32>,
}

pub async fn list(
    server: State,
    paging: Paging,
    Query(Filter { q, tag, project, runs }): Query<Filter>,
) -> Answer<Page<Dag>> {
    let is_filtered = q.is_some() || tag.is_some() || project.is_some();
    let mut dags = match is_filtered {
        true => server.store.dags("", usize::MAX).await?,
        false => server.store.dags(paging.cursor.as_deref().unwrap_or(""), paging.to_read()).await?,
    };
    let fits = |search: &SearchText, dag: &Arc<definition::Dag>| {
        search.is_in(&dag.id) || dag.owner.iter().chain(&dag.tags).any(|label| search.is_in(label))
    };
    dags.retain(|(_, dag)| q.iter().all(|search| fits(search, dag)));
    dags.retain(|(_, dag)| belongs_to(dag, tag.as_deref(), project.as_deref()));
    let last_shown = paging.cursor.as_deref().map(|id| rank(q.as_ref(), id));
    dags.retain(|(record, _)| Some(rank(q.as_ref(), &record.id)) > last_shown);
    dags.sort_by(|(a, _), (b, _)| rank(q.as_ref(), &a.id).cmp(&rank(q.as_ref(), &b.id)));
    let Page { items: dags, next } = paging.page(dags, |(record, _)| record.id.to_string());
    let projects = server.store.projects().await?;
    let mut items = Vec::new();
    for (record, dag) in dags {
        items.push(server.dag_view(&record, &dag, &projects, MOST_LATEST_RUNS.min(runs.unwrap_or(0) as usize)).await?);
    }
    Ok(Json(Page { items, next }))
}

/// Whether the DAG has the tag and the project, where these are given.
pub(super) fn belongs_to(dag: &definition::Dag, tag: Option<&str>, project: Option<&str>) -> bool {
    tag.is_none_or(|tag| dag.tags.iter().any(|own| own.to_lowercase() == tag.trim().to_lowercase()))
        && project.is_none_or(|project| *dag.project == *project)
}

pub async fn show(server: State, Path(dag): Path<DagId>) -> Answer<DagDetail> {
    let (record, dag) = server.dag(&dag).await?;
    let listed = server.dag_view(&record, &dag, &server.store.projects().await?, 1).await?;
    Ok(Json(views::dag_detail(&record, &dag, listed)))
}

pub async fn source(server: State, Path(dag): Path<DagId>) -> Answer<DagSource> {
    let (DagRecord { file, .. }, dag) = server.dag(&dag).await?;
    let text = match dag.airflow.as_ref().map(|python| python.source.clone()) {
        Some(source) => source.ok_or_else(|| Problem::not_found(format!("{file} is an archive")))?,
        None => {
            let unreadable =
                |error: &dyn std::fmt::Display| Problem::not_found(format!("this server cannot read {file}: {error}"));
            let checkout = server.projects.checkout(&dag.project, None).await.map_err(|error| unreadable(&error))?;
            tokio::fs::read_to_string(checkout.root().join(&*file)).await.map_err(|error| unreadable(&error))?
        }
    };
    Ok(Json(DagSource { file, text: server.clients.vault().mask(&text).into_owned() }))
}

pub async fn grid(server: State, Path(dag): Path<DagId>, paging: Paging) -> Answer<Page<GridColumn>> {
    let paging = paging.at_most(GRID_CELLS / server.dag(&dag).await?.1.tasks.len().max(1));
    let filter = RunFilter { dag: Some(dag.to_string()), before: paging.numeric_cursor()?, ..RunFilter::default() };
    let Page { items, next } =
        paging.page(server.store.runs(&filter, paging.to_read()).await?, |run| run.key.to_string());
    Ok(Json(Page { items: server.store.with_tasks(items).await?.into_iter().map(views::grid_column).collect(), next }))
}

pub async fn pause(server: State, Path(dag): Path<DagId>) -> Answer<Affected> {
    server.execute(Command::Pause { dag, paused: true }).await
}

pub async fn unpause(server: State, Path(dag): Path<DagId>) -> Answer<Affected> {
    server.execute(Command::Pause { dag, paused: false }).await
}

pub async fn cancel(
    server: State,
    Path(dag): Path<DagId>,
    CommandTerms(terms): CommandTerms,
    Body(DryRun { dry_run }): Body<DryRun>,
) -> Answer<Affected> {
    server.execute_on(terms, Command::Cancel { dag, run_id: None, dry_run }).await
}

pub async fn discard(
    server: State,
    Path(dag): Path<DagId>,
    CommandTerms(terms): CommandTerms,
    Body(mut discard): Body<Discard>,
) -> Answer<Affected> {
    discard.dataset = discard.dataset.map(|name| name.trim().into());
    server.execute_on(terms, Command::Discard { dag, discard }).await
}

pub async fn delete(server: State, Path(dag): Path<DagId>) -> Answer<Affected> {
    server.execute(Command::DeleteDag { dag }).await
}
