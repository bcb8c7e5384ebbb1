//! `/healthz` and `/metrics`, which every process serves.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use pitot_bus::Outage;
use pitot_client::api::{Done, Stats};
use pitot_model::record::{RunState, TaskState};
use pitot_model::time;
use pitot_store::Store;
use prometheus_client::encoding::text;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use strum::VariantArray;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::problem::{Answer, Problem};

/// How long to wait for the store, since a probe must be answered even when the store hangs. It is also the pause
/// between pings.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns what is wrong with the process's roles, or `None` if they are healthy.
pub type HealthCheck = Box<dyn Fn() -> Option<String> + Send + Sync>;

/// What a process needs to serve `/healthz` and `/metrics`.
pub struct Monitor {
    /// A store that other processes share is pinged, and the process is unhealthy while it does not answer.
    pub store: Store,
    /// Called for every request of either route, so it must not block.
    pub health: HealthCheck,
    /// The metrics that the process's roles have registered.
    pub metrics: Registry,
    /// Whether to add the figures of the whole installation, which the store holds.
    pub reports_totals: bool,
}

impl Monitor {
    pub(crate) fn start(self, stop: CancellationToken) -> Arc<Self> {
        let (sender, store_trouble) = watch::channel(None);
        if self.store.is_shared() {
            tokio::spawn(stop.run_until_cancelled_owned(follow_store(self.store.clone(), sender)));
        }
        let own = self.health;
        let health_check = Box::new(move || own().or_else(|| store_trouble.borrow().clone()));
        Arc::new(Self { health: health_check, ..self })
    }

    pub(crate) fn routes(self: Arc<Self>) -> Router {
        Router::new().route("/healthz", get(health)).route("/metrics", get(metrics)).with_state(self)
    }

    async fn totals(&self, registry: &mut Registry) -> pitot_store::Result<()> {
        let counts = counts(&self.store).await?;
        let lag_seconds = event_lag(&self.store).await?;
        let runs = Vec::from_iter(counts.runs.into_iter().map(|(state, count)| (<&str>::from(state), count)));
        let tasks = Vec::from_iter(counts.tasks.into_iter().map(|(state, count)| (<&str>::from(state), count)));
        for (name, help, counts) in
            [("pitot_runs", "Stored runs by state", runs), ("pitot_tasks", "Stored tasks by state", tasks)]
        {
            let gauges = Family::<[(&str, &str); 1], Gauge>::default();
            for (state, count) in counts {
                gauges.get_or_create(&[("state", state)]).set(count);
            }
            registry.register(name, help, gauges);
        }
        let broken_files = Family::<[(&str, String); 1], Gauge>::default();
        let is_stuck = Family::<[(&str, String); 1], Gauge>::default();
        for project in self.store.projects().await? {
            let label = [("project", project.name.to_string())];
            broken_files.get_or_create(&label).set(project.broken_files.len() as i64);
            is_stuck.get_or_create(&label).set(project.trouble.is_some().into());
        }
        registry.register("pitot_project_broken_files", "Files with errors, among those in force", broken_files);
        registry.register(
            "pitot_project_stuck",
            "1 while a project's remote is down or its latest commit is refused",
            is_stuck,
        );
        let lag = Gauge::<f64, AtomicU64>::default();
        lag.set(lag_seconds);
        registry.register("pitot_event_lag_seconds", "The age of the oldest event that no scheduler has read", lag);
        Ok(())
    }
}

/// Notices an outage, and logs it, also in a process that has nothing to ask of the store meanwhile.
async fn follow_store(store: Store, trouble: watch::Sender<Option<String>>) {
    let mut outage = Outage::of("reach the store");
    loop {
        let outcome = with_store_timeout(store.ping()).await;
        trouble.send_replace(outcome.as_ref().err().map(ToString::to_string));
        match outcome {
            Ok(()) => {
                outage.end();
                tokio::time::sleep(STORE_TIMEOUT).await
            }
            Err(error) => outage.pause(error).await,
        }
    }
}

async fn with_store_timeout<T>(read: impl Future<Output = pitot_store::Result<T>>) -> pitot_store::Result<T> {
    tokio::time::timeout(STORE_TIMEOUT, read).await.unwrap_or(Err(pitot_store::Error::Unreachable))
}

/// Returns the age in seconds of the oldest event that no scheduler has read, or 0 if there is none.
pub(crate) async fn event_lag(store: &Store) -> pitot_store::Result<f64> {
    Ok(store.oldest_unread().await?.map_or(0.0, |stored_at| time::between(stored_at, time::now()).as_secs_f64()))
}

/// Counts runs and tasks by state, with a zero for each state that nothing is in.
pub(crate) async fn counts(store: &Store) -> pitot_store::Result<Stats> {
    let mut counts = store.counts().await?;
    for state in RunState::VARIANTS {
        counts.runs.entry(*state).or_default();
    }
    for state in TaskState::VARIANTS.iter().filter(|state| **state != TaskState::None) {
        counts.tasks.entry(*state).or_default();
    }
    Ok(counts)
}

/// Returns a sentence for each project whose new commits do not come into force.
pub(crate) async fn project_troubles(store: &Store) -> pitot_store::Result<Vec<String>> {
    Ok(store.projects().await?.iter().filter_map(|project| project.describe_trouble()).collect())
}

/// A project in trouble leaves the status at 200, since the process serves, and a restart would not help. This route
/// needs no token, so it does not say more of the project.
async fn health(monitor: State<Arc<Monitor>>) -> Answer<Done> {
    if let Some(cause) = (monitor.health)() {
        return Err(Problem::unavailable(cause));
    }
    let projects = with_store_timeout(monitor.store.projects()).await.unwrap_or_default();
    let stuck =
        Vec::from_iter(projects.iter().filter(|project| project.trouble.is_some()).map(|project| &*project.name));
    let message = match stuck.is_empty() {
        true => "ok".to_owned(),
        false => {
            format!("degraded: new commits of {} do not come into force; `pitot projects` says why", stuck.join(", "))
        }
    };
    Ok(Json(Done { message }))
}

async fn metrics(monitor: State<Arc<Monitor>>) -> Result<impl IntoResponse, Problem> {
    let mut current = Registry::default();
    let is_healthy = (monitor.health)().is_none();
    current.register("pitot_healthy", "1 while /healthz answers 200", ConstGauge::new(i64::from(is_healthy)));
    if monitor.reports_totals {
        // The other metrics matter most when the store is down.
        _ = with_store_timeout(monitor.totals(&mut current)).await;
    }
    let mut body = String::new();
    text::encode_registry(&mut body, &current)
        .and_then(|()| text::encode(&mut body, &monitor.metrics))
        .map_err(Problem::unavailable)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body))
}
