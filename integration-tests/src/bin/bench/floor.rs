//! The floor: the benchmark's work with no engine around it, which shows the best that any engine could do.

use std::path::Path;
use std::process::Command;

use axum::routing::post;
use pitot_integration_tests::{HttpClient, Port};
use serde_json::json;

use crate::latency::{REST, STAMP, median_hop, samples, take_stamps};
use crate::measure::{percentile, seconds};
use crate::work::SLOTS;

/// Runs a script with only the few variables that the servers are given, since a shell takes longer to start with more.
fn bash(root: &Path, script: &str) {
    let mut bash = Command::new("/bin/bash");
    bash.args(["-c", script]).env_clear().env("ROOT", root).env("PATH", "/usr/bin:/bin");
    assert!(bash.status().expect("start bash").success());
}

/// Returns the median time from an HTTP request to the start of a command that the server runs at once, in
/// milliseconds.
pub async fn latency(count: usize) -> f64 {
    let root = tempfile::tempdir().expect("a folder");
    let port = Port::reserve();
    let folder = root.path().to_owned();
    let app = axum::Router::new().route("/", post(async move || bash(&folder, STAMP)));
    let listener = tokio::net::TcpListener::bind(port.address()).await.expect("listen");
    let server = tokio::spawn(axum::serve(listener, app).into_future());
    let client = HttpClient::new(&port.url());
    let mut samples = samples(root.path(), count, || REST, async |_| drop(client.post("/", json!({})).await)).await;
    server.abort();
    percentile(&mut samples, 50)
}

pub async fn hop(length: usize) -> f64 {
    let root = tempfile::tempdir().expect("a folder");
    (0..length).for_each(|_| bash(root.path(), STAMP));
    median_hop(&take_stamps(root.path(), length).await)
}

pub async fn fan_rate(width: usize) -> f64 {
    let script = format!("seq {width} | xargs -P{SLOTS} -n1 bash -c true");
    width as f64 / seconds(async { bash(Path::new("/"), &script) }).await
}
