//! Starts, lists and cancels backfills.

use axum::Json;
use pitot_client::api::{Backfill, DryRun, NewBackfill, Page};
use pitot_model::DagId;
use pitot_model::scheduling::{Affected, BackfillPlan, BackfillRequest, Command, Reply};
use pitot_store::BackfillProgress;

use super::{State, parse_time};
use crate::extract::{Body, Path};
use crate::problem::{Answer, Problem};

const DEFAULT_MAX_ACTIVE_RUNS: u32 = 10;

fn view(BackfillProgress { id, dag, from, to, runs }: BackfillProgress) -> Backfill {
    Backfill { id, dag, from, to, runs }
}

pub async fn start(server: State, Path(dag): Path<DagId>, Body(new): Body<NewBackfill>) -> Answer<BackfillPlan> {
    let NewBackfill { from, to, reprocess, max_active_runs, backwards, conf, dry_run } = new;
    let zone = server.dag(&dag).await?.1.timezone;
    let from = parse_time("from", &from, zone)?;
    let to = parse_time("to", &to, zone)?;
    let max_active_runs = max_active_runs.unwrap_or(DEFAULT_MAX_ACTIVE_RUNS);
    let backfill = BackfillRequest { from, to, reprocess, max_active_runs, backwards, conf, dry_run };
    match server.command(Command::Backfill { dag, backfill }).await? {
        Reply::Backfill(plan) => Ok(Json(plan)),
        _ => Err(Problem::mismatch()),
    }
}

pub async fn list(server: State) -> Answer<Page<Backfill>> {
    Ok(Json(Page { items: server.store.backfills(None).await?.into_iter().map(view).collect(), next: None }))
}

pub async fn show(server: State, Path(id): Path<u64>) -> Answer<Backfill> {
    let found = server.store.backfills(Some(id)).await?.pop();
    found.map(view).map(Json).ok_or_else(|| Problem::not_found(format!("there is no backfill {id}")))
}

pub async fn cancel(server: State, Path(id): Path<u64>, Body(DryRun { dry_run }): Body<DryRun>) -> Answer<Affected> {
    let Json(Backfill { dag, .. }) = show(server.clone(), Path(id)).await?;
    server.execute(Command::CancelBackfill { dag, id, dry_run }).await
}
