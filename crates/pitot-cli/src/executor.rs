//! Sets up the Kubernetes executor from the settings.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pitot_kubernetes::Cluster;
use pitot_model::digest;
use pitot_model::scheduling::executor_id;
use pitot_worker::Executor;
use serde::Deserialize;

use crate::settings::Settings;

const DEFAULT_START_TIMEOUT: Duration = Duration::from_secs(600);

/// Where a worker runs its tasks.
#[derive(Clone, Copy, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum ExecutorKind {
    Local,
    Kubernetes,
}

/// Returns `None` for a worker that runs its tasks itself. `node` names the executor unless the settings do.
pub async fn connect(settings: &Settings, installation: &str, node: &str) -> Result<Option<Executor>> {
    if settings.executor != Some(ExecutorKind::Kubernetes) {
        return Ok(None);
    }
    let server_url = settings.pod_server_url.as_ref().or(settings.public_url.as_ref());
    let server_url =
        server_url.context("--executor kubernetes needs --pod-server-url, at which pods reach a Pitot server")?;
    ensure!(
        server_url.starts_with("http://") || server_url.starts_with("https://"),
        "--pod-server-url must start with http:// or https://"
    );
    let id = executor_id(settings.executor_name.as_deref().unwrap_or(node));
    let pods = pitot_kubernetes::Settings {
        kubeconfig: settings.kubeconfig.clone(),
        namespace: settings.pod_namespace.clone(),
        template: settings.pod_template.clone(),
        image: settings.pod_image.clone(),
    };
    Ok(Some(Executor {
        cluster: Arc::new(Cluster::connect(pods, digest([installation, &*id])).await?),
        id,
        server_url: server_url.trim_end_matches('/').to_owned(),
        start_timeout: settings.pod_start_timeout.map_or(DEFAULT_START_TIMEOUT, |span| span.0),
    }))
}
