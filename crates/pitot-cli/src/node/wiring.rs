//! Builds the scheduler, the triggerer and the worker from the settings.

use std::collections::BTreeSet;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use pitot_connect::Clients;
use pitot_model::definition::{ANY_QUEUE, DEFAULT_QUEUE};
use pitot_scheduler::{DefinitionSource, LinkedAirflow, Scheduler, SchedulerState};
use pitot_server::HealthCheck;
use pitot_store::Retention;
use pitot_triggerer::Triggerer;
use pitot_worker::Worker;
use prometheus_client::registry::Registry;

use super::Node;
use crate::settings::Settings;

const DEFAULT_SLOTS: u32 = 32;
const DEFAULT_MAX_REQUESTS: usize = 64;
const DEFAULT_RETENTION: Duration = Duration::from_secs(90 * 86_400);
const DEFAULT_ID_RETENTION: Duration = Duration::from_secs(30 * 86_400);
/// A little over a year, so that a yearly review finds all of its year.
const DEFAULT_AUDIT_RETENTION: Duration = Duration::from_secs(400 * 86_400);
const DEFAULT_GRACE: Duration = Duration::from_secs(10);

/// What the roles are started with. Each adds its metrics and its health checks to it.
pub(super) struct Wiring<'a> {
    pub settings: &'a Settings,
    pub name: String,
    pub clients: Arc<Clients>,
    pub metrics: Registry,
    pub checks: Vec<HealthCheck>,
}

impl Node {
    pub(super) fn start_scheduler(&mut self, wiring: &mut Wiring<'_>, definitions: DefinitionSource) -> Result<()> {
        let scheduler = Scheduler {
            store: self.resources.store.clone(),
            bus: self.resources.bus.clone(),
            node: wiring.name.clone(),
            definitions,
            retention: Retention {
                runs: wiring.settings.retention.map_or(DEFAULT_RETENTION, |span| span.0),
                event_ids: wiring.settings.id_retention.map_or(DEFAULT_ID_RETENTION, |span| span.0),
                audit: match (wiring.settings.audit_retention, wiring.settings.retention) {
                    (Some(span), _) => span.0,
                    (None, runs) => runs.map_or(DEFAULT_AUDIT_RETENTION, |span| span.0.max(DEFAULT_AUDIT_RETENTION)),
                },
            },
            lease_timing: self.resources.lease_timing,
            projects: self.resources.projects.clone(),
            task_api: self.resources.task_api(),
            descriptions: self.resources.state.own.join("descriptions"),
            airflow: wiring
                .settings
                .airflow
                .clone()
                .map(|conn| LinkedAirflow { conn, clients: wiring.clients.clone() }),
            openlineage: self.lineage_reporter(wiring)?,
            metrics: pitot_scheduler::Metrics::register(&mut wiring.metrics),
            scheduler_state: self.scheduler_state.clone(),
            keep_lease: self.keep_lease.clone(),
        };
        let scheduler_state = self.scheduler_state.subscribe();
        wiring.checks.push(Box::new(move || match &*scheduler_state.borrow() {
            SchedulerState::Starting => Some("the scheduler is starting".to_owned()),
            SchedulerState::Failing(cause) => Some(cause.clone()),
            SchedulerState::Leading | SchedulerState::StandingBy => None,
        }));
        let running = scheduler.run(self.stop_scheduler.clone());
        self.leaders.spawn(async { running.await.context("the scheduler failed") });
        Ok(())
    }

    fn lineage_reporter(&self, wiring: &mut Wiring<'_>) -> Result<Option<Arc<pitot_openlineage::Reporter>>> {
        let Some(collector) = wiring.settings.lineage_collector()? else { return Ok(None) };
        Ok(Some(Arc::new(pitot_openlineage::Reporter {
            collector,
            namespace: wiring.settings.lineage_namespace()?,
            store: self.resources.store.clone(),
            bus: self.resources.bus.clone(),
            clients: wiring.clients.clone(),
            dag_folders: self.resources.projects.clone(),
            metrics: pitot_openlineage::Metrics::register(&mut wiring.metrics),
        })))
    }

    pub(super) fn start_triggerer(&mut self, wiring: &mut Wiring<'_>) {
        let health = pitot_triggerer::Health::default();
        let triggerer = Triggerer {
            store: self.resources.store.clone(),
            bus: self.resources.bus.clone(),
            clients: wiring.clients.clone(),
            metrics: pitot_triggerer::Metrics::register(&mut wiring.metrics),
            node: wiring.name.clone(),
            lease_timing: self.resources.lease_timing,
            projects: self.resources.projects.clone(),
            task_api: self.resources.task_api(),
            health: health.clone(),
            max_requests: wiring.settings.max_requests.map_or(DEFAULT_MAX_REQUESTS, NonZeroUsize::get),
        };
        wiring.checks.push(Box::new(move || health.trouble()));
        let running = triggerer.run(self.stop_triggerer.clone());
        self.leaders.spawn(async { running.await.context("the triggerer failed") });
    }

    pub(super) fn start_worker(
        &mut self,
        wiring: &mut Wiring<'_>,
        executor: Option<pitot_worker::Executor>,
    ) -> Result<()> {
        if let Some(cluster) = executor.as_ref().map(|executor| executor.cluster.clone()) {
            wiring.checks.push(Box::new(move || cluster.trouble().map(|error| error.to_string())));
        }
        let settings = wiring.settings;
        let queues = settings.queues.clone().unwrap_or_else(|| vec![DEFAULT_QUEUE.to_owned(), ANY_QUEUE.to_owned()]);
        let queues = BTreeSet::from_iter(queues.iter().map(|queue| queue.trim()));
        let worker = Worker {
            store: self.resources.store.clone(),
            bus: self.resources.bus.clone(),
            clients: wiring.clients.clone(),
            generation: self.generation.clone(),
            lease_timing: self.resources.lease_timing,
            projects: self.resources.projects.clone(),
            task_api: self.resources.task_api(),
            metrics: pitot_worker::Metrics::register(&mut wiring.metrics),
            slots: settings.slots.map_or(DEFAULT_SLOTS, NonZeroU32::get),
            queues: queues.into_iter().map(Into::into).collect(),
            scratch: self.resources.state.own.join("scratch"),
            // Hidden, so that it is not read even if the state folder lies in the DAG folder.
            work: self.resources.state.own.join(".work"),
            grace: settings.grace.map_or(DEFAULT_GRACE, |span| span.0),
            own_exe: own_exe()?,
            executor,
        };
        let running = worker.run(self.shutdown.drain.clone(), self.shutdown.kill_tasks.clone());
        self.worker.spawn(async { running.await.context("the worker failed") });
        Ok(())
    }
}

/// Returns the binary's path as it was at the first call. Once the file is replaced, the system no longer gives it.
fn own_exe() -> Result<PathBuf> {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    let path = std::env::current_exe()?;
    Ok(PATH.get_or_init(|| path).clone())
}
