//! Task instances: when they start, how they reach a worker or the triggerer, and how they end.

mod active_run;
mod assignment;
mod endings;
mod progress;
pub(crate) mod retry;

use std::collections::VecDeque;

use pitot_model::record::{InstanceIndex, RunKey};

pub(crate) use active_run::ActiveRun;

/// The task instances whose trigger rules must be checked again. They are queued and not checked at once, so that a
/// long chain of tasks needs no deep recursion.
pub(crate) type EvaluationQueue = VecDeque<(RunKey, InstanceIndex)>;
