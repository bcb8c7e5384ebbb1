//! One SQS queue.

use std::sync::Arc;

use aws_config::{Region, SdkConfig};
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{DeleteMessageBatchRequestEntry, Message};
use futures::FutureExt;
use url::Url;

use super::config::{endpoint, service_endpoint};
use super::fault::classify;
use crate::{Connection, Fault, Vault};

/// The largest batch and the longest poll that SQS allows.
const BATCH: usize = 10;
const LONG_POLL_SECONDS: i32 = 20;

/// A client for one SQS queue, which is cheap to clone.
#[derive(Clone)]
pub struct Queue {
    url: Url,
    client: Client,
    vault: Arc<Vault>,
}

/// A received message. SQS delivers it again unless it is deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QueueMessage {
    /// The message's text, which is empty if it had none.
    pub body: String,
    /// The receipt handle to pass to [`Queue::delete`].
    pub receipt: String,
}

impl Queue {
    pub(super) fn new(
        url: &str,
        config: &SdkConfig,
        connection: &Connection,
        vault: Arc<Vault>,
    ) -> Result<Self, Fault> {
        let url = Url::parse(url).ok().filter(|url| url.scheme().starts_with("http")).ok_or_else(|| {
            Fault::permanent("an SQS queue is named by its URL, as in https://sqs.REGION.amazonaws.com/ACCOUNT/NAME")
        })?;
        let mut sqs = aws_sdk_sqs::config::Builder::from(config);
        if let Some(url) = endpoint(connection, "endpoint_url")? {
            sqs = sqs.endpoint_url(url);
        }
        // The SDK sends to its own region and endpoint, whatever the queue's URL says.
        sqs = match url.host_str().unwrap_or_default().split('.').collect::<Vec<_>>()[..] {
            ["sqs", region, "amazonaws", ..] | [region, "queue", "amazonaws", ..] => {
                sqs.region(Region::new(region.to_owned()))
            }
            _ => sqs.endpoint_url(url.origin().ascii_serialization()),
        };
        if let Some(endpoint) = service_endpoint(connection, "sqs")? {
            sqs = sqs.endpoint_url(endpoint);
        }
        Ok(Self { url, client: Client::from_conf(sqs.build()), vault })
    }

    /// Waits up to 20 seconds for up to 10 messages.
    pub async fn receive(&self) -> Result<Vec<QueueMessage>, Fault> {
        let request = self.client.receive_message().queue_url(self.url.as_str());
        let request = request.max_number_of_messages(BATCH as i32).wait_time_seconds(LONG_POLL_SECONDS);
        let reply = request.send().boxed().await.map_err(|error| self.fault("receive from", classify(&error)))?;
        let received = |message: Message| {
            Some(QueueMessage { body: message.body.unwrap_or_default(), receipt: message.receipt_handle? })
        };
        Ok(reply.messages.into_iter().flatten().filter_map(received).collect())
    }

    /// Deletes messages by their receipts. Fails if any of them stays in the queue.
    pub async fn delete(&self, receipts: &[String]) -> Result<(), Fault> {
        for batch in receipts.chunks(BATCH) {
            self.delete_batch(batch).await.map_err(|fault| self.fault("delete from", fault))?;
        }
        Ok(())
    }

    async fn delete_batch(&self, receipts: &[String]) -> Result<(), Fault> {
        let mut request = self.client.delete_message_batch().queue_url(self.url.as_str());
        for (index, receipt) in receipts.iter().enumerate() {
            let entry = DeleteMessageBatchRequestEntry::builder().id(index.to_string()).receipt_handle(receipt).build();
            request = request.entries(entry.map_err(|error| Fault::permanent(error.to_string()))?);
        }
        let reply = request.send().boxed().await.map_err(|error| classify(&error))?;
        let Some(first) = reply.failed().first() else { return Ok(()) };
        // Even a stale receipt is a transient fault: the message comes again with a new one.
        let failed = reply.failed().len();
        let reason = first.message().unwrap_or_default();
        Err(Fault::transient(format!("{failed} of {} messages stayed: {} {reason}", receipts.len(), first.code())))
    }

    fn fault(&self, action: &str, fault: Fault) -> Fault {
        self.vault.mask_fault(fault.context(format_args!("cannot {action} the SQS queue {}", self.url.path())))
    }
}
