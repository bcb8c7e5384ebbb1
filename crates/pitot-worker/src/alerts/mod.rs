//! Sends the alerts that the store holds.

mod callback;
mod deadline;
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

/// How long a claim keeps other workers off a delivery, unless it is renewed. After a crash, the alert is sent again
/// this soon.
const CLAIM: Duration = Duration::from_secs(9);
const CLAIMED_AT_ONCE: usize = 256;
/// Far more alerts are claimed than are being sent, so that those behind a slow destination's backlog are still
/// reached.
const MAX_CLAIMED: usize = 10_000;
const SENDS_PER_DESTINATION: usize = 4;
/// How long a worker that is stopping goes on with the alerts that are due.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
const RELEASE_WAIT: Duration = Duration::from_secs(1);

struct AlertSender<'a> {
    session: &'a Arc<WorkerSession>,
    sending: JoinSet<()>,
    /// The id of the delivery that each task of `sending` is busy with.
    claimed: HashMap<Id, u64>,
    /// A semaphore for each destination that is being sent to.
    send_limits: HashMap<String, Weak<Semaphore>>,
    give_up: CancellationToken,
}

/// Sends alerts until `stopping` is cancelled, and a little longer if some are due then.
pub async fn deliver(session: &Arc<WorkerSession>, stopping: &CancellationToken) {
    let mut alert_sender = AlertSender {
        session,
        sending: JoinSet::new(),
        claimed: HashMap::new(),
        send_limits: HashMap::new(),
        give_up: CancellationToken::new(),
    };
    let too_late = async {
        stopping.cancelled().await;
        // A worker that has only been replaced finishes what it is sending.
        session.draining.cancelled().await;
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    };
    tokio::select! {
        () = alert_sender.run(stopping) => {}
        () = too_late => {}
    }
    alert_sender.give_up.cancel();
    _ = tokio::time::timeout(RELEASE_WAIT, alert_sender.sending.join_all()).await;
}

impl AlertSender<'_> {
    async fn run(&mut self, stopping: &CancellationToken) {
        let mut outage = Outage::of("read the alerts that are due");
        loop {
            let is_stopping = stopping.is_cancelled();
            let idle = match self.claim_due().await {
                Ok(idle) => idle,
                Err(error) => {
                    outage.pause(error).await;
                    continue;
                }
            };
            outage.end();
            if is_stopping && self.sending.is_empty() {
                return;
            }
            tokio::select! {
                () = tokio::time::sleep(idle) => {}
                () = self.session.alerts_raised.notified() => {}
                () = stopping.cancelled(), if !is_stopping => {}
                Some(ended) = self.sending.join_next_with_id() => {
                    self.claimed.remove(&ended.map_or_else(|panic| panic.id(), |(id, ())| id));
                }
            }
        }
    }

    /// Starts to send the alerts that are due, and returns the time until the next one is.
    async fn claim_due(&mut self) -> pitot_store::Result<Duration> {
        let store = &self.session.worker.store;
        while self.claimed.len() < MAX_CLAIMED
            && !self.session.worker.generation.replaced.is_cancelled()
            && let Some(due) = store.next_delivery_due().await?
        {
            let now = time::now();
            if now < due {
                return Ok(between(now, due));
            }
            self.send_limits.retain(|_, send_limit| send_limit.strong_count() > 0);
            for due in store.claim_deliveries(now, later(now, CLAIM), CLAIMED_AT_ONCE).await? {
                // A claim runs out while the scheduler is too far behind to take a dead letter.
                if !self.claimed.values().any(|&id| id == due.id) {
                    let id = due.id;
                    let send_limit = self.send_limit(&due.delivery.sender);
                    let sending = delivery::try_once(self.session.clone(), due, send_limit, self.give_up.clone());
                    self.claimed.insert(self.sending.spawn(sending).id(), id);
                }
            }
        }
        Ok(Duration::MAX)
    }

    fn send_limit(&mut self, sender: &Sender) -> Arc<Semaphore> {
        let destination = match sender {
            Sender::Email { conn, .. } | Sender::Slack { conn, .. } | Sender::Telegram { conn, .. } => conn.clone(),
            Sender::AirflowCallback => String::new(),
            Sender::Webhook { conn, url, .. } => format!("{} {}", conn.as_deref().unwrap_or_default(), url.0),
        };
        let known = self.send_limits.entry(destination).or_default();
        let send_limit = known.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(SENDS_PER_DESTINATION)));
        *known = Arc::downgrade(&send_limit);
        send_limit
    }
}
