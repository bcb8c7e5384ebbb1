//! What the requests of one server have in common.

use std::sync::Arc;

use pitot_bus::{Bus, Notice};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::event_index::EventIndex;
use crate::followed_logs::FollowedLogs;
use crate::shared_feed::SharedFeed;
use crate::turns::Turns;

/// The turns that a server's requests take, and what they remember so that none repeats the work of another.
#[derive(Default)]
pub struct Shared {
    pub(crate) turns: Turns,
    pub(crate) feed: SharedFeed,
    pub(crate) logs: FollowedLogs,
    pub(crate) event_index: EventIndex,
    /// Changes whenever a token may have been revoked.
    pub(crate) revocations: watch::Sender<()>,
}

impl Shared {
    /// Listens to the bus for all subscribers, until the result is dropped. A listener for each of them would be woken
    /// by every notice of any kind.
    pub(crate) fn listen(self: &Arc<Self>, bus: &Bus) -> JoinSet<()> {
        let mut listeners = JoinSet::new();
        let shared = self.clone();
        let mut notices = bus.notices();
        listeners.spawn(async move {
            loop {
                notices.until(|notice| *notice == Notice::TokenRevoked).await;
                shared.revocations.send_replace(());
            }
        });
        let shared = self.clone();
        let notices = bus.notices();
        listeners.spawn(async move { shared.feed.announce_growth(notices).await });
        listeners
    }
}
