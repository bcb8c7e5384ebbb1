//! S3 and SQS.

mod bucket;
mod config;
mod fault;
mod listing;
mod queue;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use aws_config::SdkConfig;
use aws_sdk_s3::error::ProvideErrorMetadata;
use futures::FutureExt;
use tokio::sync::OnceCell;

pub use bucket::Bucket;
pub use listing::{Listing, Object, Page};
pub use queue::{Queue, QueueMessage};

use crate::{Connection, Fault, Vault, lock};

/// Bucket names can come from events, so the number remembered is bounded.
const REMEMBERED_BUCKETS: usize = 10_000;

/// The clients of one set of credentials.
pub(crate) struct Aws {
    connection: Connection,
    vault: Arc<Vault>,
    config: OnceCell<SdkConfig>,
    s3: OnceCell<aws_sdk_s3::Client>,
    buckets: Mutex<HashMap<String, Bucket>>,
    queues: Mutex<HashMap<String, Queue>>,
}

impl Aws {
    pub fn new(connection: Connection, vault: Arc<Vault>) -> Self {
        let (buckets, queues) = Default::default();
        Self { connection, vault, config: OnceCell::new(), s3: OnceCell::new(), buckets, queues }
    }

    pub async fn bucket(&self, name: &str) -> Result<Bucket, Fault> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c)) {
            return Err(self.vault.mask_fault(Fault::lasting(format!("{name:?} is not a bucket's name"))));
        }
        let client = self.s3().await?;
        let mut buckets = lock(&self.buckets);
        if buckets.len() >= REMEMBERED_BUCKETS {
            buckets.clear();
        }
        Ok(buckets.entry(name.into()).or_insert_with(|| Bucket::new(name, client.clone(), self.vault.clone())).clone())
    }

    pub async fn queue(&self, url: &str) -> Result<Queue, Fault> {
        let config = self.config().await?;
        let mut queues = lock(&self.queues);
        if let Some(queue) = queues.get(url) {
            return Ok(queue.clone());
        }
        let queue = Queue::new(url, config, &self.connection, self.vault.clone())?;
        Ok(queues.entry(url.into()).or_insert(queue).clone())
    }

    pub async fn test(&self) -> Result<String, Fault> {
        match self.s3().await?.list_buckets().send().boxed().await {
            Ok(reply) => Ok(format!("S3 accepted the credentials; buckets listed: {}", reply.buckets().len())),
            // Unknown keys and wrong signatures have other codes.
            Err(error) if error.code() == Some("AccessDenied") => {
                Ok("S3 answered, but does not let this connection list all buckets".into())
            }
            Err(error) => Err(fault::sort(&error).context("S3")),
        }
    }

    async fn config(&self) -> Result<&SdkConfig, Fault> {
        self.config.get_or_try_init(|| config::load(&self.connection).boxed()).await
    }

    async fn s3(&self) -> Result<&aws_sdk_s3::Client, Fault> {
        self.s3.get_or_try_init(|| async { config::s3_client(self.config().await?, &self.connection) }).await
    }
}

/// Decodes a key as S3 encodes it in listings and notifications, where `+` is a space.
pub(crate) fn form_decode(key: &str) -> String {
    percent_encoding::percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned()
}
