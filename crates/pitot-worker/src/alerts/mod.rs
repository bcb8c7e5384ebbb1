//! Sends the alerts that the store holds.

mod callback;
mod delivery;
mod retries;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use pitot_bus::Outage;
use pitot_model::definition::Sender;
use pitot_model::time::{self, between, later};
use tokio::sync::Semaphore;
use tokio::task::{Id, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::session::WorkerSession;

/// How long a claim keeps other workers off a delivery, unless it is renewed. After a crash, it is sent again this soon.
const CLAIM: Duration = Duration::from_secs(9);
const CLAIMED_AT_ONCE: usize = 256;
/// Far more are held than are being sent, so that those behind a slow destination's backlog are still reached.
const HELD: usize = 10_000;
const SENDS_PER_DESTINATION: usize = 4;
/// How long a worker that is stopping goes on with the alerts that are due.
const LAST_CHANCE: Duration = Duration::from_secs(5);
const RELEASE_WAIT: Duration = Duration::from_secs(1);

struct Courier<'a> {
    session: &'a Arc<WorkerSession>,
    sending: JoinSet<()>,
    /// The delivery that each of those is busy with.
    held: HashMap<Id, u64>,
    lanes: HashMap<String, Weak<Semaphore>>,
    give_up: CancellationToken,
}

/// Runs until `last_call`, and a little longer if alerts are due then.
pub async fn deliver(session: &Arc<WorkerSession>, last_call: &CancellationToken) {
    let (held, lanes) = Default::default();
    let mut courier = Courier { session, sending: JoinSet::new(), held, lanes, give_up: CancellationToken::new() };
    let too_late = async {
        last_call.cancelled().await;
        tokio::time::sleep(LAST_CHANCE).await;
    };
    tokio::select! {
        () = courier.run(last_call) => {}
        () = too_late => {}
    }
    courier.give_up.cancel();
    _ = tokio::time::timeout(RELEASE_WAIT, courier.sending.join_all()).await;
}

impl Courier<'_> {
    async fn run(&mut self, last_call: &CancellationToken) {
        let mut outage = Outage::of("read the alerts that are due");
        loop {
            let is_last_call = last_call.is_cancelled();
            let idle = match self.claim_due().await {
                Ok(idle) => idle,
                Err(error) => {
                    outage.pause(error).await;
                    continue;
                }
            };
            outage.end();
            if is_last_call && self.sending.is_empty() {
                return;
            }
            tokio::select! {
                () = tokio::time::sleep(idle) => {}
                () = self.session.alerts_raised.notified() => {}
                () = last_call.cancelled(), if !is_last_call => {}
                Some(ended) = self.sending.join_next_with_id() => {
                    self.held.remove(&ended.map_or_else(|panic| panic.id(), |(id, ())| id));
                }
            }
        }
    }

    /// Starts on those that are due, and gives the time until the next is.
    async fn claim_due(&mut self) -> pitot_store::Result<Duration> {
        let store = &self.session.worker.store;
        while self.held.len() < HELD
            && let Some(due) = store.next_delivery_due().await?
        {
            let now = time::now();
            if now < due {
                return Ok(between(now, due));
            }
            self.lanes.retain(|_, lane| lane.strong_count() > 0);
            for due in store.claim_deliveries(now, later(now, CLAIM), CLAIMED_AT_ONCE).await? {
                // A claim runs out while the scheduler is too far behind to take a dead letter.
                if !self.held.values().any(|&id| id == due.id) {
                    let id = due.id;
                    let lane = self.lane(&due.delivery.sender);
                    let sending = delivery::see_through(self.session.clone(), due, lane, self.give_up.clone());
                    self.held.insert(self.sending.spawn(sending).id(), id);
                }
            }
        }
        Ok(Duration::MAX)
    }

    fn lane(&mut self, sender: &Sender) -> Arc<Semaphore> {
        let destination = match sender {
            Sender::Email { conn, .. } | Sender::Slack { conn, .. } | Sender::Telegram { conn, .. } => conn.clone(),
            Sender::AirflowCallback => String::new(),
            Sender::Webhook { conn, url, .. } => format!("{} {}", conn.as_deref().unwrap_or_default(), url.0),
        };
        let known = self.lanes.entry(destination).or_default();
        let lane = known.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(SENDS_PER_DESTINATION)));
        *known = Arc::downgrade(&lane);
        lane
    }
}
