//! The bus over NATS 2.9 or later.

mod access;
mod api;
mod inbound;
mod limits;
mod notices;
mod outbound;
mod ownership;
mod parts;
mod pulling;
mod streams;
mod subjects;
mod work;

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

pub use access::Broker;
use async_nats::connection::State;
use async_nats::{Client, Event, jetstream};
pub use inbound::{Inbound, InboundKind};
pub use outbound::{Relayed, Tail};
use ownership::Claim;
pub use ownership::Claimant;
use serde::Serialize;
use subjects::Subjects;
use tokio::sync::{Notify, broadcast, mpsc, watch};

use crate::{Error, Notice};

/// Messages that may wait for a slow or absent broker before further ones are dropped.
const POSTS_BUFFERED: usize = 65_536;
/// The smallest `max_payload` that leaves room for the headers of a message, and for an event without its data.
const SMALLEST_MAX_PAYLOAD: usize = 2_048;

/// A process's connection to NATS, under one installation's prefix.
pub struct Nats {
    client: Client,
    jetstream: jetstream::Context,
    subjects: Subjects,
    replicas: Option<NonZeroUsize>,
    claimant: Claimant,
    /// Turns true when the prefix is found to be another installation's.
    prefix_is_lost: watch::Sender<bool>,
    posts: mpsc::Sender<(String, Vec<u8>)>,
    /// A random id that tells this process's notices from those of others.
    sender: String,
    notices_sent: Mutex<u64>,
    notices: broadcast::Sender<Notice>,
    /// Wakes the senders that wait for a scheduler's confirmation, since a new scheduler may have taken over.
    resynced: Notify,
    /// Whether this process's latest attempt to read a stream has failed.
    streams_are_down: AtomicBool,
    /// When a limit of the broker last stopped the work of any process, and which limit.
    latest_refusal: Mutex<Option<(Instant, String)>>,
}

fn failure(error: impl Display) -> Error {
    Error::Nats(format!("NATS: {error}"))
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(message).expect("messages are made of what JSON can hold")
}

impl Nats {
    pub(crate) async fn connect(
        broker: &Broker,
        claimant: Claimant,
        notices: broadcast::Sender<Notice>,
    ) -> Result<Arc<Self>, Error> {
        let nats = Self::open(broker, claimant, notices).await?;
        let notices = nats.client.subscribe(nats.subjects.notices(">")).await.map_err(failure)?;
        let refusals = nats.client.subscribe(nats.subjects.refusals()).await.map_err(failure)?;
        nats.claim_prefix().await?;
        // The limit of an account is known only after the first round trip.
        let max_payload = nats.client.max_payload();
        if max_payload < SMALLEST_MAX_PAYLOAD {
            return Err(failure(format!("max_payload is {max_payload}; raise it to {SMALLEST_MAX_PAYLOAD} or more")));
        }
        tokio::spawn(nats.clone().receive_notices(notices));
        tokio::spawn(nats.clone().receive_refusals(refusals));
        tokio::spawn(nats.clone().send_beacons());
        Ok(nats)
    }

    async fn open(broker: &Broker, claimant: Claimant, notices: broadcast::Sender<Notice>) -> Result<Arc<Self>, Error> {
        let subjects = Subjects::new(&broker.prefix)?;
        let (events, connection_events) = mpsc::channel(16);
        let (servers, options) = broker.options().await?;
        // Under `_INBOX`, any client that may receive replies could read Pitot's.
        let options = options.custom_inbox_prefix(subjects.of("work.inbox")).event_callback(move |event| {
            let events = events.clone();
            async move { _ = events.send(event).await }
        });
        let client = options.connect(&servers).await.map_err(|error| {
            let servers = servers.join(", ");
            let advice = access::advice(&error.to_string());
            Error::Nats(format!("cannot connect to NATS at {servers}: {error}{advice}"))
        })?;
        let (posts, outgoing) = mpsc::channel(POSTS_BUFFERED);
        let nats = Arc::new(Self {
            jetstream: jetstream::new(client.clone()),
            client,
            subjects,
            replicas: broker.replicas,
            claimant,
            prefix_is_lost: watch::Sender::new(false),
            posts,
            sender: uuid::Uuid::new_v4().simple().to_string(),
            notices_sent: Mutex::new(0),
            notices,
            resynced: Notify::new(),
            streams_are_down: AtomicBool::new(false),
            latest_refusal: Mutex::new(None),
        });
        tokio::spawn(nats.clone().send_posts(outgoing));
        tokio::spawn(nats.clone().follow_connection(connection_events));
        Ok(nats)
    }

    fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    pub(crate) fn trouble(&self) -> Option<&'static str> {
        if self.has_lost_prefix() {
            return Some("another installation has taken the NATS prefix over");
        }
        match self.is_connected() {
            true => self.streams_are_down.load(Ordering::Relaxed).then_some("NATS JetStream is not answering"),
            false => Some("NATS is not connected"),
        }
    }

    /// Waits until the broker has all that was posted before.
    pub async fn flush(&self) {
        drop(self.posts.reserve_many(POSTS_BUFFERED).await);
        _ = self.client.flush().await;
    }

    /// Publishes in order, without waiting and without a guarantee.
    fn post(&self, subject: String, payload: Vec<u8>) {
        if !self.has_lost_prefix() {
            _ = self.posts.try_send((subject, payload));
        }
    }

    async fn send_posts(self: Arc<Self>, mut outgoing: mpsc::Receiver<(String, Vec<u8>)>) {
        while let Some((subject, payload)) = outgoing.recv().await {
            if let Err(error) = self.client.publish(subject.clone(), payload.into()).await {
                tracing::warn!("cannot publish to {subject}: {error}");
            }
        }
    }

    async fn follow_connection(self: Arc<Self>, mut events: mpsc::Receiver<Event>) {
        let mut lost = false;
        let mut complaint = None;
        while let Some(event) = events.recv().await {
            match event {
                Event::Disconnected if !std::mem::replace(&mut lost, true) => tracing::warn!("lost NATS; reconnecting"),
                Event::Connected if std::mem::take(&mut lost) => {
                    tracing::info!("NATS is back");
                    complaint = None;
                    self.resynced.notify_waiters();
                    _ = self.notices.send(Notice::Resync);
                    let nats = self.clone();
                    tokio::spawn(async move { nats.set_up_streams(Claim::Ordinary).await });
                }
                Event::ServerError(error) if complaint.as_ref() != Some(&error) => {
                    tracing::warn!("NATS says: {error}");
                    complaint = Some(error);
                }
                _ => {}
            }
        }
    }
}
