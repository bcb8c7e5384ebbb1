//! Starts, lists and cancels backfills.

use axum::Json;
use pitot_client::api::{Backfill, BackfillState, DryRun, NewBackfill, Page};
use pitot_model::DagId;
use pitot_model::record::RunState;
use pitot_model::scheduling::{Affected, BackfillPlan, BackfillRequest, Command, Reply};
use pitot_model::time::{self, Zone};
use pitot_store::BackfillProgress;

use super::{State, parse_time};
use crate::Server;
use crate::extract::{Body, Path};
use crate::problem::{Answer, Problem};
use crate::terms::CommandTerms;

const DEFAULT_MAX_ACTIVE_RUNS: u32 = 10;

async fn view(server: &Server, progress: BackfillProgress) -> Result<Backfill, Problem> {
    let BackfillProgress { id, dag, from, to, runs, cancelled } = progress;
    let state = if runs.keys().any(|state| !state.is_finished()) {
        BackfillState::Running
    } else if cancelled > 0 {
        BackfillState::Cancelled
    } else if runs.contains_key(&RunState::Failed) {
        BackfillState::Failed
    } else {
        BackfillState::Success
    };
    let timezone = server.store.dag(&dag).await?.map_or(Zone::UTC, |(_, dag)| dag.timezone).to_string();
    Ok(Backfill { id, dag, state, from, to, timezone, runs, cancelled })
}

pub async fn start(
    server: State,
    Path(dag): Path<DagId>,
    CommandTerms(terms): CommandTerms,
    Body(new): Body<NewBackfill>,
) -> Answer<BackfillPlan> {
    let NewBackfill { from, to, reprocess, max_active_runs, backwards, conf, dry_run } = new;
    let zone = server.dag(&dag).await?.1.timezone;
    let from = parse_time("from", &from, zone)?;
    let to = time::parse_end(&to, zone).map_err(|error| Problem::invalid(format!("to: {error}")))?;
    let max_active_runs = max_active_runs.unwrap_or(DEFAULT_MAX_ACTIVE_RUNS);
    let backfill = BackfillRequest { from, to, reprocess, max_active_runs, backwards, conf, dry_run };
    match server.command_on(terms, Command::Backfill { dag, backfill }).await? {
        Reply::Backfill(plan) => Ok(Json(plan)),
        _ => Err(Problem::mismatch()),
    }
}

pub async fn list(server: State) -> Answer<Page<Backfill>> {
    let mut items = Vec::new();
    for progress in server.store.backfills(None).await? {
        items.push(view(&server, progress).await?);
    }
    Ok(Json(Page { items, next: None }))
}

pub async fn show(server: State, Path(id): Path<u64>) -> Answer<Backfill> {
    let found = server.store.backfills(Some(id)).await?.pop();
    let progress = found.ok_or_else(|| Problem::not_found(format!("there is no backfill {id}")))?;
    view(&server, progress).await.map(Json)
}

pub async fn cancel(
    server: State,
    Path(id): Path<u64>,
    CommandTerms(terms): CommandTerms,
    Body(DryRun { dry_run }): Body<DryRun>,
) -> Answer<Affected> {
    let Json(Backfill { dag, .. }) = show(server.clone(), Path(id)).await?;
    server.execute_on(terms, Command::CancelBackfill { dag, id, dry_run }).await
}
