//! What the keeper and the generations say to each other.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::exec::Binary;
use super::site::Site;
use crate::output::with_causes;

/// Releases restart into each other only if they agree on this number. Raise it with any change that an earlier release
/// cannot read: in this file, in the keeper's `Memory`, or in the messages on the bus.
pub const PROTOCOL: u32 = 1;
const MAX_CAUSE_CHARACTERS: usize = 4_000;

/// The first message to a new generation. The listening socket comes with it.
#[derive(Serialize, Deserialize)]
pub struct Inheritance {
    pub protocol: u32,
    /// Where the generation that it follows runs.
    pub site: Site,
    /// The part of the state folder that the keeper has locked.
    pub own_folder: OsString,
    /// The limit of open files with which Pitot was started, if it has been raised.
    pub file_limit: Option<u64>,
    pub worker_id: String,
}

/// What the keeper tells a generation.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// A new generation may start its roles.
    Lead,
    /// Take no more tasks, and report the slots that are held from now on.
    PauseWorker,
    /// Pause the worker, and stop the scheduler and the triggerer. The answer is [`Stage::SteppedDown`].
    StepDown,
    /// Stop every role, but keep the port. The answer is [`Stage::SteppedDown`].
    Halt,
    /// The new generation has failed, so start the roles again. The answer is [`Stage::Serving`].
    Resume { worker_id: String },
    /// Leave the port, and end with the last task. The answer is [`Stage::Retired`].
    Retire,
    /// Reach the scheduler over the socket that comes with this.
    ForwardBus,
    /// Serve an earlier generation over the socket that comes with this.
    ServeBus,
    /// Earlier generations hold this many of the worker's slots.
    SlotsHeld(u32),
    /// Pitot is stopping, so the grace period of the running tasks begins.
    Drain,
    /// End that grace period.
    KillTasks,
    /// No other generation needs the scheduler any more, so end once the worker has drained.
    Stop,
}

/// What a generation tells the keeper.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Reached(Stage),
    /// A new generation says what it is, just before it reports that it serves. Its listening socket comes with this.
    Introduction {
        site: Site,
        binary: Option<Binary>,
        version: String,
    },
    SlotsHeld(u32),
    /// The generation's own process has had a signal to stop.
    StopAsked,
    Failed(String),
}

impl Report {
    pub fn failed(error: &anyhow::Error) -> Self {
        Self::Failed(with_causes(error).chars().take(MAX_CAUSE_CHARACTERS).collect())
    }
}

/// How far a generation has come.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Starting,
    /// It can start its roles beside the running tasks.
    Prepared,
    /// It can start only once nothing else runs, for the reason given.
    NeedsDrain(String),
    Serving,
    SteppedDown,
    Retired,
}
