//! The route table, and the middleware around it. A handler's module and name make its OpenAPI operation id.

use std::sync::Arc;

use axum::http::{Method, StatusCode, Uri};
use axum::routing::get;
use axum::{Extension, Json, Router, middleware};

use super::{
    attempt, backfills, clearing, dags, datasets, events, lineage, pools, runs, secrets, sessions, status, stream,
    tasks, tokens, waits, why,
};
use crate::openapi::{BASE, Routes};
use crate::problem::Problem;
use crate::{Monitor, Server, auth, body, page};

const RUN: &str = "/dags/{dag}/runs/{run_id}";

pub fn router(monitor: Arc<Monitor>, server: Option<Arc<Server>>) -> Router {
    let Some(server) = server else {
        return monitor.routes().method_not_allowed_fallback(wrong_method).fallback(async || {
            Problem::not_found("this role serves only /healthz and /metrics; `pitot server` has the API and the page")
        });
    };
    let api = api().router.method_not_allowed_fallback(wrong_method).fallback(no_route);
    let api = api
        .layer(Extension(monitor.clone()))
        .layer(middleware::map_response_with_state(server.clone(), crate::masking::mask_reply))
        .layer(middleware::from_fn_with_state(Arc::new(body::BodyBudget::default()), body::read))
        .layer(middleware::from_fn_with_state(server.clone(), auth::require_token))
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
    for add_routes in [of_events, of_dags, of_runs, of_status, of_settings, of_access, of_attempts] {
        add_routes(&mut routes);
    }
    routes
}

fn of_events(routes: &mut Routes) {
    routes.add(Method::POST, "/events", events::publish, "Publish dataset events");
    routes.add(Method::GET, "/events", events::list, "List events with their fates, newest first");
    routes.add(Method::GET, "/events/{seq}", events::show, "Show an event with its fates");
    routes.add(Method::POST, "/events/{seq}/replay", events::replay, "Publish a copy of an event");
    routes.add(Method::POST, "/notifications/s3", events::notify, "Prompt checks with a bucket notification");
    routes.add(Method::GET, "/dead-letters", events::dead_letters, "List input that could not be used");
    routes.add(Method::GET, "/stream", stream::follow, "Follow all that happens");
    routes.add(Method::GET, "/changes", stream::await_change, "Wait for the stream to move, for 5 s at most");
    routes.add(Method::GET, "/datasets", datasets::list, "List datasets with their freshness and watchers");
    routes.add(Method::GET, "/lineage", lineage::show, "Show how datasets and DAGs are linked");
}

fn of_dags(routes: &mut Routes) {
    routes.add(Method::GET, "/dags", dags::list, "List DAGs");
    routes.add(Method::GET, "/dags/{dag}", dags::show, "Show a DAG with its tasks");
    routes.add(Method::DELETE, "/dags/{dag}", dags::delete, "Delete a DAG with its history");
    routes.add(Method::GET, "/dags/{dag}/source", dags::source, "Show the file of a DAG");
    routes.add(Method::GET, "/dags/{dag}/grid", dags::grid, "List runs with their tasks' states");
    routes.add(Method::GET, "/dags/{dag}/why", why::explain, "Say why something has not started or finished");
    routes.add(Method::POST, "/dags/{dag}/pause", dags::pause, "Pause a DAG");
    routes.add(Method::POST, "/dags/{dag}/unpause", dags::unpause, "Unpause a DAG");
    routes.add(Method::POST, "/dags/{dag}/cancel", dags::cancel, "Cancel a DAG's runs and backlog");
    routes.add(Method::POST, "/dags/{dag}/discard", dags::discard, "Drop pending events");
    routes.add(Method::POST, "/dags/{dag}/tasks/{task}/rendered", tasks::render_sample, "Render a task without a run");
    routes.add(Method::POST, "/dags/{dag}/backfills", backfills::start, "Run a DAG for past dates");
    routes.add(Method::GET, "/backfills", backfills::list, "List backfills");
    routes.add(Method::GET, "/backfills/{id}", backfills::show, "Show a backfill");
    routes.add(Method::POST, "/backfills/{id}/cancel", backfills::cancel, "Cancel a backfill");
}

fn of_runs(routes: &mut Routes) {
    let below_run = |rest| format!("{RUN}{rest}");
    routes.add(Method::GET, "/runs", runs::list, "List runs, newest first");
    routes.add(Method::GET, "/dags/{dag}/runs", runs::list_of_dag, "List a DAG's runs, newest first");
    routes.add(Method::POST, "/dags/{dag}/runs", runs::trigger, "Start a run");
    routes.add(Method::GET, RUN, runs::show, "Show a run with its tasks");
    routes.add(Method::DELETE, RUN, runs::delete, "Delete a run");
    routes.add(Method::GET, &below_run("/events"), runs::events, "List the events that a run claimed");
    routes.add(Method::POST, &below_run("/cancel"), runs::cancel, "Cancel a run");
    routes.add(Method::POST, &below_run("/clear"), clearing::clear, "Run tasks again");
    routes.add(Method::POST, &below_run("/mark"), runs::mark, "End a run or tasks by hand");
    routes.add(Method::GET, &below_run("/tasks/{task}"), tasks::show, "Show a task with its tries");
    routes.add(Method::GET, &below_run("/tasks/{task}/logs"), tasks::logs, "Read a task's log");
    routes.add(Method::GET, &below_run("/tasks/{task}/rendered"), tasks::render, "Render a task's templates");
}

fn of_status(routes: &mut Routes) {
    routes.add(Method::GET, "/waits", waits::list, "List or search waits, oldest run first");
    routes.add(Method::GET, "/waits/longest", waits::longest, "List the ten longest waits");
    routes.add(Method::GET, "/waits/groups", waits::groups, "Count waits by what they watch");
    routes.add(Method::GET, "/problems", status::problems, "List the problems of the projects' files");
    routes.add(Method::GET, "/projects", status::projects, "List the projects, with the commit in force in each");
    routes.add(Method::GET, "/stats", status::stats, "Count runs and tasks by state");
    routes.add(Method::GET, "/status", status::roles, "Show how the roles fare");
}

fn of_settings(routes: &mut Routes) {
    routes.add(Method::GET, "/pools", pools::list, "List pools");
    routes.add(Method::PUT, "/pools/{name}", pools::set, "Make or size a pool");
    routes.add(Method::DELETE, "/pools/{name}", pools::delete, "Delete a pool");
    routes.add(Method::GET, "/connections", secrets::connections, "List connections, with secrets masked");
    routes.add(Method::POST, "/connections", secrets::import_connections, "Import connections");
    routes.add(Method::GET, "/connections/{id}", secrets::connection, "Show a connection, with secrets masked");
    routes.add(Method::PUT, "/connections/{id}", secrets::set_connection, "Store a connection");
    routes.add(Method::DELETE, "/connections/{id}", secrets::delete_connection, "Delete a connection");
    routes.add(Method::POST, "/connections/{id}/test", secrets::test_connection, "Try a connection");
    routes.add(Method::GET, "/variables", secrets::variables, "List variables, with secrets masked");
    routes.add(Method::POST, "/variables", secrets::import_variables, "Import variables");
    routes.add(Method::GET, "/variables/{key}", secrets::variable, "Show a variable, with secrets masked");
    routes.add(Method::PUT, "/variables/{key}", secrets::set_variable, "Store a variable");
    routes.add(Method::DELETE, "/variables/{key}", secrets::delete_variable, "Delete a variable");
    routes.add(Method::GET, "/sealed", secrets::sealed, "List connections and variables, encrypted");
}

fn of_access(routes: &mut Routes) {
    routes.add(Method::GET, "/tokens", tokens::list, "List tokens and sessions");
    routes.add(Method::POST, "/tokens", tokens::create, "Make a token");
    routes.add(Method::DELETE, "/tokens/{name}", tokens::revoke, "Revoke a token or session");
    routes.add(Method::POST, "/sign-in-codes", sessions::make_code, "Make a code that signs one browser in");
    routes.add(Method::POST, "/session", sessions::sign_in, "Exchange a code for a session");
    routes.add(Method::GET, "/session", sessions::show, "Show whose token this is");
    routes.add(Method::DELETE, "/session", sessions::sign_out, "End a browser's session");
}

fn of_attempts(routes: &mut Routes) {
    routes.add(Method::POST, "/attempt/start", attempt::start, "Claim an attempt, and get its context");
    routes.add(Method::GET, "/attempt", attempt::check, "Check that an attempt still runs");
    routes.add(Method::GET, "/attempt/files", attempt::files, "Get the code of an attempt's project");
    routes.add(Method::POST, "/attempt/requests", attempt::ask, "Ask for a secret, an XCom or a run");
    routes.add(Method::POST, "/attempt/log", attempt::log, "Add to an attempt's log");
    routes.add(Method::POST, "/attempt/outcome", attempt::finish, "Report how an attempt has ended");
}
