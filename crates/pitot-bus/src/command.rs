//! How a command travels. Its sender always learns one of three things: that it was carried out, that it was not and
//! never will be, or that nobody can say.

use std::time::Duration;

use pitot_model::scheduling::{Command, Refusal, Reply};
use pitot_model::time::{self, Time};
use serde::{Deserialize, Serialize};

use crate::ANSWER_TIMEOUT;

/// The end of its sender's wait that is left for a command's commit and answer.
const TIME_TO_COMMIT: Duration = Duration::from_secs(5);

/// What the engine made of a command.
pub type CommandReply = Result<Reply, Refusal>;
pub type CommandAnswer = Result<CommandReply, CommandFailure>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimedCommand {
    pub command: Command,
    /// The scheduler must not carry it out after this time, since its sender may have given up.
    pub expires_at: Time,
}

impl TimedCommand {
    pub(crate) fn new(command: Command) -> Self {
        Self { command, expires_at: time::later(time::now(), ANSWER_TIMEOUT - TIME_TO_COMMIT) }
    }
}

/// Why a command has no reply. Each kind holds the cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum CommandFailure {
    #[error("{0}; nothing was changed")]
    NotCarriedOut(String),
    #[error("{0}, so it is unknown whether the command was carried out")]
    OutcomeUnknown(String),
}

impl CommandFailure {
    pub(crate) fn no_scheduler() -> Self {
        Self::NotCarriedOut("no scheduler is answering".to_owned())
    }

    pub(crate) fn no_answer() -> Self {
        Self::OutcomeUnknown("no scheduler is answering".to_owned())
    }
}
