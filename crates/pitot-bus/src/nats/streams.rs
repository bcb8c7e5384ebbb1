//! The JetStream streams, and pulling from them.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::context::GetStreamErrorKind;
use async_nats::jetstream::stream::{Config, DiscardPolicy, RetentionPolicy};
use async_nats::jetstream::{ErrorCode, Message};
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
/// How long a start waits for a cluster that is electing its leaders.
const ELECTIONS: Duration = Duration::from_secs(15);
const CLUSTERED_REPLICAS: usize = 3;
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
    pub(super) async fn set_up_streams(&self) -> Result<(), Error> {
        if let Some(replicas) = self.replicas.filter(|replicas| replicas.get() > 1 && !self.is_clustered()) {
            return Err(failure(format!("--nats-replicas is {replicas}, but this server is in no cluster")));
        }
        let began = Instant::now();
        loop {
            match self.reconcile_streams().await {
                Err(_) if self.is_clustered() && began.elapsed() < ELECTIONS => tokio::time::sleep(PULL / 10).await,
                outcome => return outcome,
            }
        }
    }

    fn is_clustered(&self) -> bool {
        self.client.server_info().cluster.is_some()
    }

    async fn reconcile_streams(&self) -> Result<(), Error> {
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
            let advice = match self.is_clustered() {
                true => "is JetStream on, with as many servers as --nats-replicas (3 on a cluster)?",
                false => "is JetStream on (-js), and may this user reach $JS.API.>?",
            };
            let outcome = self.reconcile(config).await;
            outcome.map_err(|error| failure(format!("cannot set up stream {name}: {error}; {advice}")))?;
        }
        Ok(())
    }

    /// Leaves alone what Pitot has no opinion on, such as placement.
    async fn reconcile(&self, wanted: Config) -> Result<(), async_nats::Error> {
        let replicas = self.replicas.map(usize::from);
        let existing = match self.jetstream.get_stream(&wanted.name).await {
            Ok(stream) => stream.cached_info().config.clone(),
            Err(error) => match error.kind() {
                GetStreamErrorKind::JetStream(cause) if cause.error_code() == ErrorCode::STREAM_NOT_FOUND => {
                    let num_replicas = replicas.unwrap_or(if self.is_clustered() { CLUSTERED_REPLICAS } else { 1 });
                    return self.create(Config { num_replicas, ..wanted }).await;
                }
                _ => return Err(error.into()),
            },
        };
        let Config { subjects, retention, discard, max_messages, max_age, .. } = wanted;
        let num_replicas = replicas.unwrap_or(existing.num_replicas);
        let updated = Config { subjects, retention, discard, max_messages, max_age, num_replicas, ..existing.clone() };
        if updated != existing {
            self.jetstream.update_stream(updated).await?;
        }
        Ok(())
    }

    /// NATS may refuse a stream that another process is making at that moment, as overlapping with itself.
    async fn create(&self, config: Config) -> Result<(), async_nats::Error> {
        let name = config.name.clone();
        match self.jetstream.create_stream(config).await {
            Err(error) if self.jetstream.get_stream(name).await.is_err() => Err(error.into()),
            _ => Ok(()),
        }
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
            let (mut outage, _reading) = (Outage::of("read from NATS"), Reading(&nats));
            loop {
                let error = match nats.consumer(&reader).await {
                    Err(error) => error,
                    Ok(consumer) => 'pulls: loop {
                        outage.end();
                        nats.streams_are_down.store(false, Ordering::Relaxed);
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
                nats.streams_are_down.store(true, Ordering::Relaxed);
                // The loss of the connection is logged once for all readers, and this may be its first sign.
                tokio::time::sleep(CONNECTION_CHECK).await;
                if nats.is_connected() && nats.reconcile_streams().await.and(nats.consumer(&reader).await).is_err() {
                    outage.pause(error).await;
                }
            }
        }
    }
}

/// Nothing else would take back the verdict of a reader that has gone.
struct Reading<'a>(&'a Nats);

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        self.0.streams_are_down.store(false, Ordering::Relaxed);
    }
}
