//! What the roles say to each other. No message holds a secret.

use std::sync::Arc;

use pitot_model::cluster::{Epoch, MemberId};
use pitot_model::record::{
    Attempt, DeadLetter, ObjectNotification, Outcome, WaitGroup, WaitStatus, WatchStatus, WatchUpdate,
};
use pitot_model::scheduling::{Kill, Report};
use serde::{Deserialize, Serialize};

/// Something for the scheduler to commit. Committing one twice changes nothing more, except for a dead letter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Submission {
    Report(Report),
    /// How a wait ended. It does nothing once its triggerer's lease is over.
    Resolution {
        member_id: MemberId,
        attempt: Attempt,
        outcome: Outcome,
    },
    /// It does nothing once its epoch is over, since the watcher may have moved to another triggerer.
    WatchUpdate(Epoch, WatchUpdate),
    DeadLetter(DeadLetter),
}

/// Word to all who listen, sent after the commit that it tells of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// Notices may have been lost: read the store again.
    Resync,
    EventsStored,
    FeedGrew,
    /// A DAG, dataset, pool or problem has changed, though the feed has not grown.
    CatalogChanged,
    AlertsRaised,
    SecretsChanged,
    TokenRevoked,
    LeadIsFree,
    MembershipChanged,
    WatchesChanged,
    WaitsBegun(Arc<[Attempt]>),
    WaitsEnded(Arc<[Attempt]>),
    Kill(Kill),
    Landed(Arc<[ObjectNotification]>),
}

impl Notice {
    /// The most landings that a notice may list, which keeps it within a broker's message size.
    pub const LANDINGS: usize = 512;
    /// The same for waits. A triggerer that falls too many notices behind reads every wait again, so they are long.
    pub const WAITS: usize = 4_096;
}

/// A question for the triggerer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inquiry {
    Waits(Vec<Attempt>),
    /// The watchers of these datasets.
    Watches(Vec<pitot_model::DatasetName>),
    Groups,
    Search(WaitSearch),
}

/// Asks for the first `limit` waits after `after` that meet all that is given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitSearch {
    /// Part of what it seeks, last saw or failed with, in any case.
    pub text: Option<String>,
    pub source: Option<String>,
    pub place: Option<String>,
    pub after: Attempt,
    pub limit: usize,
}

impl Inquiry {
    /// The most entries that an inquiry may list, which keeps its answer within a broker's message size.
    pub const LISTED: usize = 100;
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub waits: Vec<WaitStatus>,
    pub watches: Vec<WatchStatus>,
    pub groups: Vec<WaitGroup>,
    pub found: Vec<Attempt>,
}
