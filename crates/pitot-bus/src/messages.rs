//! The notices and questions that the roles send each other. No message holds a secret.

use std::sync::Arc;

use pitot_model::DatasetName;
use pitot_model::record::{Attempt, ObjectNotification, WaitGroup, WaitStatus, WatchStatus};
use pitot_model::scheduling::Kill;
use serde::{Deserialize, Serialize};

/// A message to every listener, sent after the commit that it tells of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// Notices may have been lost, so the listener must read the store again.
    Resync,
    /// There are events for the scheduler to read.
    EventsStored,
    /// The feed has new entries.
    FeedGrew,
    /// A DAG, dataset, pool or problem has changed, though the feed has not grown.
    CatalogChanged,
    /// There are alerts for a worker to send.
    AlertsRaised,
    /// A connection or variable has been set or deleted.
    SecretsChanged,
    /// Servers must check the tokens of their open streams again.
    TokenRevoked,
    /// The leading scheduler has resigned, so a standby need not wait for the lease to end.
    LeadIsFree,
    /// A triggerer has joined or left.
    MembershipChanged,
    /// The linked Airflow has news, which the link need not wait for.
    AirflowChanged,
    /// A dataset's `watch` has been added, edited or removed.
    WatchesChanged,
    /// These task instances have been deferred, or these standalone waits created.
    WaitsBegun(Arc<[Attempt]>),
    /// These task instances are no longer deferred, or these standalone waits have ended.
    WaitsEnded(Arc<[Attempt]>),
    /// A worker must stop one of its attempts.
    Kill(Kill),
    /// A bucket has told of new objects.
    Landed(Arc<[ObjectNotification]>),
}

impl Notice {
    /// The most objects that a notice may list, which keeps it within a broker's message size.
    pub const OBJECTS: usize = 512;
    /// The most waits that a notice may list. The number is high because a triggerer that falls too many notices
    /// behind must read every wait again.
    pub const WAITS: usize = 4_096;
}

/// A question for the triggerer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inquiry {
    /// What have these waits last seen?
    Waits(Vec<Attempt>),
    /// How are the watchers of these datasets doing?
    Watches(Vec<DatasetName>),
    /// How many waits are there on each bucket, connection or host?
    Groups,
    /// Which waits fit this search?
    Search(WaitSearch),
}

/// Asks for the first waits that meet all the conditions that are given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitSearch {
    /// Part of what the wait seeks, last saw or failed with, in upper or lower case.
    pub text: Option<String>,
    /// The kind of source, such as `s3`.
    pub source: Option<String>,
    /// The bucket, connection or host.
    pub place: Option<String>,
    /// Whether to find only the waits whose latest check failed.
    #[serde(default)]
    pub only_failing: bool,
    /// Only waits that sort after this one are found.
    pub after: Attempt,
    /// The most waits to return.
    pub limit: usize,
}

impl Inquiry {
    /// The most entries that an inquiry may list, which keeps its answer within a broker's message size.
    pub const LISTED: usize = 100;
}

/// A triggerer's answer to an [`Inquiry`]. Only the field that the inquiry asks for is filled.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    /// The answer to [`Inquiry::Waits`].
    pub waits: Vec<WaitStatus>,
    /// The answer to [`Inquiry::Watches`].
    pub watches: Vec<WatchStatus>,
    /// The answer to [`Inquiry::Groups`].
    pub groups: Vec<WaitGroup>,
    /// The answer to [`Inquiry::Search`].
    pub found: Vec<Attempt>,
    /// Set in place of groups or a search's result, while the triggerer has not read all its waits from the store.
    #[serde(default)]
    pub is_still_reading: bool,
}
