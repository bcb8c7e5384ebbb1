//! Pulling messages from a stream.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::{ErrorCode, Message};
use futures::{Stream, StreamExt};

use super::api::ApiError;
use super::ownership::{Claim, OWNER_CHECK};
use super::{Nats, failure};
use crate::{Error, Outage};

/// How soon a message that a dead process had pulled is delivered again.
const ACK_WAIT: Duration = Duration::from_secs(5);
const MAX_ACK_PENDING: i64 = 16_384;
/// How long one pull lasts. A pull that the broker forgot costs this much.
const PULL: Duration = Duration::from_secs(3);
/// The most that one pull takes. A message that is larger comes alone.
const PULL_BYTES: usize = 4 * 1024 * 1024;
/// The error with which the broker ends a pull whose next message would exceed its bytes. The client reports this only
/// as text.
const PULL_IS_FULL: &str = "Exceeds MaxBytes";
const CONNECTION_CHECK: Duration = Duration::from_millis(100);

/// A durable consumer, shared by all processes that use its name.
pub struct Reader {
    pub stream: &'static str,
    pub name: String,
    /// The subject to read, or empty for the whole stream.
    pub filter: String,
    /// How many messages may be taken ahead of their use.
    pub ahead: usize,
}

impl Nats {
    async fn consumer(&self, reader: &Reader) -> Result<PullConsumer, Error> {
        self.check_owner(reader.stream).await?;
        let outcome = match self.create_consumer(reader, MAX_ACK_PENDING).await {
            // Given 0, the broker chooses a number that its limits allow.
            Err(error) if error.code() == Some(ErrorCode::CONSUMER_MAX_PENDING_ACK_EXCESS) => {
                self.create_consumer(reader, 0).await
            }
            outcome => outcome,
        };
        outcome.map_err(|error| self.report(error))
    }

    async fn create_consumer(&self, reader: &Reader, max_ack_pending: i64) -> Result<PullConsumer, ApiError> {
        let config = pull::Config {
            durable_name: Some(reader.name.clone()),
            filter_subject: reader.filter.clone(),
            ack_wait: ACK_WAIT,
            max_ack_pending,
            ..pull::Config::default()
        };
        Ok(self.jetstream.create_consumer_on_stream(config, self.subjects.stream(reader.stream)).await?)
    }

    /// Returns the consumer's messages as a stream that never ends: it survives the broker's restarts, and recreates
    /// lost streams.
    pub(super) fn pull(self: &Arc<Self>, reader: Reader) -> impl Stream<Item = Message> + use<> {
        let nats = self.clone();
        let messages = async_stream::stream! {
            let mut outage = Outage::of("read from NATS");
            let _guard = ReaderGuard(&nats);
            loop {
                let mut owner_checked_at = Instant::now();
                let mut next_is_large = false;
                let error = match nats.consumer(&reader).await {
                    Err(error) => error,
                    Ok(consumer) => 'pulls: loop {
                        outage.end();
                        nats.streams_are_down.store(false, Ordering::Relaxed);
                        // This process may have been frozen or cut off while another installation took over.
                        if owner_checked_at.elapsed() > OWNER_CHECK {
                            if let Err(error) = nats.check_owner(reader.stream).await {
                                break error;
                            }
                            owner_checked_at = Instant::now();
                        }
                        let messages = batch_size(&consumer, &reader);
                        let request = match std::mem::take(&mut next_is_large) {
                            true => consumer.batch().max_messages(1),
                            false => consumer.batch().max_messages(messages).max_bytes(PULL_BYTES),
                        };
                        let mut batch = match request.expires(PULL).messages().await {
                            Ok(batch) => batch,
                            Err(error) => break failure(error),
                        };
                        let mut idle = true;
                        while let Some(message) = batch.next().await {
                            match message {
                                Ok(message) => yield message,
                                Err(error) if error.to_string().contains(PULL_IS_FULL) => next_is_large = idle,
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
                if nats.is_connected()
                    && nats.reconcile_streams(Claim::Ordinary).await.and(nats.consumer(&reader).await).is_err()
                {
                    outage.pause(error).await;
                }
            }
        };
        self.while_owner(messages)
    }
}

/// Returns how many messages to pull at once. A broker with `max_request_batch` refuses a pull that asks for more.
fn batch_size(consumer: &PullConsumer, reader: &Reader) -> usize {
    let allowed = consumer.cached_info().config.max_batch;
    if allowed > 0 { reader.ahead.min(allowed as usize) } else { reader.ahead }
}

/// Clears `streams_are_down` when a reader is dropped, since nothing else would clear what that reader has set.
struct ReaderGuard<'a>(&'a Nats);

impl Drop for ReaderGuard<'_> {
    fn drop(&mut self) {
        self.0.streams_are_down.store(false, Ordering::Relaxed);
    }
}
