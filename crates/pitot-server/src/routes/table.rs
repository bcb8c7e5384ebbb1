//! The route table, and the middleware around it.
//!
//! Each route declares the right that it needs. A handler's module and name make its OpenAPI operation id.

use std::sync::Arc;

use axum::http::{Method, StatusCode, Uri};
use axum::routing::get;
use axum::{Extension, Json, Router, middleware};

use super::{
    airflow, approvals, attempt, audit, backfills, chain, dag_metrics, dags, datasets, docs, durations, events,
    lineage, notifications, partitions, pools, runs, secrets, sessions, standalone_waits, status, stream, tasks,
    tokens, wait_ends, waits, why,
};
use crate::auth::Right::{Admin, Attempt, CancelWaits, Manage, Open, Operate, Publish, Read, ReadWaits, SignOut, Wait};
use crate::openapi::{BASE, Routes};
use crate::problem::Problem;
use crate::{Monitor, Server, auth, body, page, terms};

const RUN: &str = "/dags/{dag}/runs/{run_id}";

pub fn router(monitor: Arc<Monitor>, server: Option<Arc<Server>>) -> Router {
    let Some(server) = server else {
        return monitor.routes().method_not_allowed_fallback(wrong_method).fallback(async || {
            Problem::not_found("this role serves only /healthz and /metrics; `pitot server` has the API and the page")
        });
    };
    let Routes { router: api, rights, unheeded, .. } = api();
    let api = api
        .method_not_allowed_fallback(wrong_method)
        .fallback(no_route)
        .layer(Extension(monitor.clone()))
        .layer(Extension(Arc::new(crate::audit::PublishCounts::default())))
        .layer(middleware::from_fn_with_state(Arc::new(unheeded), terms::refuse_unheeded))
        .layer(middleware::map_response_with_state(server.clone(), crate::masking::mask_reply))
        .layer(middleware::from_fn_with_state(Arc::new(body::BodyBudget::default()), body::read))
        .layer(middleware::from_fn_with_state((server.clone(), Arc::new(rights)), auth::guard))
        .with_state(server);
    let open =
        monitor.routes().merge(page::routes()).route("/openapi.json", get(async || Json(self::api().document())));
    let router = open.method_not_allowed_fallback(wrong_method).nest(BASE, api).fallback(no_route);
    router.layer(middleware::map_response(page::add_security_headers))
}

async fn no_route(uri: Uri) -> Problem {
    Problem::not_found(format!("there is no route {}; /openapi.json lists those under {BASE}", uri.path()))
}

async fn wrong_method(method: Method, uri: Uri) -> Problem {
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
}

fn api() -> Routes {
    let mut routes = Routes::default();
    for add_routes in [of_events, of_dags, of_runs, of_status, of_standalone_waits, of_settings, of_access, of_attempts]
    {
        add_routes(&mut routes);
    }
    routes
}

fn of_events(routes: &mut Routes) {
    routes.post(Publish, "/events", events::publish, "Publish dataset events");
    routes.get(Read, "/events", events::list, "List events with their fates, newest first");
    routes.get(Read, "/events/{seq}", events::show, "Show an event with its fates");
    routes.get(Read, "/events/{seq}/chain", chain::of_event, "Show what led to an event, and what came of it");
    routes.post(Operate, "/events/{seq}/replay", events::replay, "Publish a copy of an event");
    routes.post(Publish, "/notifications/s3", events::notify, "Prompt checks with a bucket notification");
    routes.post(Publish, "/notifications/gcs", notifications::gcs, "Prompt checks with a message of Pub/Sub");
    routes.post(Publish, "/notifications/azure", notifications::azure, "Prompt checks with events of Event Grid");
    routes.options(Publish, "/notifications/azure", notifications::allow_azure, "Let Event Grid deliver CloudEvents");
    routes.get(Read, "/dead-letters", events::dead_letters, "List input that could not be used");
    routes.get(Read, "/stream", stream::follow, "Follow all that happens");
    routes.get(Read, "/changes", stream::await_change, "Wait for the stream to move, for 5 s at most");
    routes.get(Read, "/datasets", datasets::list, "List datasets with their freshness and watchers");
    routes.get(Read, "/partitions", partitions::calendar, "Show the days and hours of a month that a dataset has");
    routes.get(Read, "/lineage", lineage::show, "Show how datasets and DAGs are linked");
}

fn of_dags(routes: &mut Routes) {
    routes.get(Read, "/dags", dags::list, "List DAGs");
    routes.get(Read, "/dags/{dag}", dags::show, "Show a DAG with its tasks");
    routes.delete(Manage, "/dags/{dag}", dags::delete, "Delete a DAG with its history");
    routes.get(Read, "/dags/{dag}/source", dags::source, "Show the file of a DAG");
    routes.get(Read, "/dags/{dag}/doc", docs::show, "Show the documentation of a DAG or a task");
    routes.get(Read, "/dags/{dag}/tasks/{task}/durations", durations::show, "Show how long a task has taken");
    routes.get(Read, "/dags/{dag}/grid", dags::grid, "List runs with their tasks' states");
    routes.get(Read, "/dags/{dag}/why", why::explain, "Say why something has not started or finished");
    routes.post(Operate, "/dags/{dag}/pause", dags::pause, "Pause a DAG");
    routes.post(Operate, "/dags/{dag}/unpause", dags::unpause, "Unpause a DAG");
    routes.post(Operate, "/dags/{dag}/adopt", airflow::adopt, "Begin to move a DAG from the linked Airflow");
    routes.post(Operate, "/dags/{dag}/release", airflow::release, "Begin to hand a DAG back to the linked Airflow");
    routes.post(Wait, "/airflow/changed", airflow::changed, "Say that the linked Airflow has news");
    routes.post(Operate, "/dags/{dag}/cancel", dags::cancel, "Cancel a DAG's runs and backlog");
    routes.post(Operate, "/dags/{dag}/discard", dags::discard, "Drop pending events");
    routes.post(Operate, "/dags/{dag}/tasks/{task}/rendered", tasks::render_sample, "Render a task without a run");
    routes.post(Operate, "/dags/{dag}/backfills", backfills::start, "Run a DAG for past dates");
    routes.get(Read, "/backfills", backfills::list, "List backfills");
    routes.get(Read, "/backfills/{id}", backfills::show, "Show a backfill");
    routes.post(Operate, "/backfills/{id}/cancel", backfills::cancel, "Cancel a backfill");
}

fn of_runs(routes: &mut Routes) {
    let below_run = |rest| format!("{RUN}{rest}");
    routes.get(Read, "/runs", runs::list, "List runs, newest first");
    routes.get(Read, "/dags/{dag}/runs", runs::list_of_dag, "List a DAG's runs, newest first");
    routes.post(Operate, "/dags/{dag}/runs", runs::trigger, "Start a run");
    routes.get(Read, RUN, runs::show, "Show a run with its tasks");
    routes.delete(Manage, RUN, runs::delete, "Delete a run");
    routes.get(Read, &below_run("/events"), runs::events, "List the events that a run claimed");
    routes.get(Read, &below_run("/produced"), runs::produced, "List the events that a run's outlets emitted");
    routes.get(Read, &below_run("/chain"), chain::of_run, "Show what led to a run, and what came of it");
    routes.post(Operate, &below_run("/cancel"), runs::cancel, "Cancel a run");
    routes.post(Operate, &below_run("/clear"), runs::clearing::clear, "Run tasks again");
    routes.post(Operate, &below_run("/mark"), runs::mark, "End a run or tasks by hand");
    routes.get(Read, &below_run("/tasks/{task}"), tasks::show, "Show a task with its tries");
    routes.get(Read, &below_run("/tasks/{task}/logs"), tasks::logs, "Read a task's log");
    routes.get(Read, &below_run("/tasks/{task}/approval"), approvals::show, "Show what a task asks of a person");
    routes.post(
        Operate,
        &below_run("/tasks/{task}/approve"),
        approvals::approve,
        "Approve a task, or choose its options",
    );
    routes.post(Operate, &below_run("/tasks/{task}/reject"), approvals::reject, "Reject a task");
    routes.get(Read, &below_run("/tasks/{task}/rendered"), tasks::render, "Show what a try ran, or render a task");
}

fn of_status(routes: &mut Routes) {
    routes.get(Read, "/waits", waits::list, "List or search waits, oldest run first");
    routes.get(Read, "/waits/longest", waits::longest, "List the ten longest waits");
    routes.get(Read, "/waits/groups", waits::groups, "Count waits by what they watch");
    routes.get(Read, "/problems", status::problems, "List the problems of the projects' files");
    routes.get(Read, "/projects", status::projects, "List the projects, with the commit in force in each");
    routes.get(Read, "/metrics", dag_metrics::show, "Give the metrics of each DAG, for Prometheus");
    routes.get(Read, "/stats", status::stats, "Count runs and tasks by state");
    routes.get(Read, "/status", status::roles, "Show how the roles fare");
}

fn of_standalone_waits(routes: &mut Routes) {
    routes.post(Wait, "/waits", standalone_waits::create, "Create a wait without a DAG");
    routes.get(ReadWaits, "/waits/{id}", standalone_waits::show, "Show a standalone wait, or wait for its end");
    routes.post(CancelWaits, "/waits/{id}/cancel", standalone_waits::cancel, "Cancel a standalone wait");
    routes.get(ReadWaits, "/standalone-waits", standalone_waits::list, "List standalone waits, newest first");
    routes.get(ReadWaits, "/standalone-waits/stream", wait_ends::follow, "Follow the ends of standalone waits");
}

fn of_settings(routes: &mut Routes) {
    routes.get(Read, "/pools", pools::list, "List pools");
    routes.put(Admin, "/pools/{name}", pools::set, "Make or size a pool");
    routes.delete(Admin, "/pools/{name}", pools::delete, "Delete a pool");
    routes.get(Admin, "/connections", secrets::connections, "List connections, with secrets masked");
    routes.post(Admin, "/connections", secrets::import_connections, "Import connections");
    routes.get(Admin, "/connections/{id}", secrets::connection, "Show a connection, with secrets masked");
    routes.put(Admin, "/connections/{id}", secrets::set_connection, "Store a connection");
    routes.delete(Admin, "/connections/{id}", secrets::delete_connection, "Delete a connection");
    routes.post(Admin, "/connections/{id}/test", secrets::test_connection, "Try a connection");
    routes.get(Admin, "/variables", secrets::variables, "List variables, with secrets masked");
    routes.post(Admin, "/variables", secrets::import_variables, "Import variables");
    routes.get(Admin, "/variables/{key}", secrets::variable, "Show a variable, with secrets masked");
    routes.put(Admin, "/variables/{key}", secrets::set_variable, "Store a variable");
    routes.delete(Admin, "/variables/{key}", secrets::delete_variable, "Delete a variable");
    routes.get(Admin, "/sealed", secrets::sealed, "List connections and variables, encrypted");
}

fn of_access(routes: &mut Routes) {
    routes.get(Read, "/audit", audit::list, "List who has changed what, newest first");
    routes.get(Admin, "/tokens", tokens::list, "List tokens and sessions");
    routes.post(Admin, "/tokens", tokens::create, "Make a token");
    routes.delete(Admin, "/tokens/{name}", tokens::revoke, "Revoke a token, a session or a person's sessions");
    routes.post(Admin, "/sign-in-codes", sessions::make_code, "Make a code that signs one browser in");
    routes.get(Open, "/provider", sessions::provider, "Name the identity provider, if there is one");
    routes.post(Open, "/provider/sign-ins", sessions::begin, "Begin a sign-in at the identity provider");
    routes.post(Open, "/session", sessions::sign_in, "Begin a session");
    routes.get(Read, "/session", sessions::show, "Show whose token this is");
    routes.delete(SignOut, "/session", sessions::sign_out, "End the caller's session");
}

fn of_attempts(routes: &mut Routes) {
    routes.post(Attempt, "/attempt/start", attempt::start, "Claim an attempt, and get its context");
    routes.get(Attempt, "/attempt", attempt::check, "Check that an attempt still runs");
    routes.get(Attempt, "/attempt/files", attempt::files, "Get the code of an attempt's project");
    routes.post(Attempt, "/attempt/requests", attempt::ask, "Ask for a secret, an XCom or a run");
    routes.post(Attempt, "/attempt/rendered", attempt::rendered, "Record what an attempt's templates gave");
    routes.post(Attempt, "/attempt/log", attempt::log, "Add to an attempt's log");
    routes.post(Attempt, "/attempt/outcome", attempt::finish, "Report how an attempt has ended");
}
