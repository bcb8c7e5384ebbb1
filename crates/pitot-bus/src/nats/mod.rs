//! The bus over NATS 2.9 or later.

mod access;
mod inbound;
mod notices;
mod outbound;
mod streams;
mod subjects;
mod work;

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

pub use access::Broker;
use async_nats::connection::State;
use async_nats::{Client, Event, jetstream};
pub use inbound::{Inbound, InboundKind};
pub use outbound::{Relayed, Tail};
use serde::Serialize;
use subjects::Subjects;
use tokio::sync::{Notify, broadcast, mpsc};

use crate::{Error, Notice};

/// Messages that may wait for a slow or absent broker before further ones are dropped.
const POSTS_BUFFERED: usize = 65_536;

pub struct Nats {
    client: Client,
    jetstream: jetstream::Context,
    subjects: Subjects,
    replicas: Option<NonZeroUsize>,
    installation: String,
    posts: mpsc::Sender<(String, Vec<u8>)>,
    /// Tells this process's notices from those of others.
    sender: String,
    notices_sent: Mutex<u64>,
    notices: broadcast::Sender<Notice>,
    /// Wakes those who wait for a scheduler's word, since a new one may have taken over.
    resynced: Notify,
    /// Whether this process's latest attempt to read a stream has failed.
    streams_are_down: AtomicBool,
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
        installation: &str,
        notices: broadcast::Sender<Notice>,
    ) -> Result<Arc<Self>, Error> {
        let subjects = Subjects::new(&broker.prefix)?;
        let (events, connection_events) = mpsc::channel(16);
        let (servers, options) = broker.options().await?;
        // Under `_INBOX`, any client that may receive replies could read Pitot's.
        let options = options.custom_inbox_prefix(subjects.of("work.inbox")).event_callback(move |event| {
            let events = events.clone();
            async move { _ = events.send(event).await }
        });
        let client = options.connect(&servers).await.map_err(|error| {
            let (servers, advice) = (servers.join(", "), access::advice(&error.to_string()));
            Error::Nats(format!("cannot connect to NATS at {servers}: {error}{advice}"))
        })?;
        let (posts, outgoing) = mpsc::channel(POSTS_BUFFERED);
        let nats = Arc::new(Self {
            jetstream: jetstream::new(client.clone()),
            client,
            subjects,
            replicas: broker.replicas,
            installation: installation.to_owned(),
            posts,
            sender: uuid::Uuid::new_v4().simple().to_string(),
            notices_sent: Mutex::new(0),
            notices,
            resynced: Notify::new(),
            streams_are_down: AtomicBool::new(false),
        });
        tokio::spawn(nats.clone().send_posts(outgoing));
        tokio::spawn(nats.clone().follow_connection(connection_events));
        let heard = nats.client.subscribe(nats.subjects.notices(">")).await.map_err(failure)?;
        nats.claim_prefix(&broker.prefix).await?;
        nats.set_up_streams().await?;
        tokio::spawn(nats.clone().hear_notices(heard));
        tokio::spawn(nats.clone().send_beacons());
        Ok(nats)
    }

    fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    pub(crate) fn trouble(&self) -> Option<&'static str> {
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
        _ = self.posts.try_send((subject, payload));
    }

    async fn send_posts(self: Arc<Self>, mut outgoing: mpsc::Receiver<(String, Vec<u8>)>) {
        while let Some((subject, payload)) = outgoing.recv().await {
            if let Err(error) = self.client.publish(subject.clone(), payload.into()).await {
                tracing::warn!("cannot publish to {subject}: {error}");
            }
        }
    }

    async fn follow_connection(self: Arc<Self>, mut events: mpsc::Receiver<Event>) {
        let (mut lost, mut complaint) = (false, None);
        while let Some(event) = events.recv().await {
            match event {
                Event::Disconnected if !std::mem::replace(&mut lost, true) => tracing::warn!("lost NATS; reconnecting"),
                Event::Connected if std::mem::take(&mut lost) => {
                    tracing::info!("NATS is back");
                    complaint = None;
                    self.resynced.notify_waiters();
                    _ = self.notices.send(Notice::Resync);
                    let nats = self.clone();
                    tokio::spawn(async move { nats.set_up_streams().await });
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
