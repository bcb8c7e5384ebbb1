//! Renders the Helm chart, and creates its objects.

use std::path::Path;

use serde_json::{Value, json};

use crate::http::HttpClient;
use crate::system::programs;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/helm/pitot");

/// Returns the objects of the release `pitot` in the namespace `pitot`, in the order in which Helm installs them.
pub async fn render(helm: &Path, folder: &Path) -> Vec<Value> {
    let mut command = tokio::process::Command::from(programs::command(helm, folder));
    // `helm template` asks no cluster.
    command.args(["template", "pitot", CHART, "--namespace=pitot", "--set=image=pitot:test"]);
    let output = command.output().await.expect("run helm");
    assert!(output.status.success(), "helm failed: {}", String::from_utf8_lossy(&output.stderr));
    serde_saphyr::from_multiple(&String::from_utf8_lossy(&output.stdout)).expect("read helm's output")
}

/// Fails the test if the API server refuses an object, or warns of one. It warns of a Deployment whose pods would not
/// meet the strictest Pod Security Standard.
pub async fn apply(admin: &HttpClient, objects: &[Value]) {
    let labels = json!({"pod-security.kubernetes.io/warn": "restricted"});
    admin.post("/api/v1/namespaces", json!({"metadata": {"name": "pitot", "labels": labels}})).await.success();
    for object in objects {
        let version = object["apiVersion"].as_str().expect("an apiVersion");
        let root = if version == "v1" { "api" } else { "apis" };
        let namespace = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
        let kind = object["kind"].as_str().expect("a kind").to_lowercase();
        let path = format!("/{root}/{version}{}/{kind}s?fieldValidation=Strict", namespace.unwrap_or_default());
        let answer = admin.post(&path, object.clone()).await.success();
        assert_eq!(answer.headers.get("warning"), None, "{path}");
    }
}
