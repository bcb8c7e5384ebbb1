//! Prometheus metrics of a scheduler.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// A scheduler's metrics. Clones share their values, and the default is in no registry.
#[derive(Clone, Default)]
pub struct Metrics {
    pub(crate) leading: Gauge,
    pub(crate) workers: Gauge,
    pub(crate) terms: Counter,
    pub(crate) dead_letters: Counter,
}

impl Metrics {
    /// Creates the metrics and adds them to `registry` under their public names.
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register("pitot_scheduler_leading", "1 while this scheduler leads", metrics.leading.clone());
        registry.register("pitot_workers", "Workers that this scheduler hears from", metrics.workers.clone());
        registry.register("pitot_scheduler_terms", "Times that this scheduler took the lead", metrics.terms.clone());
        registry.register(
            "pitot_dead_letters",
            "Dead letters that this scheduler stored",
            metrics.dead_letters.clone(),
        );
        metrics
    }
}
