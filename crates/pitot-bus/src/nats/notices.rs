//! Notices between processes. Core NATS may drop one without a sign, as between two nodes of a cluster, so each sender
//! numbers them, and a listener that finds a gap reads the store again.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use async_nats::Subscriber;
use futures::StreamExt;

use super::{Nats, encode};
use crate::Notice;

/// A sender repeats its latest number this often, so that the loss of its last notice shows too.
const BEACON_INTERVAL: Duration = Duration::from_secs(1);
/// After this long, a new listener has heard every sender that was there before it.
const DISCOVERY_PERIOD: Duration = Duration::from_secs(5);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);

impl Nats {
    pub(crate) fn notify(&self, notice: &Notice) {
        self.post_numbered(1, encode(notice));
        if *notice == Notice::Resync {
            self.resynced.notify_waiters();
        }
    }

    fn post_numbered(&self, step: u64, payload: Vec<u8>) {
        let mut sent = self.notices_sent.lock().unwrap_or_else(PoisonError::into_inner);
        *sent += step;
        self.post(self.subjects.notices(&format!("{}.{sent}", self.sender)), payload);
    }

    pub(super) async fn send_beacons(self: Arc<Self>) {
        loop {
            if self.is_connected() {
                self.post_numbered(0, Vec::new());
            }
            tokio::time::sleep(BEACON_INTERVAL).await;
        }
    }

    /// Forwards the notices of other processes. This process's own reach its listeners directly.
    pub(super) async fn receive_notices(self: Arc<Self>, mut heard: Subscriber) {
        let mut senders = Senders::new(Instant::now());
        while let Some(message) = heard.next().await {
            let mut tokens = message.subject.rsplit('.');
            let number = tokens.next().and_then(|number| number.parse().ok());
            let sender = tokens.next();
            let Some((number, sender)) = number.zip(sender.filter(|sender| *sender != self.sender)) else { continue };
            let is_beacon = message.payload.is_empty();
            let missed = senders.finds_gap(sender, number, is_beacon, Instant::now()).then_some(Notice::Resync);
            let notice = (!is_beacon).then(|| serde_json::from_slice(&message.payload).unwrap_or(Notice::Resync));
            for notice in missed.into_iter().chain(notice) {
                if notice == Notice::Resync {
                    self.resynced.notify_waiters();
                }
                _ = self.notices.send(notice);
            }
        }
    }
}

struct Senders {
    listening_since: Instant,
    /// Each sender's latest number, and when it came.
    latest: HashMap<String, (u64, Instant)>,
}

impl Senders {
    fn new(now: Instant) -> Self {
        Self { listening_since: now, latest: HashMap::new() }
    }

    fn finds_gap(&mut self, sender: &str, number: u64, is_beacon: bool, now: Instant) -> bool {
        let sent_before = number.saturating_sub(u64::from(!is_beacon));
        if let Some(latest) = self.latest.get_mut(sender) {
            return std::mem::replace(latest, (number, now)).0 != sent_before;
        }
        self.latest.retain(|_, (_, heard_at)| now - *heard_at < FORGOTTEN_AFTER);
        self.latest.insert(sender.to_owned(), (number, now));
        sent_before > 0 && now - self.listening_since > DISCOVERY_PERIOD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_notice_shows_at_the_next_notice_or_beacon() {
        let start = Instant::now();
        let mut senders = Senders::new(start);
        let heard = [(7, true), (8, false), (8, true), (10, false), (11, false), (12, true), (13, false)];
        let gaps = heard.map(|(number, is_beacon)| senders.finds_gap("a", number, is_beacon, start));
        assert_eq!(gaps, [false, false, false, true, false, true, false]);

        let later = start + 2 * DISCOVERY_PERIOD;
        assert!(!senders.finds_gap("new", 1, false, later));
        assert!(senders.finds_gap("unheard", 1, true, later));
    }
}
