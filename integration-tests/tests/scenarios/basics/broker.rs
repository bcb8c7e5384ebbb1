//! Pitot as a NATS client sees it.

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::{Message, jetstream};
use futures::StreamExt;
use futures::stream::BoxStream;
use pitot_integration_tests::{Nats, in_time};
use serde_json::Value;

/// Returns once JetStream has acknowledged the message.
pub async fn store_message(jetstream: &jetstream::Context, subject: &'static str, payload: impl Into<Vec<u8>>) {
    let sent = jetstream.publish(subject, payload.into().into()).await.expect("publish");
    sent.await.expect("an acknowledgement");
}

/// The answer to a request on `pitot.publish`.
pub async fn request(nats: &Nats, payload: impl ToString) -> Value {
    let request = async_nats::Request::new().payload(payload.to_string().into()).timeout(None);
    let client = nats.client().await;
    let reply = in_time("a reply", client.send_request("pitot.publish", request)).await.expect("a reply");
    serde_json::from_slice(&reply.payload).expect("a reply in JSON")
}

#[derive(Debug)]
pub struct Heard {
    pub subject: String,
    pub event: Value,
}

pub struct Subscriber(BoxStream<'static, Message>);

impl Subscriber {
    /// A core subscription, which hears only what comes from now on.
    pub async fn plain(nats: &Nats, subject: &'static str) -> Self {
        let client = nats.client().await;
        let subscription = client.subscribe(subject).await.expect("subscribe");
        // A round trip, after which the server surely knows of the subscription.
        client.request("$JS.API.INFO", "".into()).await.expect("reach the server");
        Self(subscription.boxed())
    }

    /// A JetStream consumer that carries on after the last message which a subscriber of that name has read.
    pub async fn durable(nats: &Nats, name: &str, subject: &str) -> Self {
        let jetstream = nats.jetstream().await;
        let stream = jetstream.stream_by_subject(subject).await.expect("a stream that keeps the subject");
        let config =
            pull::Config { durable_name: Some(name.into()), filter_subject: subject.into(), ..Default::default() };
        let consumer: PullConsumer = jetstream.create_consumer_on_stream(config, stream).await.expect("a consumer");
        // One at a time, so that dropping the subscriber leaves no message delivered but unread.
        let messages = futures::stream::unfold(consumer, |consumer| async move {
            let pull = consumer.batch().max_messages(1).expires(pitot_integration_tests::DEADLINE);
            let message = pull.messages().await.expect("pull").next().await?.expect("a message");
            message.double_ack().await.expect("acknowledge");
            Some((message.message, consumer))
        });
        Self(messages.boxed())
    }

    pub async fn next(&mut self) -> Heard {
        let message = in_time("a message from NATS", self.0.next()).await.expect("an open subscription");
        let event = serde_json::from_slice(&message.payload).expect("a message in JSON");
        Heard { subject: message.subject.to_string(), event }
    }

    /// Every message up to and including the `count`th on `subject`.
    pub async fn until(&mut self, count: usize, subject: &str) -> Vec<Heard> {
        let mut heard = Vec::<Heard>::new();
        while heard.iter().filter(|one| one.subject == subject).count() < count {
            heard.push(self.next().await);
        }
        heard
    }
}
