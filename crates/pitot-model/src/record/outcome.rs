use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::definition::Task;
use crate::text::{check_json, check_name, note};
use crate::{JsonMap, limits};

/// How an attempt ended. Workers and the triggerer report in the same terms, so that one path ends a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Success(Success),
    Skipped {
        reason: String,
    },
    /// This try failed. Another follows if the task has retries left.
    Failed {
        reason: String,
    },
    /// This try failed, and has its own say on the next: none, or one after `retry_after` if it has retries left.
    FailedWithAdvice {
        reason: String,
        retry_after: Option<std::time::Duration>,
    },
    /// A Python sensor is not met yet, and is to be run again then, within the same try.
    Rescheduled {
        until: crate::time::Time,
    },
    /// The worker lacks something that every task of the DAG needs, such as its folder. The try has not begun, and is
    /// to be offered again soon.
    Postponed {
        reason: String,
    },
    /// The trigger of a deferred Python task has fired, and the task is to go on on a worker.
    Resumed,
    /// The wait's deadline passed, which ends the task for good. `unsure` is set when the last check was an error,
    /// which `soft_fail` must not hide.
    TimedOut {
        last_seen: String,
        unsure: bool,
    },
    /// A `wait_command` ran its check, and is not met yet.
    NotYet {
        seen: String,
    },
    /// The task started something elsewhere, and the triggerer is to wait for its end. `output` says what.
    Deferred {
        output: Value,
    },
    /// The items that a mapped task is to run for.
    Expanded {
        items: Vec<Value>,
    },
}

impl Outcome {
    pub fn failed(reason: impl ToString) -> Self {
        Self::Failed { reason: note(&reason.to_string()).into() }
    }

    /// The outcome of an attempt that its worker could not see through. A wait outlives that, at the cost of no try.
    pub fn interrupted(task: &Task, reason: &str) -> Self {
        if task.checks_on_a_worker() { Self::NotYet { seen: reason.to_owned() } } else { Self::failed(reason) }
    }

    /// Turns an outcome that is past the limits into a failure that says so.
    pub fn within_limits(self) -> Self {
        let verdict = match &self {
            Self::Success(success) => success.check(),
            Self::Expanded { items } => {
                check_json("the list to expand", &Value::from(items.clone()), limits::OUTPUT_BYTES)
            }
            _ => Ok(()),
        };
        verdict.map_or_else(Self::failed, |()| self)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Success {
    /// The task's XCom.
    pub output: Value,
    /// One for each of the task's outlets; empty when none of them has anything to add.
    pub outlets: Vec<Emission>,
    /// The task's events, each with its dataset, where it names them itself. They replace those of its outlets.
    pub events: Option<Vec<(crate::DatasetName, Emission)>>,
    /// The tasks that it has chosen to skip.
    pub skips: Vec<crate::Name>,
}

impl Success {
    pub fn of(output: Value) -> Self {
        Self { output, ..Self::default() }
    }

    pub fn check(&self) -> Result<(), String> {
        check_json("the task's output", &self.output, limits::OUTPUT_BYTES)?;
        for (dataset, _) in self.events.iter().flatten() {
            check_name("an outlet's dataset", dataset, limits::EVENT_FIELD_BYTES)?;
        }
        let emissions = self.outlets.iter().chain(self.events.iter().flatten().map(|(_, emission)| emission));
        for partition in emissions.clone().filter_map(|outlet| outlet.partition.as_deref()) {
            check_name("an outlet's partition", partition, limits::EVENT_FIELD_BYTES)?;
        }
        let extras = Value::from_iter(emissions.map(|outlet| outlet.extra.clone()));
        check_json("the extra of the task's outlets", &extras, limits::EXTRA_BYTES)
    }
}

/// The rendered parts of an outlet's event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Emission {
    pub partition: Option<String>,
    pub extra: JsonMap,
}
