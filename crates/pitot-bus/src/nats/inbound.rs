//! The subjects that users publish to.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_nats::{HeaderMap, Message, Subscriber};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use tokio::time::sleep;

use super::pulling::Reader;
use super::streams::IN;
use super::{Nats, encode};
use crate::Outage;

/// How long a subscriber that is leaving counts its messages, to judge how many may be on their way to it.
const COUNTING: Duration = Duration::from_millis(200);
/// How long that subscriber then waits for its last message.
const LAST_MESSAGE: Duration = Duration::from_millis(800);

/// A message from a user. It is delivered again, or left unanswered, unless it is finished.
pub struct Inbound {
    /// What the message is, judged by its subject.
    pub kind: InboundKind,
    /// The whole subject, with the prefix.
    pub subject: String,
    /// The body as it was published, or empty after [`Self::drop_content`].
    pub payload: Bytes,
    /// The first value of each header, with names in lower case.
    pub headers: Vec<(String, String)>,
    /// An id that is the same for every delivery of one stored message, so that an event without an id is still stored
    /// once. A request has none.
    pub identity: Option<String>,
    reply: Option<String>,
}

/// What a user's message is, judged by the subject that it came on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InboundKind {
    /// A dataset event whose sender expects no answer.
    Dataset,
    /// A dataset event whose sender waits for an answer.
    Request,
    /// A bucket notification, on `in.s3`.
    S3,
    /// A message on any other subject under `in.`.
    Unknown,
}

impl Inbound {
    fn new(kind: InboundKind, message: Message, identity: Option<String>) -> Self {
        let headers = message.headers.iter().flat_map(HeaderMap::iter);
        let headers =
            headers.filter_map(|(name, values)| Some((name.to_string().to_lowercase(), values.first()?.to_string())));
        Self {
            kind: if kind == InboundKind::Request && message.reply.is_none() { InboundKind::Dataset } else { kind },
            subject: message.subject.to_string(),
            headers: headers.collect(),
            payload: message.payload,
            identity,
            reply: message.reply.map(|subject| subject.to_string()),
        }
    }

    /// Returns roughly how much memory the message takes.
    pub fn bytes(&self) -> usize {
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        size_of::<Self>() + self.subject.len() + headers + self.payload.len()
    }

    /// Frees all that is not needed to finish the message.
    pub fn drop_content(&mut self) {
        self.payload = Bytes::new();
        self.headers = Vec::new();
    }
}

impl Nats {
    /// Returns the messages on `in.*`, which are taken from the broker as the stream is polled. Each goes to one
    /// process.
    pub fn stored_messages(self: &Arc<Self>) -> BoxStream<'static, Inbound> {
        let reader = Reader { stream: IN, name: "pitot".to_owned(), filter: String::new(), ahead: 1_024 };
        let stored = self.pull(reader).map(|message| {
            let kind = match message.subject.rsplit('.').next() {
                Some("dataset") => InboundKind::Dataset,
                Some("s3") => InboundKind::S3,
                _ => InboundKind::Unknown,
            };
            let info = message.info().ok();
            let identity =
                info.map(|info| format!("nats-{}-{}", info.published.unix_timestamp_nanos(), info.stream_sequence));
            Inbound::new(kind, message.message, identity)
        });
        stored.boxed()
    }

    /// Returns the messages on `publish`. Each goes to one process. They arrive without being pulled, and pile up
    /// unless the stream is polled. The stream ends about a second after `leave`.
    pub async fn publish_requests(
        self: &Arc<Self>,
        leave: impl Future<Output = ()> + Send + 'static,
    ) -> BoxStream<'static, Inbound> {
        let subscribe = || self.client.queue_subscribe(self.subjects.of("publish"), "pitot".to_owned());
        let requests = Outage::retry_forever("subscribe on NATS", subscribe).await;
        _ = self.client.flush().await;
        let nats = self.clone();
        let requests = self.clone().until_left(requests, leave).take_until(self.prefix_lost());
        let requests = requests.map(move |mut message| {
            // A reserved reply subject is dropped. Otherwise a publisher could have Pitot write, with Pitot's rights,
            // where the publisher may not.
            message.reply.take_if(|reply| nats.subjects.is_reserved(reply));
            Inbound::new(InboundKind::Request, message, None)
        });
        requests.boxed()
    }

    /// Returns a subscription's messages, and ends the subscription after `leave`.
    ///
    /// The client's own `drain` does not wait for the broker, and so can drop messages that are on their way. That
    /// matters only while messages keep coming. So the broker is first told to stop at a count, on which both agree.
    fn until_left(
        self: Arc<Self>,
        mut subscriber: Subscriber,
        leave: impl Future<Output = ()>,
    ) -> impl Stream<Item = Message> {
        async_stream::stream! {
            let mut received: u64 = 0;
            for await message in subscriber.by_ref().take_until(leave) {
                received += 1;
                yield message;
            }
            let mut recent: u64 = 0;
            for await message in subscriber.by_ref().take_until(sleep(COUNTING)) {
                recent += 1;
                yield message;
            }
            // The broker counts anew on each connection, and the client does not.
            if self.client.statistics().connects.load(Ordering::Relaxed) == 1 {
                let still_to_come = recent + 1;
                _ = subscriber.unsubscribe_after(received + recent + still_to_come).await;
                for await message in subscriber.by_ref().take_until(sleep(LAST_MESSAGE)) {
                    yield message;
                }
            }
            _ = subscriber.drain().await;
            for await message in subscriber.take_until(sleep(COUNTING)) {
                yield message;
            }
        }
    }

    /// Sends `answer` to the sender of a request, or acknowledges a stored message.
    pub fn finish(&self, message: Inbound, answer: &impl serde::Serialize) {
        let payload = if message.kind == InboundKind::Request { encode(answer) } else { Vec::new() };
        if let Some(reply) = message.reply {
            self.post(reply, payload);
        }
    }
}
