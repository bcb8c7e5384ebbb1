//! Checks that the client has a method for each route of the OpenAPI document, and calls no other route.

use std::collections::BTreeSet;

use pitot_client::api::{NewBackfill, NewRun, NewToken, PoolSize, Publication, Replay, VariableValue};
use pitot_client::{Client, Subscription};
use pitot_model::JsonMap;
use pitot_model::record::RunState;
use pitot_model::scheduling::{Clear, Discard, Mark, Reprocess};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

const DAG: &str = "some_dag";
const RUN: &str = "some_run";
const TASK: &str = "some_task";
/// The value of every other path parameter, whether it is a name or a number.
const OTHER: &str = "7";

#[tokio::test]
async fn every_route_has_a_method() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::new(&format!("http://{}", listener.local_addr().unwrap()), "token").unwrap();
    let (sender, mut requests) = mpsc::unbounded_channel();
    tokio::spawn(record_routes(listener, sender));

    call_every_method(&client).await;

    let called = BTreeSet::from_iter(std::iter::from_fn(|| requests.try_recv().ok()));
    let documented = documented_routes();
    let uncalled = Vec::from_iter(documented.difference(&called));
    assert!(uncalled.is_empty(), "give these routes a method, and call it in `call_every_method`: {uncalled:#?}");
    let undocumented = Vec::from_iter(called.difference(&documented));
    assert!(undocumented.is_empty(), "docs/openapi.json does not have these routes: {undocumented:#?}");
}

/// Returns each route as `GET /api/v1/dags/some_dag`.
fn documented_routes() -> BTreeSet<String> {
    let document: Value = serde_json::from_str(include_str!("../../../docs/openapi.json")).unwrap();
    let mut routes = BTreeSet::new();
    for (template, operations) in document["paths"].as_object().unwrap() {
        let path = Vec::from_iter(template.split('/').map(with_sample_value)).join("/");
        for method in operations.as_object().unwrap().keys() {
            routes.insert(format!("{} {path}", method.to_uppercase()));
        }
    }
    routes
}

fn with_sample_value(segment: &str) -> &str {
    match segment {
        "{dag}" => DAG,
        "{run_id}" => RUN,
        "{task}" => TASK,
        _ if segment.starts_with('{') => OTHER,
        _ => segment,
    }
}

/// Sends the method and the path of each request to `routes`, and then answers it with 404.
async fn record_routes(listener: TcpListener, routes: mpsc::UnboundedSender<String>) {
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        let mut stream = BufReader::new(stream);
        let mut request_line = String::new();
        stream.read_line(&mut request_line).await.unwrap();
        let method_and_path = Vec::from_iter(request_line.split([' ', '?']).take(2));
        routes.send(method_and_path.join(" ")).unwrap();
        _ = stream.write_all(b"HTTP/1.1 404 Not Found\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").await;
    }
}

/// Every call fails, since only its request matters.
async fn call_every_method(client: &Client) {
    _ = client.publish(&[]).await;
    _ = client.publish_one(&Publication::default()).await;
    _ = client.events(&Default::default(), 1).await;
    _ = client.event(7).await;
    _ = client.event_chain(7).await;
    _ = client.run_chain(DAG, RUN).await;
    _ = client.produced_events(DAG, RUN, 1).await;
    _ = client.replay(7, &Replay::default()).await;
    _ = client.notify_s3(&JsonMap::new()).await;
    _ = client.notify_gcs(&JsonMap::new()).await;
    _ = client.notify_azure(&[]).await;
    _ = client.validate_azure_webhook("origin").await;
    _ = client.dead_letters(1).await;
    _ = client.subscribe(Subscription::default()).await;
    _ = client.await_change(None).await;
    _ = client.datasets(&Default::default(), 1).await;
    _ = client.partitions("orders", None, None).await;
    _ = client.lineage(&Default::default()).await;

    let backfill = NewBackfill {
        from: "2026-01-01".to_owned(),
        to: "2026-01-02".to_owned(),
        reprocess: Reprocess::default(),
        max_active_runs: None,
        backwards: false,
        conf: None,
        dry_run: false,
    };
    _ = client.dags(&Default::default(), 1).await;
    _ = client.dag(DAG).await;
    _ = client.delete_dag(DAG).await;
    _ = client.dag_source(DAG).await;
    _ = client.doc(DAG, Some(TASK)).await;
    _ = client.durations(DAG, TASK).await;
    _ = client.dag_metrics(None).await;
    _ = client.save_attempt_rendering(&Default::default()).await;
    _ = client.grid(DAG, 1).await;
    _ = client.why(DAG, Some(RUN), Some(TASK)).await;
    _ = client.pause(DAG).await;
    _ = client.unpause(DAG).await;
    _ = client.adopt(DAG).await;
    _ = client.release(DAG).await;
    _ = client.airflow_changed().await;
    _ = client.cancel_dag(DAG, false).await;
    _ = client.discard(DAG, &Discard::default()).await;
    _ = client.render_sample(DAG, TASK, &NewRun::default()).await;
    _ = client.start_backfill(DAG, &backfill).await;
    _ = client.backfills().await;
    _ = client.backfill(7).await;
    _ = client.cancel_backfill(7, false).await;

    _ = client.runs(None, &Default::default(), 1).await;
    _ = client.runs_of_dag(DAG, &Default::default(), 1).await;
    _ = client.trigger(DAG, &NewRun::default()).await;
    _ = client.run(DAG, RUN).await;
    _ = client.approval(DAG, RUN, TASK).await;
    _ = client.approve(DAG, RUN, TASK, &Default::default()).await;
    _ = client.reject(DAG, RUN, TASK, &Default::default()).await;
    _ = client.audit(&Default::default(), 1).await;
    _ = client.delete_run(DAG, RUN).await;
    _ = client.run_events(DAG, RUN, 1).await;
    _ = client.cancel_run(DAG, RUN, false).await;
    _ = client.clear(DAG, RUN, &Clear::default()).await;
    _ = client.mark(DAG, RUN, &Mark { state: RunState::Failed, tasks: Vec::new(), dry_run: false }).await;
    _ = client.task(DAG, RUN, TASK).await;
    _ = client.log(DAG, RUN, TASK, None).await;
    _ = client.render(DAG, RUN, TASK).await;

    _ = client.waits(&Default::default(), 1).await;
    _ = client.longest_waits().await;
    _ = client.wait_groups().await;
    _ = client.create_wait(&Default::default()).await;
    _ = client.standalone_wait(OTHER).await;
    _ = client.cancel_wait(OTHER).await;
    _ = client.standalone_waits(None, 1).await;
    _ = client.wait_ends(None).await;
    _ = client.problems().await;
    _ = client.projects().await;
    _ = client.stats().await;
    _ = client.status().await;

    _ = client.pools().await;
    _ = client.set_pool(OTHER, &PoolSize { slots: 1, description: None }).await;
    _ = client.delete_pool(OTHER).await;
    _ = client.connections().await;
    _ = client.import_connections(String::new()).await;
    _ = client.connection(OTHER).await;
    _ = client.set_connection(OTHER, String::new()).await;
    _ = client.delete_connection(OTHER).await;
    _ = client.test_connection(OTHER).await;
    _ = client.variables().await;
    _ = client.import_variables(String::new()).await;
    _ = client.variable(OTHER).await;
    _ = client.set_variable(OTHER, &VariableValue { value: Value::Null }).await;
    _ = client.delete_variable(OTHER).await;
    _ = client.sealed_secrets().await;

    _ = client.tokens().await;
    _ = client
        .create_token(&NewToken { name: OTHER.to_owned(), scopes: BTreeSet::new(), connections: BTreeSet::new() })
        .await;
    _ = client.revoke_token(OTHER).await;
    _ = client.create_sign_in_code().await;
    _ = client.sign_in("code").await;
    _ = client.provider().await;
    _ = client.begin_provider_sign_in(&Default::default()).await;
    _ = client.session().await;
    _ = client.sign_out().await;

    _ = client.start_attempt(&Default::default()).await;
    _ = client.check_attempt().await;
    _ = client.attempt_files().await;
    _ = client.ask_for_attempt(&Default::default()).await;
    _ = client.append_attempt_log(&Default::default()).await;
    _ = client.finish_attempt(&Default::default()).await;
}
