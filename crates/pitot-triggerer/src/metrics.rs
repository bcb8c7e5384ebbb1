//! Prometheus metrics, by source.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type BySource<Metric> = Family<[(&'static str, &'static str); 1], Metric>;
type BySourceAnd<Metric> = Family<[(&'static str, &'static str); 2], Metric>;

/// The triggerer's metrics. Clones share the same series.
#[derive(Clone)]
pub struct Metrics {
    waits: BySource<Gauge>,
    checks: BySource<Gauge>,
    watchers: BySourceAnd<Gauge>,
    probes: BySource<Counter>,
    errors: BySourceAnd<Counter>,
    lag: BySource<Histogram>,
    watch_events: BySource<Counter>,
    triggerers: Gauge,
}

impl Metrics {
    /// Creates the metrics, and adds them to `registry`.
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            waits: Family::default(),
            checks: Family::default(),
            watchers: Family::default(),
            probes: Family::default(),
            errors: Family::default(),
            lag: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))),
            watch_events: Family::default(),
            triggerers: Gauge::default(),
        };
        registry.register("pitot_waits", "Deferred waits", metrics.waits.clone());
        registry.register("pitot_checks", "Distinct things that waits seek", metrics.checks.clone());
        registry.register("pitot_watchers", "Watchers by state", metrics.watchers.clone());
        registry.register("pitot_probes", "Requests and queries made for waits and watchers", metrics.probes.clone());
        registry.register("pitot_probe_errors", "Failed probes, passing or lasting", metrics.errors.clone());
        registry.register("pitot_check_lag_seconds", "How long after it was due a check began", metrics.lag.clone());
        registry.register("pitot_watch_events", "Dataset events that watchers emitted", metrics.watch_events.clone());
        registry.register("pitot_triggerers", "Triggerers that share the work", metrics.triggerers.clone());
        metrics
    }

    pub(crate) fn set_waits(&self, source: &'static str, waits: usize, checks: usize) {
        self.waits.get_or_create(&[("source", source)]).set(waits as i64);
        self.checks.get_or_create(&[("source", source)]).set(checks as i64);
    }

    pub(crate) fn set_triggerers(&self, count: usize) {
        self.triggerers.set(count as i64);
    }

    /// Adds `by` to the number of watchers in `state`, and returns the new number.
    pub(crate) fn move_watchers(&self, source: &'static str, state: &'static str, by: i64) -> i64 {
        self.watchers.get_or_create(&[("source", source), ("state", state)]).inc_by(by) + by
    }

    pub(crate) fn count_probe(&self, source: &'static str) {
        self.probes.get_or_create(&[("source", source)]).inc();
    }

    pub(crate) fn count_error(&self, source: &'static str, transient: bool) {
        self.errors.get_or_create(&[("source", source), ("kind", if transient { "passing" } else { "lasting" })]).inc();
    }

    pub(crate) fn observe_lag(&self, source: &'static str, lag: std::time::Duration) {
        self.lag.get_or_create(&[("source", source)]).observe(lag.as_secs_f64());
    }

    pub(crate) fn count_watch_events(&self, source: &'static str, events: usize) {
        self.watch_events.get_or_create(&[("source", source)]).inc_by(events as u64);
    }
}
