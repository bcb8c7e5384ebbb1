//! The settings of an Airflow file that decide which tasks a run has, when it stops early, and what follows its end.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::text::Template;
use crate::time::Time;

/// The rules for every run of a DAG.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunRules {
    /// Whether the first task that fails for good stops all others, except teardowns.
    pub fail_fast: bool,
    /// The DAG is paused once this many of its latest runs have all failed.
    pub pause_after_failures: Option<NonZeroU32>,
    /// The deadlines, in the order in which the file lists them.
    pub deadlines: Vec<Deadline>,
    /// The ways of starting a run that the file's `allowed_run_types` leaves out.
    pub forbidden: Vec<RunRequest>,
}

impl RunRules {
    /// Whether no rule is set.
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Refuses a request that `allowed_run_types` leaves out.
    pub fn check(&self, request: RunRequest) -> Result<(), ForbiddenRun> {
        if self.forbidden.contains(&request) { Err(ForbiddenRun(request)) } else { Ok(()) }
    }
}

/// A way to ask for a run. The names are those of Airflow's run types.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunRequest {
    /// A person or an API client triggers the run.
    Manual,
    /// Another DAG's task triggers the run.
    OperatorTriggered,
    /// A backfill makes the run.
    Backfill,
}

/// The DAG does not allow such a run.
#[derive(Debug, thiserror::Error)]
#[error("the DAG's allowed_run_types do not include {0}")]
pub struct ForbiddenRun(RunRequest);

/// A time by which a run must have succeeded, or else a callback of its file runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deadline {
    /// The time from which the deadline counts.
    pub from: DeadlineBase,
    /// How long after that time the deadline is. It may be negative.
    pub milliseconds: i64,
}

/// The time from which a [`Deadline`] counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeadlineBase {
    /// The run's logical date.
    LogicalDate,
    /// The time when the run was made.
    QueuedAt,
    /// The same time for every run.
    Fixed(Time),
    /// The time when the run was made, plus the average length of the latest runs that succeeded.
    AverageRuntime {
        /// How many runs the average covers at most.
        max_runs: usize,
        /// With fewer runs than this, there is no deadline.
        min_runs: usize,
    },
}

/// The rules for one task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskRules {
    /// A run with an earlier logical date does not have the task, unless it is a backfill's.
    pub start_date: Option<Time>,
    /// A run with a later logical date does not have the task, unless it is a backfill's.
    pub end_date: Option<Time>,
    /// The tasks whose outputs a mapped task expands over, as indexes into `Dag::tasks`. Each must succeed, whatever
    /// the trigger rule.
    pub expands_over: Vec<u32>,
    /// What is cleared in another DAG whenever this task is.
    pub also_clears: Option<ClearTarget>,
}

impl TaskRules {
    /// Whether no rule is set.
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Whether `logical_date` lies within the task's dates.
    pub fn covers(&self, logical_date: Time) -> bool {
        self.start_date.is_none_or(|start| start <= logical_date) && self.end_date.is_none_or(|end| logical_date <= end)
    }
}

/// The tasks of another DAG that an `ExternalTaskMarker` or a `SubDagOperator` stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClearTarget {
    /// The other DAG's id.
    pub dag: Template,
    /// The task that is cleared with all its downstream tasks. `None` means the whole run.
    pub task: Option<Template>,
    /// The other run's logical date. `None` means the date of the task's own run.
    pub logical_date: Option<Template>,
    /// Through how many DAGs in a row a clear that starts here may pass.
    pub max_depth: u32,
}
