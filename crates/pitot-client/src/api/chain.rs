//! The chain of events and runs that one event or run is a part of.

use pitot_model::record::{EventView, RunState};
use pitot_model::{DagId, RunId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Fate;

/// What led to an event or a run, and what came of it. Each side is a tree, in which a step's branches follow it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Chain {
    /// What led to it: the events that a run claimed or waited for, and the run or the original behind an event.
    pub upstream: Vec<ChainStep>,
    /// What came of it: the events that a run produced, and the fates and replays of an event.
    pub downstream: Vec<ChainStep>,
}

/// One step of a chain. Exactly one of `event`, `producer` and `fate` is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ChainStep {
    /// How many steps lie between it and the start.
    pub depth: u32,
    /// An event. Its `extra` holds only `key`, which names a watcher's file.
    pub event: Option<EventView>,
    /// Upstream, the run that produced the event before.
    pub producer: Option<ProducingRun>,
    /// Downstream, what became of the event before.
    pub fate: Option<Fate>,
    /// Whether the step has branches that are left out. Its own chain has them.
    pub is_cut: bool,
}

/// The run whose outlet emitted an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProducingRun {
    /// The run's DAG.
    pub dag: DagId,
    /// The run's id.
    pub run_id: RunId,
    /// The run's state now. Null if the run has been deleted, or the caller may not read it.
    pub state: Option<RunState>,
    /// How many task instances have failed in the run, if it has succeeded all the same. Left out when it is 0.
    #[serde(default, skip_serializing_if = "super::is_zero")]
    pub failed_tasks: u64,
}
