//! Every route, and the lookups that they share.

mod backfills;
mod dags;
mod events;
mod pools;
mod runs;
mod secrets;
mod status;
mod stream;
mod tasks;
mod tokens;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{delete, get, post, put};
use axum::{Json, Router, middleware};
use pitot_core::definition::Dag;
use pitot_core::engine::{Command, Refusal, Reply, StoredRun, Touched};
use pitot_core::record::DagRecord;
use pitot_store::RunSelector;

use crate::extract::BODY_BYTES;
use crate::problem::{Answer, Problem};
use crate::{Server, auth};

type State = axum::extract::State<Arc<Server>>;

pub fn router(monitor: Router, server: Option<Arc<Server>>) -> Router {
    let router = monitor.method_not_allowed_fallback(wrong_method);
    match server {
        Some(server) => router.nest("/api/v1", api(server)).fallback(no_route),
        None => router.fallback(async || {
            Problem::not_found("this role serves only /healthz and /metrics; `pitot server` has the API")
        }),
    }
}

fn api(server: Arc<Server>) -> Router {
    let run = "/dags/{dag}/runs/{run_id}";
    Router::new()
        .route("/events", post(events::publish).get(events::list))
        .route("/events/{seq}", get(events::show))
        .route("/events/{seq}/replay", post(events::replay))
        .route("/notifications/s3", post(events::notify))
        .route("/dead-letters", get(events::dead_letters))
        .route("/stream", get(stream::follow))
        .route("/dags", get(dags::list))
        .route("/dags/{dag}", get(dags::show).delete(dags::delete))
        .route("/dags/{dag}/pause", post(dags::pause))
        .route("/dags/{dag}/unpause", post(dags::unpause))
        .route("/dags/{dag}/cancel", post(dags::cancel))
        .route("/dags/{dag}/discard", post(dags::discard))
        .route("/dags/{dag}/why", get(status::why))
        .route("/dags/{dag}/backfills", post(backfills::start))
        .route("/dags/{dag}/tasks/{task}/rendered", post(tasks::render_sample))
        .route("/dags/{dag}/runs", post(runs::trigger).get(runs::list_of_dag))
        .route("/runs", get(runs::list))
        .route(run, get(runs::show).delete(runs::delete))
        .route(&format!("{run}/cancel"), post(runs::cancel))
        .route(&format!("{run}/clear"), post(runs::clear))
        .route(&format!("{run}/mark"), post(runs::mark))
        .route(&format!("{run}/tasks/{{task}}"), get(tasks::show))
        .route(&format!("{run}/tasks/{{task}}/logs"), get(tasks::logs))
        .route(&format!("{run}/tasks/{{task}}/rendered"), get(tasks::render))
        .route("/backfills", get(backfills::list))
        .route("/backfills/{id}", get(backfills::show))
        .route("/backfills/{id}/cancel", post(backfills::cancel))
        .route("/waits", get(status::waits))
        .route("/datasets", get(status::datasets))
        .route("/problems", get(status::problems))
        .route("/stats", get(status::stats))
        .route("/pools", get(pools::list))
        .route("/pools/{name}", put(pools::set).delete(pools::delete))
        .route("/tokens", get(tokens::list).post(tokens::create))
        .route("/tokens/{name}", delete(tokens::revoke))
        .merge(secrets::routes())
        .method_not_allowed_fallback(wrong_method)
        .fallback(no_route)
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .layer(middleware::from_fn_with_state(server.clone(), auth::require_token))
        .with_state(server)
}

async fn no_route(uri: Uri) -> Problem {
    Problem::not_found(format!("there is no route {}; docs/api.md lists those under /api/v1", uri.path()))
}

async fn wrong_method(method: Method, uri: Uri) -> Problem {
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
}

impl Server {
    async fn dag(&self, id: &str) -> Result<(DagRecord, Arc<Dag>), Problem> {
        match self.store.dag(id).await? {
            Some(found) => Ok(found),
            None => Err(Refusal::no_dag(id, self.store.dag_ids().await?.iter().map(String::as_str)).into()),
        }
    }

    async fn run(&self, dag: &str, run_id: &str) -> Result<StoredRun, Problem> {
        let run = self.store.run(dag, &RunSelector::Id(run_id.into())).await?;
        match self.store.with_tasks(Vec::from_iter(run)).await?.pop() {
            Some(run) => Ok(run),
            None => self.dag(dag).await.and(Err(Refusal::no_run(dag, run_id).into())),
        }
    }

    async fn touch(&self, command: Command) -> Answer<Touched> {
        match self.command(command).await? {
            Reply::Touched(touched) => Ok(Json(touched)),
            _ => Err(Problem::mismatch()),
        }
    }
}

fn parse_time(field: &str, text: &str, zone: chrono_tz::Tz) -> Result<pitot_core::time::Time, Problem> {
    pitot_core::time::parse(text, zone).map_err(|error| Problem::invalid(format!("{field}: {error}")))
}
