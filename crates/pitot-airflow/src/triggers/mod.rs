//! Runs Python triggers: those of deferred tasks, and those of asset watchers.

mod deferred;
mod group;
mod watcher;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub use deferred::DeferredWait;
use group::{Group, HostedTrigger};
use pitot_model::definition::AirflowFile;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::mpsc;
pub use watcher::{RunningWatcher, WatcherReport};

use crate::{Airflow, TaskApi};

/// The Python processes in which a triggerer runs triggers.
pub struct Triggers {
    airflow: Arc<Airflow>,
    task_api: TaskApi,
    arrivals: mpsc::UnboundedSender<(u64, HostedTrigger)>,
    next_id: AtomicU64,
}

/// What a trigger runs for.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Purpose {
    /// The trigger reports once, with what its task resumes with.
    Deferral,
    /// The trigger reports its health again and again, and ends only when it is stopped.
    Watcher,
}

/// Why a trigger is stopped before its end. Providers decide by this whether to cancel a job that runs elsewhere.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum StopReason {
    /// The trigger is no longer to run here, and its task, if it has one, is still deferred.
    Released,
    TimedOut,
    /// Its task was cancelled, marked or cleared.
    Killed,
}

/// A trigger that has been handed to a process. Dropping this stops the trigger.
struct TriggerHandle {
    reports: mpsc::UnboundedReceiver<Value>,
    /// [`StopReason::Released`] applies unless this is set before the drop.
    stop_reason: Arc<OnceLock<StopReason>>,
}

impl Triggers {
    /// Must be called within a Tokio runtime. No process starts until the first trigger comes.
    pub fn start(airflow: Arc<Airflow>, task_api: TaskApi) -> Self {
        let (sender, arrivals) = mpsc::unbounded_channel();
        tokio::spawn(Group::first(airflow.clone(), task_api.clone(), arrivals).run());
        Self { airflow, task_api, arrivals: sender, next_id: AtomicU64::new(0) }
    }

    /// A trigger that `has_crashed` a process before gets one of its own.
    fn run_trigger(
        &self,
        purpose: Purpose,
        class: &str,
        details: Value,
        file: &AirflowFile,
        has_crashed: bool,
    ) -> TriggerHandle {
        let (sender, reports) = mpsc::unbounded_channel();
        let stop_reason = Arc::new(OnceLock::new());
        let member = HostedTrigger {
            purpose,
            class: class.to_owned(),
            details,
            file: AirflowFile { source: None, ..file.clone() },
            crashes: 0,
            reports: sender,
            stop_reason: stop_reason.clone(),
        };
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        if has_crashed {
            tokio::spawn(Group::alone(self.airflow.clone(), self.task_api.clone(), id, member).run());
        } else {
            _ = self.arrivals.send((id, member));
        }
        TriggerHandle { reports, stop_reason }
    }
}
