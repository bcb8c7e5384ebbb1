//! What people ask of the scheduler.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::record::{Emission, EventSeq, Pool, RunState};
use crate::time::Time;
use crate::{DagId, DatasetName, JsonMap, Name, RunId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Trigger {
        dag: DagId,
        run: Trigger,
    },
    Pause {
        dag: DagId,
        paused: bool,
    },
    /// One run or, without `run_id`, all of a DAG's runs with its backlog.
    Cancel {
        dag: DagId,
        run_id: Option<RunId>,
        dry_run: bool,
    },
    CancelBackfill {
        dag: DagId,
        id: u64,
        dry_run: bool,
    },
    Clear {
        dag: DagId,
        run_id: RunId,
        clear: Clear,
    },
    /// `outlets` holds the rendered outlets of the instances that have templated ones, by label.
    Mark {
        dag: DagId,
        run_id: RunId,
        mark: Mark,
        outlets: BTreeMap<Name, Vec<Emission>>,
    },
    DeleteRun {
        dag: DagId,
        run_id: RunId,
    },
    DeleteDag {
        dag: DagId,
    },
    Backfill {
        dag: DagId,
        backfill: BackfillRequest,
    },
    Discard {
        dag: DagId,
        discard: Discard,
    },
    SetPool(Pool),
    DeletePool {
        name: Name,
    },
    ListPools,
    ListWorkers,
    Why {
        dag: DagId,
        run_id: Option<RunId>,
        task: Option<Name>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    pub run_id: Option<RunId>,
    pub logical_date: Option<Time>,
    pub partition: Option<Name>,
    pub conf: Option<JsonMap>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Clear {
    /// Tasks, groups or mapped instances (`load[3]`). Empty means all.
    pub tasks: Vec<Name>,
    pub upstream: bool,
    pub downstream: bool,
    pub only_failed: bool,
    /// Moves the run to the DAG's current version. With `false`, the tasks run the version that they ran before.
    pub latest_version: bool,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mark {
    /// `success` or `failed`.
    pub state: RunState,
    /// Empty means the whole run.
    #[serde(default)]
    pub tasks: Vec<Name>,
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackfillRequest {
    /// Logical dates, inclusive.
    pub from: Time,
    pub to: Time,
    pub reprocess: Reprocess,
    pub max_active_runs: u32,
    pub backwards: bool,
    pub conf: Option<JsonMap>,
    pub dry_run: bool,
}

/// Which finished runs a backfill runs again.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::EnumString, strum::Display, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reprocess {
    #[default]
    None,
    Failed,
    Completed,
}

/// Selects pending events. With nothing set, it selects them all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Discard {
    pub dataset: Option<DatasetName>,
    pub partition: Option<String>,
    pub seq: Option<EventSeq>,
    pub dry_run: bool,
}

/// The stored runs that a command must be given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recall<'a> {
    Nothing,
    Run {
        dag: &'a str,
        run_id: &'a str,
    },
    /// Those with a logical date in this inclusive range.
    Dates {
        dag: &'a str,
        from: Time,
        to: Time,
    },
}

impl Command {
    /// Whether it may share its batch with other inputs.
    pub fn joins_a_batch(&self) -> bool {
        matches!(self, Self::Trigger { .. } | Self::SetPool(_) | Self::ListPools | Self::ListWorkers)
    }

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

    pub fn recall(&self) -> Recall<'_> {
        match self {
            Self::Trigger { dag, run: Trigger { run_id: Some(run_id), .. } }
            | Self::Cancel { dag, run_id: Some(run_id), .. }
            | Self::Clear { dag, run_id, .. }
            | Self::Mark { dag, run_id, .. }
            | Self::DeleteRun { dag, run_id }
            | Self::Why { dag, run_id: Some(run_id), .. } => Recall::Run { dag, run_id },
            Self::Backfill { dag, backfill } => Recall::Dates { dag, from: backfill.from, to: backfill.to },
            _ => Recall::Nothing,
        }
    }
}
