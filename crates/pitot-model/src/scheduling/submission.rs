//! What the other roles send to the scheduler to be committed.

use serde::{Deserialize, Serialize};

use super::Report;
use crate::cluster::{Epoch, MemberId};
use crate::record::{Attempt, DeadLetter, Outcome, WatchUpdate};

/// Something for the scheduler to commit. Committing one twice changes nothing more, except for a dead letter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Submission {
    /// A worker's heartbeat, or the start or end of one of its attempts.
    Report(Report),
    /// How a wait ended. The scheduler ignores it once the triggerer's lease is over.
    Resolution {
        /// The triggerer that sends it.
        member_id: MemberId,
        /// The wait that has ended.
        attempt: Attempt,
        /// Whether the wait was met, timed out or failed.
        outcome: Outcome,
    },
    /// What a watcher has found. The scheduler ignores it once its epoch is over, since the watcher may have moved to
    /// another triggerer.
    WatchUpdate(Epoch, WatchUpdate),
    /// Input that could not be used.
    DeadLetter(DeadLetter),
}
