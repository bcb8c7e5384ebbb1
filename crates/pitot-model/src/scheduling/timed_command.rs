//! How a command travels. Its sender always learns one of three things: that the command was carried out, that it was
//! not and never will be, or that nobody can say.

use serde::{Deserialize, Serialize};

use super::{Command, Refusal, Reply, Terms};
use crate::record::Author;
use crate::time::Time;

/// What the engine made of a command.
pub type CommandReply = Result<Reply, Refusal>;
/// What a command's sender is told.
pub type CommandAnswer = Result<CommandReply, CommandFailure>;

/// A command on its way to the scheduler.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TimedCommand {
    /// What the sender asks for.
    pub command: Command,
    /// Whom the audit trail names for it.
    pub author: Author,
    /// What must hold for it to be carried out.
    pub terms: Terms,
    /// The scheduler must not carry the command out after this time, since its sender may have given up.
    pub expires_at: Time,
}

/// Why a command has no reply. Each variant holds the cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum CommandFailure {
    /// The command has changed nothing, and never will.
    #[error("{0}; nothing was changed")]
    NotCarriedOut(String),
    /// The command may have been committed.
    #[error("{0}, so it is unknown whether the command was carried out")]
    OutcomeUnknown(String),
}

impl CommandFailure {
    /// No scheduler has received the command.
    pub fn no_scheduler() -> Self {
        Self::NotCarriedOut("no scheduler is answering".to_owned())
    }

    /// A scheduler may have received the command, but has not answered.
    pub fn no_answer() -> Self {
        Self::OutcomeUnknown("no scheduler is answering".to_owned())
    }
}
