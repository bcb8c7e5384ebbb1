//! The trigger of an asset's watcher. Python starts it again after each end, and has its events stored.

use pitot_model::DatasetName;
use pitot_model::definition::{AirflowFile, WatchTrigger};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Purpose, TriggerHandle, Triggers};
use crate::Error;

/// The running trigger of a watcher. Dropping this stops the trigger.
pub struct RunningWatcher(TriggerHandle);

/// How a watcher's trigger is doing.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WatcherReport {
    /// Whether an event of the trigger has just been stored.
    pub has_stored_an_event: bool,
    /// Why the trigger has failed. It is started again after a pause.
    pub error: Option<String>,
}

impl Triggers {
    /// Starts a trigger whose events go to each of `datasets`. It may import modules from the DAG folder of `file`.
    /// One that `has_crashed` gets a process of its own, and reports no health until it has proved itself.
    pub fn start_watcher(
        &self,
        trigger: &WatchTrigger,
        datasets: &[DatasetName],
        file: &AirflowFile,
        has_crashed: bool,
    ) -> Result<RunningWatcher, Error> {
        let mut arguments = Value::from(trigger.arguments.as_str());
        self.task_api.vault.open(&mut arguments)?;
        let arguments = self.airflow.setup.with_checkout(arguments.as_str().unwrap_or_default());
        let details =
            json!({"class": trigger.class, "arguments": arguments, "datasets": datasets, "has_crashed": has_crashed});
        Ok(RunningWatcher(self.run_trigger(Purpose::Watcher, &trigger.class, details, file, has_crashed)))
    }
}

impl RunningWatcher {
    /// Waits for the next report. After an error the trigger no longer runs, as when it keeps killing its process.
    pub async fn next_report(&mut self) -> Result<WatcherReport, Error> {
        let report = self.0.reports.recv().await.ok_or(Error::Stopping)?;
        if let Some(cause) = report["failure"]["traceback"][0].as_str() {
            return Err(Error::Crashed(cause.to_owned()));
        }
        serde_json::from_value(report).map_err(Error::unreadable)
    }
}
