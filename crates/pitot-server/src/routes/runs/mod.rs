//! Triggers, lists and shows runs, and sends the commands that act on one run.

pub mod clearing;

use std::collections::BTreeMap;

use axum::Json;
use axum::http::StatusCode;
use pitot_client::api::{DryRun, NewRun, Page, Run};
use pitot_model::record::{Emission, Event, EventView, RunKind, RunState, task_label};
use pitot_model::scheduling::{Affected, Command, Mark, Reply, StoredRun, Terms, Trigger};
use pitot_model::time::{self, isoformat};
use pitot_model::{DagId, JsonMap, Name, RunId};
use pitot_store::read_bounded;
use pitot_template::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::run_listing::{self, Filter};
use super::{State, parse_time};
use crate::Server;
use crate::extract::{Body, Paging, Path, Query};
use crate::problem::{Answer, Problem};
use crate::terms::{CommandTerms, RequestId};

type RunPath = Path<(DagId, RunId)>;

pub async fn trigger(
    server: State,
    Path(dag): Path<DagId>,
    RequestId(request): RequestId,
    Body(new): Body<NewRun>,
) -> Result<(StatusCode, Json<Run>), Problem> {
    let NewRun { run_id, logical_date, partition, conf } = new;
    let mut logical_date = logical_date.map(|text| parse_time("logical_date", &text, chrono_tz::UTC)).transpose()?;
    // The id is chosen here, so that a caller who gets no answer from the scheduler can safely try again.
    let run_id = match run_id {
        Some(given) => Some(RunId::from(given.trim())),
        None => {
            match server.definition_before_command(&dag).await?.filter(|dag| dag.airflow.is_some()) {
                Some(dag) if dag.asks_python_for_manual_runs() => None,
                // Airflow 2 names a manual run by its logical date, and Airflow 3 by the time of the trigger.
                Some(dag) if dag.names_runs_by_date && partition.is_none() => {
                    Some(airflows_run_id(*logical_date.get_or_insert_with(time::now)))
                }
                Some(_) => Some(airflows_run_id(time::now())),
                None => Some(fresh_run_id()),
            }
        }
    };
    let trigger = Trigger { run_id: run_id.clone(), logical_date, partition, conf, ..Trigger::default() };
    let terms = Terms { expected: None, request: request.map(Into::into) };
    let reply = server.command_on(terms, Command::Trigger { dag, run: trigger }).await.map_err(|mut problem| {
        if let Some(run_id) = &run_id
            && problem.status == StatusCode::GATEWAY_TIMEOUT
        {
            problem.detail += &format!("; trigger again with the run id {run_id}, which makes one run at most");
        }
        problem
    });
    let Reply::Run(run) = reply? else { return Err(Problem::mismatch()) };
    let stored = StoredRun { dag: server.store.version(&run.version).await?, run: *run, tasks: Vec::new() };
    Ok((StatusCode::CREATED, Json(server.run_view(stored).await?)))
}

fn airflows_run_id(date: time::Time) -> RunId {
    format!("{}__{}", RunKind::Manual, isoformat(date)).into()
}

/// The random part keeps two triggers of the same microsecond apart.
fn fresh_run_id() -> RunId {
    format!("{}__{}_{:.6}", RunKind::Manual, isoformat(time::now()), uuid::Uuid::new_v4().to_string()).into()
}

#[derive(Deserialize, JsonSchema)]
pub struct OfDag {
    dag: Option<String>,
}

pub async fn list_of_dag(
    server: State,
    Path(dag): Path<String>,
    paging: Paging,
    filter: Query<Filter>,
) -> Answer<Page<Run>> {
    list(server, paging, Query(OfDag { dag: Some(dag) }), filter).await
}

pub async fn list(
    server: State,
    paging: Paging,
    Query(OfDag { dag }): Query<OfDag>,
    Query(filter): Query<Filter>,
) -> Answer<Page<Run>> {
    run_listing::page(&server, paging, dag, filter).await
}

pub async fn produced(server: State, Path((dag, run_id)): RunPath, paging: Paging) -> Answer<Page<EventView>> {
    let run = server.run(&dag, &run_id).await?.run.key;
    let after = paging.numeric_cursor()?.unwrap_or(0);
    let read_piece =
        |last: Option<&Event>, count| server.store.produced_by(run, last.map_or(after, |last| last.seq), count);
    let events = read_bounded(paging.to_read(), |event: &Event| event.body.extra.bytes(), read_piece).await?;
    let Page { items, next } = paging.bounded_page(events, |event| event.seq.to_string());
    Ok(Json(Page { items: items.iter().map(Event::view).collect(), next }))
}

pub async fn events(server: State, Path((dag, run_id)): RunPath, paging: Paging) -> Answer<Page<EventView>> {
    let run = server.run(&dag, &run_id).await?.run.key;
    let after = paging.numeric_cursor()?.unwrap_or(0);
    let read_piece =
        |last: Option<&Event>, count| server.store.claimed_after(run, last.map_or(after, |last| last.seq), count);
    let events = read_bounded(paging.to_read(), |event: &Event| event.body.extra.bytes(), read_piece).await?;
    let Page { items, next } = paging.bounded_page(events, |event| event.seq.to_string());
    Ok(Json(Page { items: items.iter().map(Event::view).collect(), next }))
}

pub async fn show(server: State, Path((dag, run_id)): RunPath) -> Answer<Run> {
    server.run_view(server.run(&dag, &run_id).await?).await.map(Json)
}

pub async fn cancel(
    server: State,
    Path((dag, run_id)): RunPath,
    CommandTerms(terms): CommandTerms,
    Body(DryRun { dry_run }): Body<DryRun>,
) -> Answer<Affected> {
    let run_id = server.resolve_run_id(&dag, &run_id).await?;
    server.execute_on(terms, Command::Cancel { dag, run_id: Some(run_id), dry_run }).await
}

#[derive(Deserialize, JsonSchema)]
pub struct Deletion {
    /// Changes nothing, and answers with what would be deleted.
    dry_run: Option<bool>,
}

pub async fn delete(
    server: State,
    Path((dag, run_id)): RunPath,
    CommandTerms(terms): CommandTerms,
    Query(Deletion { dry_run }): Query<Deletion>,
) -> Answer<Affected> {
    let run_id = server.resolve_run_id(&dag, &run_id).await?;
    server.execute_on(terms, Command::DeleteRun { dag, run_id, dry_run: dry_run.unwrap_or(false) }).await
}

pub async fn mark(
    server: State,
    Path((dag, run_id)): RunPath,
    CommandTerms(terms): CommandTerms,
    Body(mark): Body<Mark>,
) -> Answer<Affected> {
    let run_id = server.resolve_run_id(&dag, &run_id).await?;
    let command = |mark, outlets| Command::Mark { dag: dag.clone(), run_id: run_id.clone(), mark, outlets };
    let mut outlets = BTreeMap::new();
    if mark.state == RunState::Success {
        let Json(plan) = server.execute(command(Mark { dry_run: true, ..mark.clone() }, BTreeMap::new())).await?;
        outlets = render_outlets(&server, server.run(&dag, &run_id).await?, &plan.tasks).await?;
    }
    server.execute_on(terms, command(mark, outlets)).await
}

/// A task that is marked a success emits its outlets like any other, so their templates are rendered here.
async fn render_outlets(
    server: &Server,
    run: StoredRun,
    labels: &[Name],
) -> Result<BTreeMap<Name, Vec<Emission>>, Problem> {
    let labels = std::collections::HashSet::<&Name>::from_iter(labels);
    let mut outlets = BTreeMap::new();
    let Some(run_context) = server.store.run_context(run.run.key).await? else { return Ok(outlets) };
    let vault = server.vault_of_run(run.run.key).await?;
    for (instance_index, instance) in (0..).zip(StoredRun::instances(&run.dag, run.tasks)) {
        let task = &run.dag.tasks[instance.task as usize];
        let label = task_label(&task.id, instance.map_index);
        if task.has_templated_outlets()
            && labels.contains(&label)
            && let Some(context) = server.store.task_context(run_context.clone(), instance_index).await?
        {
            let context = vault.open_context(&context).map_err(Problem::invalid)?;
            let refuse = |cause: String| {
                let cause = vault.mask(&cause).into_owned();
                Problem::invalid(format!("the outlets of {label} cannot be emitted without running it: {cause}"))
            };
            let rendered = Scope::task(&context, vault.clone()).success(task, Value::Null, JsonMap::new());
            let success = rendered.map_err(|error| refuse(error.to_string()))?;
            success.check().map_err(|error| refuse(error.to_string()))?;
            outlets.insert(label.clone(), vault.seal_emissions(success.outlets));
        }
    }
    Ok(outlets)
}
