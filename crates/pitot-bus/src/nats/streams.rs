//! The JetStream streams, and pulling from them.

use std::sync::Arc;
use std::time::Duration;

use async_nats::jetstream::Message;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::stream::{Config, DiscardPolicy, RetentionPolicy};
use futures::{Stream, StreamExt};

use super::{Nats, failure};
use crate::{Error, Outage};

pub const IN: &str = "IN";
pub const EVENTS: &str = "EVENTS";
pub const SUBMISSIONS: &str = "SUBMISSIONS";
pub const TASKS: &str = "TASKS";

/// How soon a message that a dead process had pulled is delivered again.
const ACK_WAIT: Duration = Duration::from_secs(5);
/// How long one pull lasts. A pull that the broker forgot costs this much.
const PULL: Duration = Duration::from_secs(3);
const CONNECTION_CHECK: Duration = Duration::from_millis(100);

/// A durable consumer, shared by all processes that use its name.
pub struct Reader {
    pub stream: &'static str,
    pub name: String,
    /// Empty for the whole stream.
    pub filter: String,
    /// How many messages may be taken ahead of their use.
    pub ahead: usize,
}

impl Nats {
    pub(super) async fn reconcile_streams(&self) -> Result<(), Error> {
        let stream = |name, subject: &str| Config {
            name: self.subjects.stream(name),
            subjects: vec![self.subjects.of(subject)],
            retention: RetentionPolicy::WorkQueue,
            max_messages: 10_000_000,
            ..Config::default()
        };
        // Senders repeat internal messages, so old ones may go. A user's are refused when full, and never dropped.
        let brief = Duration::from_secs(120);
        let streams = [
            Config { discard: DiscardPolicy::New, ..stream(IN, "in.*") },
            Config {
                retention: RetentionPolicy::Limits,
                max_age: Duration::from_secs(7 * 86_400),
                ..stream(EVENTS, "events.>")
            },
            Config { max_age: brief, ..stream(SUBMISSIONS, "work.submissions") },
            Config { max_age: brief, ..stream(TASKS, "work.tasks.*") },
        ];
        for config in streams {
            let name = config.name.clone();
            let outcome = self.jetstream.create_or_update_stream(config).await;
            outcome.map_err(|error| failure(format!("cannot set up stream {name}; is JetStream on (-js)? {error}")))?;
        }
        Ok(())
    }

    async fn consumer(&self, reader: &Reader) -> Result<PullConsumer, Error> {
        let config = pull::Config {
            durable_name: Some(reader.name.clone()),
            filter_subject: reader.filter.clone(),
            ack_wait: ACK_WAIT,
            max_ack_pending: 16_384,
            ..pull::Config::default()
        };
        self.jetstream.create_consumer_on_stream(config, self.subjects.stream(reader.stream)).await.map_err(failure)
    }

    /// Never ends: it outlasts the broker's restarts, and makes lost streams anew.
    pub(super) fn pull(self: &Arc<Self>, reader: Reader) -> impl Stream<Item = Message> + use<> {
        let nats = self.clone();
        async_stream::stream! {
            let mut outage = Outage::of("read from NATS");
            loop {
                let error = match nats.consumer(&reader).await {
                    Err(error) => error,
                    Ok(consumer) => 'pulls: loop {
                        outage.end();
                        let mut batch = match consumer.batch().max_messages(reader.ahead).expires(PULL).messages().await {
                            Ok(batch) => batch,
                            Err(error) => break failure(error),
                        };
                        let mut idle = true;
                        while let Some(message) = batch.next().await {
                            match message {
                                Ok(message) => yield message,
                                Err(error) => break 'pulls failure(error),
                            }
                            idle = false;
                        }
                        // A pull from a consumer that is gone merely times out.
                        if idle && let Err(error) = consumer.get_info().await {
                            break failure(error);
                        }
                    },
                };
                // The loss of the connection is logged once for all readers, and this may be its first sign.
                tokio::time::sleep(CONNECTION_CHECK).await;
                if nats.is_connected() && nats.reconcile_streams().await.and(nats.consumer(&reader).await).is_err() {
                    outage.pause(error).await;
                }
            }
        }
    }
}
