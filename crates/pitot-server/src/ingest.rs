//! Takes in dataset events and bucket notifications, over HTTP and NATS alike. Nothing is acknowledged before its commit.

use std::sync::Arc;

use futures::StreamExt;
use pitot_bus::nats::{Inbound, InboundKind, Nats};
use pitot_bus::{Notice, Outage, Submission};
use pitot_client::api::{Published, Receipt};
use pitot_core::record::DeadLetter;
use pitot_core::time;

use crate::packed_event::{PackedEvent, Parts};
use crate::problem::Problem;
use crate::{Server, event_format, value_count};

const MESSAGES_PER_COMMIT: usize = 1_024;

/// Sorts by time, so that the store's index of ids grows at its end.
pub fn fresh_identity() -> String {
    format!("{:013x}-{}", time::now().timestamp_micros(), &uuid::Uuid::new_v4().simple().to_string()[20..])
}

fn receipts(events: &[PackedEvent], stored: &mut impl Iterator<Item = bool>) -> Published {
    let receipt = |(event, new): (&PackedEvent, bool)| Receipt {
        dataset: event.dataset().clone(),
        id: event.id().to_owned(),
        duplicate: !new,
    };
    let events = Vec::from_iter(events.iter().zip(stored).map(receipt));
    let duplicates = events.iter().filter(|receipt| receipt.duplicate).count();
    Published { accepted: events.len() - duplicates, duplicates, events }
}

impl Server {
    pub(crate) async fn publish(&self, events: Vec<impl Into<PackedEvent>>) -> Result<Published, Problem> {
        let events: Vec<PackedEvent> = events.into_iter().map(Into::into).collect();
        let (store, bus) = (self.store.clone(), self.bus.clone());
        // A task of its own, so that a client that hangs up cannot come between the commit and its notice.
        let publishing = tokio::spawn(async move {
            let stored = store.publish_parts(Parts(&events)).await?;
            bus.notify(Notice::EventsStored);
            Ok(receipts(&events, &mut stored.into_iter()))
        });
        publishing.await.map_err(Problem::unavailable)?
    }

    /// Gives how many objects the notification names.
    pub(crate) fn take_notification(&self, body: &[u8]) -> Result<usize, Problem> {
        let landings = pitot_connect::notification::parse(body).map_err(Problem::invalid)?;
        landings.chunks(Notice::LANDINGS).for_each(|landings| self.bus.notify(Notice::Landed(landings.into())));
        Ok(landings.len())
    }
}

/// Returns once NATS requests are being heard.
pub async fn start(server: &Arc<Server>) {
    let Some(nats) = server.bus.nats().cloned() else { return };
    let (mut batches, server) = (nats.inbound().await.ready_chunks(MESSAGES_PER_COMMIT), server.clone());
    tokio::spawn(server.stop.clone().run_until_cancelled_owned(async move {
        while let Some(messages) = batches.next().await {
            take_batch(&server, &nats, messages).await;
        }
    }));
}

async fn take_batch(server: &Arc<Server>, nats: &Arc<Nats>, messages: Vec<Inbound>) {
    let (mut events, mut accepted, mut poison) = (Vec::new(), Vec::new(), Vec::new());
    for message in messages {
        match read(server, &message) {
            Ok(own) => {
                accepted.push((message, events.len()..events.len() + own.len()));
                events.extend(own);
            }
            Err(problem) if message.kind == InboundKind::Request => nats.finish(message, &problem.body()),
            Err(problem) => poison.push((message, problem)),
        }
    }
    if !poison.is_empty() {
        tokio::spawn(bury(server.clone(), nats.clone(), poison));
    }
    let mut stored = Vec::new().into_iter();
    if !events.is_empty() {
        // Holding on to the batch keeps the order of the stream, which redelivery would not.
        stored =
            Outage::outlast("store events from NATS", || server.store.publish_parts(Parts(&events))).await.into_iter();
        server.bus.notify(Notice::EventsStored);
    }
    for (message, own) in accepted {
        nats.finish(message, &receipts(&events[own], &mut stored));
    }
}

fn read(server: &Server, message: &Inbound) -> Result<Vec<PackedEvent>, Problem> {
    match message.kind {
        InboundKind::Dataset | InboundKind::Request => event_format::parse(
            &message.payload,
            &message.headers,
            &message.identity.clone().unwrap_or_else(fresh_identity),
        ),
        InboundKind::S3 => {
            value_count::check_body(&message.payload)?;
            server.take_notification(&message.payload).map(|_| Vec::new())
        }
        InboundKind::Unknown => Err(Problem::invalid("nothing reads this subject; it must end in dataset or s3")),
    }
}

async fn bury(server: Arc<Server>, nats: Arc<Nats>, poison: Vec<(Inbound, Problem)>) {
    let vault = server.clients.vault();
    let letters = poison.iter().map(|(message, problem)| {
        let payload = String::from_utf8_lossy(&message.payload);
        let (reason, input) = (vault.mask(&problem.detail), vault.mask(&payload));
        Submission::DeadLetter(DeadLetter::new(time::now(), &message.subject, &reason, input.as_bytes()))
    });
    server.bus.submit(letters.collect()).await;
    poison.into_iter().for_each(|(message, _)| nats.finish(message, &()));
}
