//! The wait of a deferred task for its trigger.

use std::time::Duration;

use pitot_model::record::TaskState;
use pitot_model::time;
use serde_json::json;

use super::{Purpose, StopReason, TriggerHandle, Triggers};
use crate::pause::Pause;
use crate::task_api::retry_transient;
use crate::{Deferral, Error, PythonTask};

/// The running trigger of a deferred task. Dropping this stops the trigger as a restart does, without its `on_kill`.
pub struct DeferredWait<'a> {
    instance: PythonTask<'a>,
    deferral: Deferral,
    pokes: u32,
    trigger: TriggerHandle,
}

impl Triggers {
    /// Starts the trigger of a deferred instance. Returns `None` if it has fired already, under another triggerer.
    pub async fn start_deferred<'a>(&self, instance: PythonTask<'a>) -> Result<Option<DeferredWait<'a>>, Error> {
        let Pause { deferral, pokes, .. } = instance.pause().await?;
        let Some(deferral) = deferral else { return Ok(None) };
        let details = json!({"trigger": deferral.trigger, "job": instance.order()});
        let trigger = self.run_trigger(Purpose::Deferral, deferral.class(), details, instance.file()?, false);
        Ok(Some(DeferredWait { instance, deferral, pokes, trigger }))
    }
}

impl DeferredWait<'_> {
    /// Returns what the task waits for.
    pub fn deferral(&self) -> &Deferral {
        &self.deferral
    }

    /// Waits for the trigger or the deadline, and stores how the task is to go on.
    pub async fn end(&mut self) -> Result<(), Error> {
        let time_left = self.deferral.deadline.map_or(Duration::MAX, |deadline| time::between(time::now(), deadline));
        let resume = match tokio::time::timeout(time_left, self.trigger.reports.recv()).await {
            Ok(resume) => resume.ok_or(Error::Stopping)?,
            Err(_) => {
                _ = self.trigger.stop_reason.set(StopReason::TimedOut);
                json!({"failure": {"error": "Trigger timeout"}})
            }
        };
        self.instance.set_pause(Pause { pokes: self.pokes, resume: Some(resume), ..Pause::default() }).await
    }

    /// Stops the trigger of a wait that was taken away before its end. Its `on_kill` is called unless the wait has only
    /// moved to another triggerer.
    pub async fn abandon(self) -> Result<(), Error> {
        let store = self.instance.task_api.store()?;
        let attempts = [self.instance.attempt];
        let current = retry_transient(|| store.waiting_as(&attempts)).await?;
        let is_deferred = current.iter().any(|waiting| waiting.instance.state == TaskState::Deferred);
        // The other triggerer stores how the task is to go on before it ends the wait.
        if !is_deferred && self.instance.pause().await?.resume.is_none() {
            _ = self.trigger.stop_reason.set(StopReason::Killed);
        }
        Ok(())
    }
}
