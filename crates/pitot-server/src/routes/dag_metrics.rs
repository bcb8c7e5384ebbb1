//! Metrics by DAG, for Prometheus. They name the DAGs, so they need a token, and are no part of the open `/metrics`.

use std::sync::atomic::AtomicU64;

use pitot_model::record::RunState;
use pitot_model::time;
use prometheus_client::encoding::text;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use schemars::JsonSchema;
use serde::Deserialize;

use super::State;
use crate::extract::Query;
use crate::problem::Problem;

/// Bounds the number of series, however many DAGs a file generates.
const MOST_DAGS: usize = 2_000;

type Gauges = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

#[derive(Deserialize, JsonSchema)]
pub struct Filter {
    /// Only the DAGs of this project.
    project: Option<String>,
}

pub async fn show(server: State, Query(Filter { project }): Query<Filter>) -> Result<String, Problem> {
    let mut dags = server.store.dags("", usize::MAX).await?;
    dags.retain(|(record, _)| record.missing_since.is_none());
    dags.retain(|(_, dag)| project.as_deref().is_none_or(|project| *dag.project == *project));
    let left_out = dags.len().saturating_sub(MOST_DAGS);
    dags.truncate(MOST_DAGS);
    let ids = Vec::from_iter(dags.iter().map(|(record, _)| record.id.clone()));
    let mut all_figures = server.store.dag_figures(&ids).await?;

    let mut registry = Registry::default();
    registry.register("pitot_dags_left_out", "DAGs past the limit, without series", ConstGauge::new(left_out as i64));
    let mut family = |name: &str, help: &str| {
        let gauges = Gauges::default();
        registry.register(name, help, gauges.clone());
        gauges
    };
    let runs = family("pitot_dag_runs", "Stored runs that are queued, running or failed");
    let paused = family("pitot_dag_paused", "1 while the DAG is paused");
    let last_success = family("pitot_dag_last_success_timestamp_seconds", "When the newest successful run ended");
    let last_failed = family("pitot_dag_last_run_failed", "1 if the newest run that has ended has failed");
    let last_duration = family("pitot_dag_last_run_duration_seconds", "How long the newest run that has ended took");
    for (record, dag) in &dags {
        let figures = all_figures.remove(&record.id).unwrap_or_default();
        let labels = vec![("dag", record.id.to_string()), ("project", dag.project.to_string())];
        for state in [RunState::Queued, RunState::Running, RunState::Failed] {
            let labels = [labels.clone(), vec![("state", state.to_string())]].concat();
            runs.get_or_create(&labels).set(figures.runs.get(&state).copied().unwrap_or(0) as f64);
        }
        paused.get_or_create(&labels).set(f64::from(record.paused));
        if let Some(ended_at) = figures.last_success {
            last_success.get_or_create(&labels).set(ended_at.timestamp() as f64);
        }
        if let Some(run) = figures.last_ended {
            let took = time::between(run.started_at.unwrap_or(run.ended_at), run.ended_at);
            last_failed.get_or_create(&labels).set(f64::from(run.state == RunState::Failed));
            last_duration.get_or_create(&labels).set(took.as_secs_f64());
        }
    }
    let mut body = String::new();
    text::encode(&mut body, &registry).map_err(Problem::unavailable)?;
    Ok(body)
}
