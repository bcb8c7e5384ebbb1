//! The messages that a job's Python process sends to Pitot, one to a line.

use pitot_model::time::Time;
use pitot_model::timetable::PlannedRun;
use pitot_model::{DatasetName, JsonMap, Name};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::description::FileDescription;
use crate::task_api::TaskRequest;
use crate::{Deferral, Error, strict};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Message {
    /// The id of the process that leads the job's process group.
    Started(u32),
    Log(String),
    TaskRequest(TaskRequest),
    Report(Report),
    /// The job's exit code, or the negated number of the signal that killed it.
    Ended(i32),
}

impl Message {
    /// Fails on any unknown or missing key.
    pub fn parse(line: &str) -> Result<Self, Error> {
        let json: Value = pitot_model::json::parse(line).map_err(Error::unreadable)?;
        strict::parse(&json).map_err(Error::unreadable)
    }
}

/// A result of a job, or a step towards one.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Report {
    /// How a task ended. Any kind of job sends [`Ending::Crashed`].
    Outcome(Ending),
    /// How many instances a mapped task has. `None` means that an upstream task returned no list to map over.
    Instances(Option<u64>),
    /// A DAG file's own code has run. Any later request comes from Pitot's code that describes the file.
    Imported {},
    File(FileDescription),
    /// A task's template fields, as texts by name.
    Rendered(JsonMap),
    /// The `operator_extra_links` of a task that has run.
    Links(Vec<pitot_model::record::TaskLink>),
    /// The runs that a timetable has named.
    PlannedRuns(Vec<PlannedRun>),
    /// The heartbeat of a process that hosts triggers. `false` means that its event loop is blocked.
    Alive(bool),
    /// The trigger with this id blocks the event loop.
    BlockedBy(u64),
    /// A trigger has fired. Only Python reads `resume`, when the task goes on. A watcher's trigger sends its health
    /// instead, and a trigger that was told to stop sends null once it has.
    Fired {
        id: u64,
        resume: Value,
    },
}

/// How a task left Airflow's task runner.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Ending {
    Success {
        output: Value,
        events: Vec<OutletEvent>,
        skips: Vec<Name>,
        /// The direct downstream tasks that a branch chose. `None` means that the task is no branch.
        follows: Option<Vec<Name>>,
    },
    Skipped {
        reason: String,
    },
    Failed {
        reason: String,
        retry: bool,
        /// The seconds until the next try, if the task's retry policy chose them.
        delay: Option<f64>,
    },
    /// The job failed outside the part of the task runner that runs callbacks.
    Crashed {
        reason: String,
    },
    Rescheduled {
        until: Time,
    },
    Deferred(Box<Deferral>),
    /// The task waits for a person. Only Python reads `resume`, when the task goes on.
    AwaitsAnswer {
        request: Box<pitot_model::record::ApprovalRequest>,
        resume: JsonMap,
    },
}

/// A dataset event that a successful task emits.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OutletEvent {
    pub dataset: DatasetName,
    pub partition: Option<String>,
    pub extra: JsonMap,
    /// Python sends this key only for an event through aliases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub through: Option<Box<pitot_model::record::AliasRoute>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_or_missing_key_is_refused() {
        let failed = r#"{"report": {"outcome": {"failed": {"reason": "r", "retry": true, "delay": null}}}}"#;
        let trigger = r#"{"task_request": {"trigger": {"dag": "d", "reset": false,
            "run": {"run_id": null, "logical_date": null, "partition": null, "conf": {"any key": 1}}}}}"#;
        for line in [failed, trigger, r#"{"report": {"imported": {}}}"#, r#"{"task_request": {"variable_keys": {}}}"#] {
            assert!(Message::parse(line).is_ok(), "{line}");
        }

        for (line, key) in [
            (failed.replace("delay", "dealy"), "dealy"),
            (failed.replace(r#", "delay": null"#, ""), "delay"),
            (failed.replace("outcome", "outcom"), "outcom"),
            (trigger.replace("conf", "config"), "config"),
            (trigger.replace(r#""partition": null,"#, ""), "partition"),
        ] {
            let Err(error) = Message::parse(&line) else { panic!("{line} was accepted") };
            assert!(error.to_string().contains(key), "{error}");
        }
    }
}
