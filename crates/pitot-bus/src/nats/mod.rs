//! The bus over NATS 2.9 or later.

mod public;
mod streams;
mod subjects;
mod work;

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_nats::connection::State;
use async_nats::{Client, ConnectOptions, Event, jetstream};
use futures::StreamExt;
use percent_encoding::percent_decode_str;
pub use public::{Inbound, InboundKind};
use serde::Serialize;
use subjects::Subjects;
use tokio::sync::{broadcast, mpsc};

use crate::{Error, Notice};

/// Messages that may wait for a slow or absent broker before further ones are dropped.
const POSTS_BUFFERED: usize = 65_536;

pub struct Nats {
    client: Client,
    jetstream: jetstream::Context,
    subjects: Subjects,
    installation: String,
    /// Tells this process's notices from those of others.
    sender: String,
    posts: mpsc::Sender<(String, Vec<u8>)>,
    dropped_a_post: Arc<AtomicBool>,
}

fn failure(error: impl Display) -> Error {
    Error::Nats(format!("NATS: {error}"))
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(message).expect("messages are made of what JSON can hold")
}

impl Nats {
    pub(crate) async fn connect(
        url: &str,
        prefix: &str,
        installation: &str,
        notices: broadcast::Sender<Notice>,
    ) -> Result<Arc<Self>, Error> {
        let subjects = Subjects::new(prefix)?;
        let (events, connection_events) = mpsc::channel(16);
        let (servers, options) = options(url)?;
        let options = options.event_callback(move |event| {
            let events = events.clone();
            async move { _ = events.send(event).await }
        });
        let client = options
            .connect(&servers)
            .await
            .map_err(|error| Error::Nats(format!("cannot connect to NATS at {}: {error}", servers.join(", "))))?;
        let (posts, outgoing) = mpsc::channel(POSTS_BUFFERED);
        let nats = Arc::new(Self {
            jetstream: jetstream::new(client.clone()),
            client,
            subjects,
            installation: installation.to_owned(),
            sender: uuid::Uuid::new_v4().simple().to_string(),
            posts,
            dropped_a_post: Arc::default(),
        });
        nats.claim_prefix(prefix).await?;
        nats.reconcile_streams().await?;
        let heard = nats.client.subscribe(nats.subjects.notices("*")).await.map_err(failure)?;
        tokio::spawn(nats.clone().send_posts(outgoing));
        tokio::spawn(nats.clone().hear_notices(heard, notices.clone()));
        tokio::spawn(nats.clone().follow_connection(connection_events, notices));
        Ok(nats)
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// Waits until the broker has all that was posted before.
    pub async fn flush(&self) {
        drop(self.posts.reserve_many(POSTS_BUFFERED).await);
        _ = self.client.flush().await;
    }

    /// Publishes in order, without waiting and without a guarantee.
    fn post(&self, subject: String, payload: Vec<u8>) {
        if self.posts.try_send((subject, payload)).is_err() {
            self.dropped_a_post.store(true, Ordering::Relaxed);
        }
    }

    pub(crate) fn notify(&self, notice: &Notice) {
        self.post(self.subjects.notices(&self.sender), encode(notice));
    }

    async fn send_posts(self: Arc<Self>, mut outgoing: mpsc::Receiver<(String, Vec<u8>)>) {
        while let Some((subject, payload)) = outgoing.recv().await {
            if let Err(error) = self.client.publish(subject.clone(), payload.into()).await {
                tracing::warn!("cannot publish to {subject}: {error}");
            }
            if outgoing.is_empty() && self.dropped_a_post.swap(false, Ordering::Relaxed) {
                self.notify(&Notice::Resync);
            }
        }
    }

    /// Passes on the notices of other processes. This one's own reach its listeners directly.
    async fn hear_notices(self: Arc<Self>, mut heard: async_nats::Subscriber, notices: broadcast::Sender<Notice>) {
        while let Some(message) = heard.next().await {
            if !message.subject.ends_with(&self.sender) {
                _ = notices.send(serde_json::from_slice(&message.payload).unwrap_or(Notice::Resync));
            }
        }
    }

    async fn follow_connection(self: Arc<Self>, mut events: mpsc::Receiver<Event>, notices: broadcast::Sender<Notice>) {
        let mut lost = false;
        while let Some(event) = events.recv().await {
            match event {
                Event::Disconnected if !std::mem::replace(&mut lost, true) => tracing::warn!("lost NATS; reconnecting"),
                Event::Connected if std::mem::take(&mut lost) => {
                    tracing::info!("NATS is back");
                    _ = self.reconcile_streams().await;
                    _ = notices.send(Notice::Resync);
                    self.notify(&Notice::Resync);
                }
                Event::SlowConsumer(_) => _ = notices.send(Notice::Resync),
                Event::ServerError(error) => tracing::warn!("NATS says: {error}"),
                _ => {}
            }
        }
    }
}

/// The servers of a comma-separated URL, and options with its credentials, which the client would not take from it.
fn options(url: &str) -> Result<(Vec<String>, ConnectOptions), Error> {
    let mut options = ConnectOptions::new()
        .name("pitot")
        .ping_interval(Duration::from_secs(10))
        .reconnect_delay_callback(|tries| Duration::from_millis(100 * tries.min(10) as u64));
    let mut servers = Vec::new();
    for server in url.split(',').map(str::trim) {
        let with_scheme = if server.contains("://") { server.to_owned() } else { format!("nats://{server}") };
        let mut url =
            url::Url::parse(&with_scheme).map_err(|error| Error::Nats(format!("the NATS URL is faulty: {error}")))?;
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        options = match (decode(url.username()), url.password().map(decode)) {
            (user, Some(password)) => options.user_and_password(user, password),
            (token, None) if !token.is_empty() => options.token(token),
            _ => options,
        };
        _ = url.set_password(None).and(url.set_username(""));
        servers.push(url.into());
    }
    Ok((servers, options))
}
