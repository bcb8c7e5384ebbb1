//! What people ask of the scheduler.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LinkStep;
use crate::record::{Attempt, Backfill, Emission, EventSeq, Outcome, Pool, RunState};
use crate::time::{Interval, Time};
use crate::{DagId, DatasetName, JsonMap, Name, RunId};

/// A request that the scheduler answers with a [`super::Reply`] or a [`super::Refusal`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Creates a manual run.
    Trigger {
        /// The DAG to run.
        dag: DagId,
        /// The new run's id, date and `conf`.
        run: Trigger,
    },
    /// Pauses or unpauses a DAG.
    Pause {
        /// The DAG to change.
        dag: DagId,
        /// `false` unpauses.
        paused: bool,
    },
    /// Begins to move a DAG from the linked Airflow to Pitot.
    Adopt {
        /// The DAG to move.
        dag: DagId,
    },
    /// Begins to hand a DAG back to the linked Airflow.
    Release {
        /// The DAG to move.
        dag: DagId,
    },
    /// Tells the engine what the link to Airflow has found or done.
    Link(LinkStep),
    /// Cancels one run or, without `run_id`, all of a DAG's runs with its backlog.
    Cancel {
        /// The DAG whose work is cancelled.
        dag: DagId,
        /// The one run to cancel.
        run_id: Option<RunId>,
        /// Whether to only report what would be cancelled.
        dry_run: bool,
    },
    /// Cancels the unfinished runs of one backfill.
    CancelBackfill {
        /// The DAG that is being backfilled.
        dag: DagId,
        /// The backfill's id.
        id: u64,
        /// Whether to only report what would be cancelled.
        dry_run: bool,
    },
    /// Makes tasks of a run run again.
    Clear {
        /// The DAG of the run.
        dag: DagId,
        /// The run whose tasks are cleared.
        run_id: RunId,
        /// Which tasks to clear.
        clear: Clear,
    },
    /// Sets the state of a run, or of some of its tasks, without running them.
    Mark {
        /// The DAG of the run.
        dag: DagId,
        /// The run that is marked, or whose tasks are.
        run_id: RunId,
        /// The state, and the tasks that get it.
        mark: Mark,
        /// The rendered outlets of the instances that have templated ones, by label.
        outlets: BTreeMap<Name, Vec<Emission>>,
    },
    /// Ends a task's wait for a person.
    Decide {
        /// The DAG of the run.
        dag: DagId,
        /// The run that the task belongs to.
        run_id: RunId,
        /// The task, and what the person has decided.
        decision: Box<GivenAnswer>,
    },
    /// Deletes a run with its logs and outputs.
    DeleteRun {
        /// The DAG of the run.
        dag: DagId,
        /// The run to delete.
        run_id: RunId,
        /// Whether to only report what would be deleted.
        dry_run: bool,
    },
    /// Deletes a DAG's record and all its runs.
    DeleteDag {
        /// The DAG to delete.
        dag: DagId,
    },
    /// Creates runs for a range of scheduled times.
    Backfill {
        /// The DAG to run.
        dag: DagId,
        /// The range, and how to run it.
        backfill: BackfillRequest,
    },
    /// Drops pending events.
    Discard {
        /// The DAG for which they are dropped. Other DAGs keep them.
        dag: DagId,
        /// Which events to drop.
        discard: Discard,
    },
    /// Creates a pool, or replaces the one with the same name.
    SetPool(Pool),
    /// Deletes a pool other than the default one.
    DeletePool {
        /// The pool's name.
        name: Name,
    },
    /// Asks for the pools, with the slots in use.
    ListPools,
    /// Asks for the workers that are alive.
    ListWorkers,
    /// Asks why something has not started or finished.
    Why {
        /// The DAG to explain.
        dag: DagId,
        /// Narrows the answer to one run.
        run_id: Option<RunId>,
        /// Narrows the answer to one task.
        task: Option<Name>,
    },
}

/// What may be chosen about a manual run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    /// With `None`, the scheduler makes up an id.
    pub run_id: Option<RunId>,
    /// With `None`, the date comes from the partition or from the present time.
    pub logical_date: Option<Time>,
    /// The partition that the run works on.
    pub partition: Option<Name>,
    /// Values that override the DAG's params.
    pub conf: Option<JsonMap>,
    /// Set for the run of a sub-DAG, which has its parent run's interval, and its id even if that is a reserved one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent_interval: Option<Interval>,
}

/// Selects the tasks of a run that are to run again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Clear {
    /// Tasks, groups or mapped instances (`load[3]`). Empty means all.
    pub tasks: Vec<Name>,
    /// Also clears the tasks upstream of the named ones.
    pub upstream: bool,
    /// Also clears the tasks downstream of the named ones.
    pub downstream: bool,
    /// Clears only the selected tasks that have failed, or that a stop of the run cut short.
    pub only_failed: bool,
    /// Moves the run to the DAG's current version. With `false`, the tasks run the version that they ran before.
    pub latest_version: bool,
    /// Reports what would be cleared, and changes nothing.
    pub dry_run: bool,
}

impl Default for Clear {
    fn default() -> Self {
        Self {
            tasks: Vec::new(),
            upstream: false,
            downstream: false,
            only_failed: false,
            latest_version: true,
            dry_run: false,
        }
    }
}

/// Sets the state of a run, or of some of its tasks, without running them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mark {
    /// `success` or `failed`.
    pub state: RunState,
    /// Empty means the whole run.
    #[serde(default)]
    pub tasks: Vec<Name>,
    /// Reports what would be marked, and changes nothing.
    #[serde(default)]
    pub dry_run: bool,
}

/// A person's answer to a task that waits for one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GivenAnswer {
    /// The label of the task instance.
    pub task: Name,
    /// The wait that was answered. The decision is refused if that wait has ended.
    pub attempt: Attempt,
    /// The options that the person chose.
    pub chosen: Vec<String>,
    /// What a Python task finds in the place of its output when it goes on.
    pub kept: Option<serde_json::Value>,
    /// How the wait ends.
    pub outcome: Outcome,
}

/// A range of scheduled times to run, and how to run them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackfillRequest {
    /// The first logical date, inclusive.
    pub from: Time,
    /// The last logical date, inclusive.
    pub to: Time,
    /// What to do with dates that already have a finished run.
    pub reprocess: Reprocess,
    /// How many of the backfill's runs may be running at once.
    pub max_active_runs: u32,
    /// Whether the latest date runs first.
    pub backwards: bool,
    /// Values that override the DAG's params in these runs.
    pub conf: Option<JsonMap>,
    /// Whether to only report the plan.
    pub dry_run: bool,
}

impl BackfillRequest {
    /// Returns what each run of the backfill with this id records of it.
    pub fn as_backfill(&self, id: u64) -> Backfill {
        Backfill { id, max_active_runs: self.max_active_runs, backwards: self.backwards }
    }
}

/// Which finished runs a backfill runs again.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::EnumString, strum::Display, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reprocess {
    /// No finished run is run again.
    #[default]
    None,
    /// Failed runs are run again.
    Failed,
    /// Both failed and successful runs are run again.
    Completed,
}

/// Selects pending events. With nothing set, it selects them all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Discard {
    /// Selects only the events of this dataset.
    pub dataset: Option<DatasetName>,
    /// Selects only the events of this partition.
    pub partition: Option<String>,
    /// Selects only the event with this number.
    pub seq: Option<EventSeq>,
    /// Selects only the events with these numbers.
    pub seqs: Option<BTreeSet<EventSeq>>,
    /// Reports what would be dropped, and changes nothing.
    pub dry_run: bool,
}

/// The runs that must be read from the store before the engine can carry out a command, since it holds no finished
/// runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recall<'a> {
    /// The command needs no stored run.
    Nothing,
    /// One run, if it exists.
    Run {
        /// The id of the run's DAG.
        dag: &'a str,
        /// The run's id.
        run_id: &'a str,
    },
    /// Those with a logical date in this inclusive range.
    Dates {
        /// The id of the runs' DAG.
        dag: &'a str,
        /// The first logical date.
        from: Time,
        /// The last logical date.
        to: Time,
    },
}

impl Command {
    /// Whether the command may share its batch with other inputs.
    pub fn joins_a_batch(&self) -> bool {
        matches!(self, Self::Trigger { .. } | Self::SetPool(_) | Self::ListPools | Self::ListWorkers)
    }

    /// Whether the command is a query, which changes nothing.
    pub fn only_reads(&self) -> bool {
        matches!(self, Self::Why { .. } | Self::ListPools | Self::ListWorkers)
    }

    /// The DAG whose file must be read again first, so that the command acts on what was saved just before it.
    pub fn dag_to_reload(&self) -> Option<&DagId> {
        match self {
            Self::Clear { dag, clear, .. } if clear.latest_version => Some(dag),
            _ => None,
        }
    }

    /// Returns the DAG that the command is about, if it is about just one.
    pub fn dag(&self) -> Option<&DagId> {
        match self {
            Self::Trigger { dag, .. }
            | Self::Pause { dag, .. }
            | Self::Adopt { dag }
            | Self::Release { dag }
            | Self::Cancel { dag, .. }
            | Self::CancelBackfill { dag, .. }
            | Self::Clear { dag, .. }
            | Self::Mark { dag, .. }
            | Self::Decide { dag, .. }
            | Self::DeleteRun { dag, .. }
            | Self::DeleteDag { dag }
            | Self::Backfill { dag, .. }
            | Self::Discard { dag, .. }
            | Self::Why { dag, .. }
            | Self::Link(
                LinkStep::Gone { dag, .. }
                | LinkStep::Refused { dag, .. }
                | LinkStep::Reconciled { dag, .. }
                | LinkStep::Adopted { dag, .. }
                | LinkStep::Released(dag),
            ) => Some(dag),
            Self::Link(LinkStep::Copy(copy)) => Some(&copy.dag_id),
            Self::Link(LinkStep::Seen(_) | LinkStep::Outline(_))
            | Self::SetPool(_)
            | Self::DeletePool { .. }
            | Self::ListPools
            | Self::ListWorkers => None,
        }
    }

    /// Returns which stored runs the engine must be given with this command.
    pub fn recall(&self) -> Recall<'_> {
        match self {
            Self::Trigger { dag, run: Trigger { run_id: Some(run_id), .. } }
            | Self::Cancel { dag, run_id: Some(run_id), .. }
            | Self::Clear { dag, run_id, .. }
            | Self::Mark { dag, run_id, .. }
            | Self::DeleteRun { dag, run_id, .. }
            | Self::Link(LinkStep::Gone { dag, run_id } | LinkStep::Refused { dag, run_id, .. })
            | Self::Why { dag, run_id: Some(run_id), .. } => Recall::Run { dag, run_id },
            Self::Link(LinkStep::Copy(copy)) => Recall::Run { dag: &copy.dag_id, run_id: &copy.run_id },
            Self::Backfill { dag, backfill } => Recall::Dates { dag, from: backfill.from, to: backfill.to },
            Self::Trigger { run: Trigger { run_id: None, .. }, .. }
            | Self::Cancel { run_id: None, .. }
            | Self::Why { run_id: None, .. }
            | Self::Pause { .. }
            | Self::Adopt { .. }
            | Self::Release { .. }
            | Self::Link(_)
            | Self::Decide { .. }
            | Self::CancelBackfill { .. }
            | Self::DeleteDag { .. }
            | Self::Discard { .. }
            | Self::SetPool(_)
            | Self::DeletePool { .. }
            | Self::ListPools
            | Self::ListWorkers => Recall::Nothing,
        }
    }
}
