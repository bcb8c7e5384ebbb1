//! What the scheduler answers to a command.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::record::{Attempt, Pool, Run, RunKey, RunState};
use crate::time::Time;
use crate::{DagId, Name, RunId, WorkerId};

/// The result of a command that the scheduler has accepted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The run that a trigger has created.
    Run(Box<Run>),
    /// What a command changed.
    Affected(Affected),
    /// What a backfill does with each date.
    Backfill(BackfillPlan),
    /// The pools, with the slots in use.
    Pools(Vec<PoolUse>),
    /// The workers that are alive.
    Workers(Vec<WorkerUse>),
    /// Why something has not started or finished.
    Why(Vec<Reason>),
}

impl Reply {
    /// Whether the command was carried out, and was neither a question nor a dry run.
    pub fn follows_a_change(&self) -> bool {
        match self {
            Self::Run(_) => true,
            Self::Affected(affected) => !affected.dry_run,
            Self::Backfill(plan) => plan.id.is_some(),
            Self::Pools(_) | Self::Workers(_) | Self::Why(_) => false,
        }
    }
}

/// What a command changed or, in a dry run, would change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Touched")]
pub struct Affected {
    /// The number of runs.
    pub runs: usize,
    /// The task instances, such as `load` or `load[3]`.
    pub tasks: Vec<Name>,
    /// The other tasks that a mark lets run, as far as their trigger rules allow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also_run: Vec<Name>,
    /// The tasks that leave a cleared run, because its DAG's latest version lacks them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<Name>,
    /// The number of events.
    pub events: usize,
    /// Scheduled runs that were owed for times past: given up by a cancel, or to be made after an unpause.
    pub owed_runs: usize,
    /// Whether this was a dry run, in which nothing changed.
    pub dry_run: bool,
    /// Set by a dry run. A request with this in its `If-Match` touches nothing that the dry run did not show.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
}

/// What a backfill does with the dates in its range.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackfillPlan {
    /// `None` in a dry run, or when there is nothing to do.
    pub id: Option<RunKey>,
    /// The number of dates that get a new run.
    pub create: usize,
    /// The number of dates whose run is run again.
    pub rerun: usize,
    /// The number of dates whose run is left as it is.
    pub leave: usize,
    /// The first thousand dates.
    pub dates: Vec<BackfillDate>,
    /// The DAG's time zone.
    pub timezone: String,
    /// Whether the DAG is paused, so that the runs stay queued.
    pub paused: bool,
    /// Set by a dry run. A request with this in its `If-Match` follows this very plan, or is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
}

/// What a backfill does with one date.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackfillDate {
    /// The scheduled time.
    pub logical_date: Time,
    /// What happens for that time.
    pub action: BackfillAction,
    /// The state of the run that it has already.
    pub state: Option<RunState>,
}

/// What a backfill can do with a date.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BackfillAction {
    /// A new run is created.
    Create,
    /// The existing run is run again.
    Rerun,
    /// The existing run is left as it is.
    Leave,
}

/// A pool, and how much of it is in use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PoolUse {
    /// The pool's settings.
    #[serde(flatten)]
    pub pool: Pool,
    /// The number of slots that tasks hold now.
    pub used: u32,
    /// Changes with the pool's settings. Give it as `If-Match`, so that an edit undoes nobody else's.
    pub version: String,
}

/// A worker that is alive, and how busy it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkerUse {
    /// The worker's id, which changes when it restarts.
    pub worker: WorkerId,
    /// How many tasks it can run at once.
    pub slots: u32,
    /// How many tasks it has now.
    pub running: u32,
    /// The queues that it serves.
    pub queues: Vec<Name>,
}

/// One line of the answer to why something has not started or finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reason {
    /// The run that the line is about. It is `None` for the DAG as a whole.
    pub run_id: Option<RunId>,
    /// The task that the line is about. It is `None` for a whole run or DAG.
    pub task: Option<Name>,
    /// The explanation, for people to read.
    pub text: String,
    /// Set for a deferred task, of which the triggerer knows more.
    pub wait: Option<Attempt>,
    /// Set for a task whose pool is full. It is kept out of `text`, since not everybody may see every DAG.
    #[serde(default)]
    pub holders: Holders,
    /// Set if the line stands for others that were left out.
    #[serde(default)]
    pub more: Option<More>,
}

/// The instances that hold the slots of a pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Holders {
    /// The DAG and the label of the first few.
    pub first: Vec<(DagId, Name)>,
    /// How many there are in all.
    pub count: usize,
}

/// Says where to find what an answer has left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "see", rename_all = "snake_case")]
pub enum More {
    /// The events that are pending for a DAG.
    PendingEvents {
        /// The id of the DAG.
        dag: DagId,
    },
    /// The runs of a DAG.
    Runs {
        /// The id of the DAG.
        dag: DagId,
    },
    /// The tasks of a run.
    Tasks {
        /// The id of the run's DAG.
        dag: DagId,
        /// The id of the run.
        run_id: RunId,
    },
    /// The answer to why a DAG has not run.
    Why {
        /// The id of the DAG.
        dag: DagId,
    },
}

impl Reason {
    /// Returns a reason that concerns no particular run or task.
    pub fn general(text: String) -> Self {
        Self { text, ..Self::default() }
    }

    /// Returns the whole explanation. It names only those holders of a pool whose DAG passes `may_name`.
    pub fn full_text(&self, may_name: impl Fn(&DagId) -> bool) -> String {
        let named = self.holders.first.iter().filter(|(dag, _)| may_name(dag));
        let named = Vec::from_iter(named.map(|(dag, label)| format!("{dag}/{label}")));
        match (named.join(", "), self.holders.count - named.len()) {
            (names, _) if names.is_empty() => self.text.clone(),
            (names, 0) => format!("{}, held by {names}", self.text),
            (names, others) => format!("{}, held by {names}, and {others} more tasks", self.text),
        }
    }
}

/// Why the scheduler did not carry out a command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// Something that the command names does not exist.
    #[error("{0}")]
    NotFound(String),
    /// The present state does not allow the command.
    #[error("{0}")]
    Conflict(String),
    /// What the command would change is no longer as its sender saw it.
    #[error("{0}")]
    Changed(String),
    /// A trigger names a run id that is taken. A caller that has sent the same trigger twice may treat this as success.
    #[error("DAG {dag} already has a run {run_id:?}")]
    RunExists {
        /// The DAG that was triggered.
        dag: DagId,
        /// The id that one of its runs has already.
        run_id: RunId,
    },
    /// The command is wrong in itself.
    #[error("{0}")]
    Invalid(String),
}

impl Refusal {
    /// Refuses a command that has failed a check, with the message of that check's error.
    pub fn invalid(cause: impl std::error::Error) -> Self {
        Self::Invalid(cause.to_string())
    }

    /// Says that a DAG does not exist, and suggests the nearest of the `known` ids.
    pub fn no_dag<'a>(id: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        Self::NotFound(format!("there is no DAG {id:?}{}", crate::text::suggest(id, known)))
    }

    /// Says that a DAG may be in a file that is still loading. Returns `None` if no file is.
    pub fn no_dag_yet(id: &str, projects: &[crate::record::ProjectStatus]) -> Option<Self> {
        let loading = projects.iter().find_map(|project| project.describe_loading())?;
        Some(Self::NotFound(format!("DAG {id:?} has not been loaded so far: {loading}")))
    }

    /// Says that a command would no longer do what its dry run showed.
    pub fn changed_since_preview() -> Self {
        Self::Changed("this would no longer do what its preview showed, so nothing was changed".to_owned())
    }

    /// Says that a DAG has no run with this id.
    pub fn no_run(dag: &str, run_id: &str) -> Self {
        Self::NotFound(format!("DAG {dag} has no run {run_id:?}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_taken_run_id_is_told_from_other_conflicts_after_sending() {
        let refusal = Refusal::RunExists { dag: "load".into(), run_id: "mine".into() };
        assert_eq!(refusal.to_string(), r#"DAG load already has a run "mine""#);
        let sent = serde_json::to_string(&refusal).unwrap();
        assert_eq!(serde_json::from_str::<Refusal>(&sent).unwrap(), refusal);
    }
}
