//! Alerts for data that never came.

use super::Engine;
use super::timers::Timer;
use pitot_model::DatasetName;
use pitot_model::record::{Alert, AlertKind};
use pitot_model::time::{Time, later, show, show_duration};

impl Engine {
    pub(super) fn refresh(&mut self, dataset: &DatasetName, at: Time) {
        if let Some(record) = self.datasets.get_mut(dataset).filter(|record| record.definition.freshness.is_some()) {
            record.fresh_at = record.fresh_at.max(at);
            record.late = false;
            self.dirty.datasets.insert(dataset.clone());
            self.arm_freshness(dataset);
        }
    }

    pub(super) fn arm_freshness(&mut self, dataset: &DatasetName) {
        let record = &self.datasets[dataset];
        let freshness = record.definition.freshness.filter(|_| record.declared && !record.late);
        self.timers.set(Timer::Freshness(dataset.clone()), freshness.map(|span| later(record.fresh_at, span)));
    }

    /// Alerts once. The dataset stays late until its next event.
    pub(super) fn on_late(&mut self, dataset: &DatasetName) {
        let Some(record) = self.datasets.get_mut(dataset) else { return };
        record.late = true;
        let definition = record.definition.clone();
        let since = show(record.fresh_at);
        let freshness = show_duration(definition.freshness.unwrap_or_default());
        let message = format!("No event since {since}; one is expected every {freshness}");
        let alert = self.new_alert(AlertKind::Late, format!("Dataset {dataset} is late"), message);
        self.dirty.datasets.insert(dataset.clone());
        self.raise(Alert { dataset: Some(dataset.clone()), ..alert }, &definition.on_late, None, None);
    }
}
