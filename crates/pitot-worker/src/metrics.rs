//! Prometheus metrics of a worker.

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// A worker's gauges of slots and running tasks. The default value is in no registry.
#[derive(Clone, Default)]
pub struct Metrics {
    pub(crate) slots: Gauge,
    pub(crate) tasks: Gauge,
}

impl Metrics {
    /// Adds the gauges to `registry`, and returns them for the worker to update.
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register("pitot_worker_slots", "Tasks that this worker can run at once", metrics.slots.clone());
        registry.register("pitot_worker_tasks", "Tasks that this worker has in hand", metrics.tasks.clone());
        metrics
    }
}
