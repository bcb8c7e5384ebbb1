//! Takes in dataset events and bucket notifications, over HTTP and NATS alike. Nothing is acknowledged before its commit.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use pitot_bus::nats::{Inbound, InboundKind, Nats};
use pitot_bus::{Notice, Outage, Submission};
use pitot_client::api::{Published, Receipt};
use pitot_connect::notification;
use pitot_model::record::{DeadLetter, NewEvent, ObjectNotification};
use pitot_model::time;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::problem::Problem;
use crate::{Server, event_format, value_count};

const MESSAGES_PER_COMMIT: usize = 1_024;
/// A commit takes no more messages once it holds this many bytes.
const BYTES_PER_COMMIT: usize = 1024 * 1024;
/// Requests on NATS are refused while this many bytes of them are waiting for the store.
const WAITING_REQUEST_BYTES: usize = 32 * 1024 * 1024;

/// The identities of the unreadable messages whose dead letters are not committed yet.
type PendingDeadLetters = Arc<Mutex<HashSet<String>>>;

/// Returns a unique id for a message. Such ids sort by time, so that the store's index of ids grows at its end.
pub fn fresh_identity() -> String {
    format!("{:013x}-{}", time::now().timestamp_micros(), &uuid::Uuid::new_v4().simple().to_string()[20..])
}

fn receipts(events: &[NewEvent], stored: &mut impl Iterator<Item = bool>) -> Published {
    let receipt = |(event, new): (&NewEvent, bool)| Receipt {
        dataset: event.dataset.trim().into(),
        id: event.id.clone(),
        duplicate: !new,
    };
    let events = Vec::from_iter(events.iter().zip(stored).map(receipt));
    let duplicates = events.iter().filter(|receipt| receipt.duplicate).count();
    Published { accepted: events.len() - duplicates, duplicates, events, warning: None }
}

impl Server {
    /// With an `entry`, the audit trail records the events that are new.
    pub(crate) async fn publish(
        &self,
        events: Vec<NewEvent>,
        entry: Option<pitot_model::record::AuditEntry>,
    ) -> Result<Published, Problem> {
        self.check_events(&events)?;
        let store = self.store.clone();
        let bus = self.bus.clone();
        // This is spawned, so that a client that hangs up cannot cancel it between the commit and the notice.
        let publishing = tokio::spawn(async move {
            let stored = match entry {
                Some(entry) => store.publish_audited(&events, |new| crate::audit::with_events(entry, new)).await?,
                None => store.publish(&events).await?,
            };
            bus.notify(Notice::EventsStored);
            Ok(receipts(&events, &mut stored.into_iter()))
        });
        publishing.await.map_err(Problem::unavailable)?
    }

    /// Prompts the waits and watchers that these objects concern.
    pub(crate) fn pass_on(&self, objects: &[ObjectNotification]) {
        for chunk in objects.chunks(Notice::OBJECTS) {
            self.bus.notify(Notice::Landed(chunk.into()));
        }
    }
}

/// Starts to read events from NATS, if the bus uses it. Returns once the subscription to requests is in place.
/// After the server's `stop`, the tasks in `tasks` deal with the messages that have come already, and then end.
pub async fn start(server: &Arc<Server>, tasks: &mut JoinSet<()>) {
    let Some(nats) = server.bus.nats().cloned() else { return };
    let stopped = || server.stop.clone().cancelled_owned();
    let requests = queue_requests(nats.clone(), nats.publish_requests(stopped()).await, tasks);
    let stored = nats.stored_messages().take_until(stopped()).boxed();
    let mut arrivals = futures::stream::select(stored, requests).ready_chunks(MESSAGES_PER_COMMIT);
    let server = server.clone();
    tasks.spawn(async move {
        let pending_letters = PendingDeadLetters::default();
        while let Some(messages) = arrivals.next().await {
            for batch in split_by_bytes(messages) {
                take_batch(&server, &nats, &pending_letters, batch).await;
            }
        }
    });
}

/// Reads requests as they come, also while the store is slow or away, and refuses those for which there is no room.
fn queue_requests(
    nats: Arc<Nats>,
    mut requests: BoxStream<'static, Inbound>,
    tasks: &mut JoinSet<()>,
) -> impl Stream<Item = Inbound> + Unpin + use<> {
    let (queue, queued) = futures::channel::mpsc::unbounded();
    let room = Arc::new(Semaphore::new(WAITING_REQUEST_BYTES));
    tasks.spawn(async move {
        let mut is_refusing = false;
        while let Some(request) = requests.next().await {
            let bytes = request.bytes().min(WAITING_REQUEST_BYTES) as u32;
            if let Ok(permit) = room.clone().try_acquire_many_owned(bytes) {
                is_refusing = false;
                _ = queue.unbounded_send((request, permit));
                continue;
            }
            if !std::mem::replace(&mut is_refusing, true) {
                tracing::warn!("refusing messages on {}, since too many are waiting for the store", request.subject);
            }
            let problem = Problem::unavailable("too many events are waiting for the store; send this again");
            nats.finish(request, &problem.body());
        }
    });
    queued.map(|(request, _permit)| request)
}

fn split_by_bytes(messages: Vec<Inbound>) -> Vec<Vec<Inbound>> {
    let mut batches = Vec::new();
    let mut batch = Vec::new();
    let mut bytes = 0;
    for message in messages {
        if bytes >= BYTES_PER_COMMIT {
            batches.push(std::mem::take(&mut batch));
            bytes = 0;
        }
        bytes += message.bytes();
        batch.push(message);
    }
    batches.push(batch);
    batches
}

async fn take_batch(
    server: &Arc<Server>,
    nats: &Arc<Nats>,
    pending_letters: &PendingDeadLetters,
    messages: Vec<Inbound>,
) {
    let mut events = Vec::new();
    let mut accepted = Vec::new();
    let mut unreadable = Vec::new();
    for message in messages {
        match read(server, &message) {
            Ok(own) => {
                accepted.push((message, events.len()..events.len() + own.len()));
                events.extend(server.clients.vault().seal_events(own));
            }
            Err(problem) if message.kind == InboundKind::Request => nats.finish(message, &problem.body()),
            Err(problem) => unreadable.push((message, problem)),
        }
    }
    make_dead_letters(server, nats, pending_letters, unreadable);
    let mut stored = Vec::new().into_iter();
    if !events.is_empty() {
        // Holding on to the batch keeps the order of the stream, which redelivery would not.
        stored = Outage::retry_forever("store events from NATS", || server.store.publish(&events)).await.into_iter();
        server.bus.notify(Notice::EventsStored);
    }
    for (message, own) in accepted {
        nats.finish(message, &receipts(&events[own], &mut stored));
    }
}

fn read(server: &Server, message: &Inbound) -> Result<Vec<NewEvent>, Problem> {
    match message.kind {
        InboundKind::Dataset | InboundKind::Request => event_format::parse(
            &message.payload,
            &message.headers,
            &message.identity.clone().unwrap_or_else(fresh_identity),
        ),
        InboundKind::S3 => {
            value_count::check_body(&message.payload)?;
            server.pass_on(&notification::s3::parse(&message.payload).map_err(Problem::invalid)?);
            Ok(Vec::new())
        }
        InboundKind::Unknown => Err(Problem::invalid("nothing reads this subject; it must end in dataset or s3")),
    }
}

/// Makes a dead letter of each message, and acknowledges the message once the scheduler has committed the letter. While
/// no scheduler runs, the broker delivers those messages again and again. `pending_letters` ensures that each is still
/// held in memory, and made a dead letter, only once.
fn make_dead_letters(
    server: &Server,
    nats: &Arc<Nats>,
    pending_letters: &PendingDeadLetters,
    mut unreadable: Vec<(Inbound, Problem)>,
) {
    unreadable.retain(|(message, _)| {
        let mut under_way = pending_letters.lock().unwrap_or_else(PoisonError::into_inner);
        message.identity.clone().is_none_or(|identity| under_way.insert(identity))
    });
    if unreadable.is_empty() {
        return;
    }
    let vault = server.clients.vault();
    let mut letters = Vec::new();
    let mut messages = Vec::new();
    for (mut message, problem) in unreadable {
        let reason = vault.mask(&problem.detail);
        let input = vault.mask(&String::from_utf8_lossy(&message.payload)).into_owned();
        letters.push(Submission::DeadLetter(DeadLetter::new(time::now(), &message.subject, &reason, input.as_bytes())));
        message.drop_content();
        messages.push(message);
    }
    let bus = server.bus.clone();
    let nats = nats.clone();
    let pending_letters = pending_letters.clone();
    tokio::spawn(async move {
        bus.submit(letters).await;
        for message in messages {
            if let Some(identity) = &message.identity {
                pending_letters.lock().unwrap_or_else(PoisonError::into_inner).remove(identity);
            }
            nats.finish(message, &());
        }
    });
}
