//! What the scheduler answers to a command.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::record::{Attempt, Pool, Run, RunKey, RunState};
use crate::time::Time;
use crate::{Name, RunId, WorkerId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Run(Box<Run>),
    Affected(Affected),
    Backfill(BackfillPlan),
    Pools(Vec<PoolUse>),
    Workers(Vec<WorkerUse>),
    Why(Vec<Reason>),
}

/// What a command changed or, in a dry run, would change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Touched")]
pub struct Affected {
    pub runs: usize,
    pub tasks: Vec<Name>,
    pub events: usize,
    /// Scheduled runs that were owed for times past: given up by a cancel, or to be made after an unpause.
    pub owed_runs: usize,
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackfillPlan {
    /// `None` in a dry run, or when there is nothing to do.
    pub id: Option<RunKey>,
    pub create: usize,
    pub rerun: usize,
    pub leave: usize,
    /// The first thousand dates.
    pub dates: Vec<BackfillDate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackfillDate {
    pub logical_date: Time,
    pub action: BackfillAction,
    /// The state of the run that it has already.
    pub state: Option<RunState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BackfillAction {
    Create,
    Rerun,
    Leave,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PoolUse {
    #[serde(flatten)]
    pub pool: Pool,
    pub used: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkerUse {
    pub worker: WorkerId,
    pub slots: u32,
    pub running: u32,
    pub queues: Vec<Name>,
}

/// One line of the answer to why something has not started or finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    pub run_id: Option<RunId>,
    pub task: Option<Name>,
    pub text: String,
    /// Set for a deferred task, of which the triggerer knows more.
    pub wait: Option<Attempt>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Invalid(String),
}

impl Refusal {
    pub fn no_dag<'a>(id: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self::NotFound(format!("there is no DAG {id:?}{}", crate::text::suggest(id, known)))
    }

    pub fn no_run(dag: &str, run_id: &str) -> Self {
        Self::NotFound(format!("DAG {dag} has no run {run_id:?}"))
    }
}
