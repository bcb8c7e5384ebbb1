use axum::Json;
use pitot_client::api::{Dag, DryRun, Page};
use pitot_core::Name;
use pitot_core::engine::{Command, Discard, Touched};

use super::State;
use crate::extract::{Body, Paging, Path};
use crate::problem::Answer;
use crate::views;

pub async fn list(server: State, paging: Paging) -> Answer<Page<Dag>> {
    let dags = server.store.dags(paging.cursor.as_deref().unwrap_or(""), paging.to_read()).await?;
    let dags = dags.into_iter().map(|(record, dag)| views::dag(record, &dag)).collect();
    Ok(Json(paging.page(dags, |dag: &Dag| dag.dag.to_string())))
}

pub async fn show(server: State, Path(dag): Path<Name>) -> Answer<Dag> {
    let (record, dag) = server.dag(&dag).await?;
    Ok(Json(Dag { tasks: Some(views::outline(&dag)), ..views::dag(record, &dag) }))
}

pub async fn pause(server: State, Path(dag): Path<Name>) -> Answer<Touched> {
    server.touch(Command::Pause { dag, paused: true }).await
}

pub async fn unpause(server: State, Path(dag): Path<Name>) -> Answer<Touched> {
    server.touch(Command::Pause { dag, paused: false }).await
}

pub async fn cancel(server: State, Path(dag): Path<Name>, Body(DryRun { dry_run }): Body<DryRun>) -> Answer<Touched> {
    server.touch(Command::Cancel { dag, run_id: None, dry_run }).await
}

pub async fn discard(server: State, Path(dag): Path<Name>, Body(discard): Body<Discard>) -> Answer<Touched> {
    server.touch(Command::Discard { dag, discard }).await
}

pub async fn delete(server: State, Path(dag): Path<Name>) -> Answer<Touched> {
    server.touch(Command::DeleteDag { dag }).await
}
