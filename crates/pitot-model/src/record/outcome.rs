//! How an attempt at a task ends, and what it leaves behind.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::definition::Task;
use crate::text::{InvalidValue, check_json, check_name, check_output, note};
use crate::{JsonMap, limits};

/// How an attempt ended. Workers and the triggerer report in the same terms, so that one path ends a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The task has done its work.
    Success(Success),
    /// The task has chosen to skip itself.
    Skipped {
        /// Becomes the instance's note.
        reason: String,
    },
    /// This try failed. Another follows if the task has retries left.
    Failed {
        /// Becomes the instance's note.
        reason: String,
    },
    /// This try failed, and decides itself whether and when the next one follows.
    FailedWithAdvice {
        /// Becomes the instance's note.
        reason: String,
        /// The pause before the next try, if the task has retries left. With `None`, no try follows.
        retry_after: Option<std::time::Duration>,
    },
    /// A Python sensor is not met yet, and is to be run again later, within the same try.
    Rescheduled {
        /// When to run the sensor again.
        until: crate::time::Time,
    },
    /// The worker lacks something that every task of the DAG needs, such as its folder. The try has not begun, and is
    /// to be offered again soon.
    Postponed {
        /// What the worker lacks.
        reason: String,
    },
    /// The trigger of a deferred Python task has fired, and the task is to go on on a worker.
    Resumed,
    /// The wait's deadline passed, which ends the task for good. `unsure` is set when the last check was an error,
    /// which `soft_fail` must not hide.
    TimedOut {
        /// What the last check saw.
        last_seen: String,
        /// Whether the last check was an error.
        unsure: bool,
    },
    /// A `wait_command` ran its check, and is not met yet.
    NotYet {
        /// What the check saw.
        seen: String,
    },
    /// The task started something elsewhere, and the triggerer is to wait for its end. `output` says what.
    Deferred {
        /// Names what was started, for the triggerer to find.
        output: Value,
    },
    /// A mapped task cannot expand, since an upstream task has left no list.
    NothingToExpand,
    /// The items that a mapped task is to run for.
    Expanded {
        /// One instance is created for each.
        items: Vec<Value>,
    },
}

impl Outcome {
    /// Returns a failure whose reason is cut to the length of a note.
    pub fn failed(reason: impl ToString) -> Self {
        Self::Failed { reason: note(&reason.to_string()).into() }
    }

    /// Returns the outcome of an attempt that its worker could not finish. A `wait_command` goes on waiting and loses
    /// no try; any other task fails.
    pub fn interrupted(task: &Task, reason: &str) -> Self {
        if task.checks_on_a_worker() { Self::NotYet { seen: reason.to_owned() } } else { Self::failed(reason) }
    }

    /// Turns an outcome that is past the limits into a failure that says so.
    pub fn within_limits(self) -> Self {
        let verdict = match &self {
            Self::Success(success) => success.check(),
            Self::Expanded { items } => check_output("the list to expand", &Value::from(items.clone())),
            Self::Skipped { .. }
            | Self::Failed { .. }
            | Self::FailedWithAdvice { .. }
            | Self::Rescheduled { .. }
            | Self::Postponed { .. }
            | Self::Resumed
            | Self::NothingToExpand
            | Self::TimedOut { .. }
            | Self::NotYet { .. }
            | Self::Deferred { .. } => Ok(()),
        };
        verdict.map_or_else(Self::failed, |()| self)
    }
}

/// What a successful try leaves behind.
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
    /// Returns a success that has an output and nothing else.
    pub fn of(output: Value) -> Self {
        Self { output, ..Self::default() }
    }

    /// Refuses an output or an outlet's event that is past the limits.
    pub fn check(&self) -> Result<(), InvalidValue> {
        check_output("the task's output", &self.output)?;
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
    /// With `None`, the event gets the run's partition.
    pub partition: Option<String>,
    /// Becomes the event's `extra`.
    pub extra: JsonMap,
    /// Set if an Airflow task emits the event through aliases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub through: Option<Box<super::AliasRoute>>,
}
