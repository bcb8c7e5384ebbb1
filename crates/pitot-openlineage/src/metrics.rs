//! Prometheus metrics of the reports.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// The metrics of one scheduler's reports. Clones share their values.
#[derive(Clone, Default)]
pub struct Metrics {
    pub(crate) sent: Counter,
    pub(crate) refused: Counter,
    pub(crate) lost: Counter,
    pub(crate) lag_seconds: Gauge,
}

impl Metrics {
    /// Creates the metrics and adds them to `registry` under their public names.
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register("pitot_openlineage_sent", "Events that the collector has taken", metrics.sent.clone());
        registry.register(
            "pitot_openlineage_refused",
            "Events that the collector has refused",
            metrics.refused.clone(),
        );
        registry.register(
            "pitot_openlineage_lost",
            "Entries of the feed that were pruned, or lost their run, before they were reported",
            metrics.lost.clone(),
        );
        registry.register(
            "pitot_openlineage_lag_seconds",
            "The age of the oldest event that has yet to be sent",
            metrics.lag_seconds.clone(),
        );
        metrics
    }
}
