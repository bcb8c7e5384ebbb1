//! Clients for S3 and SQS.

mod account;
mod bucket;
mod config;
mod connector;
pub(crate) mod extras;
mod fault;
mod listing;
mod queue;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use aws_sdk_s3::error::ProvideErrorMetadata;
use futures::FutureExt;
use pitot_model::ObjectStore;

use account::{Account, Session};
use bucket::S3Bucket;
pub use queue::{Queue, QueueMessage};

use crate::{Bucket, Connection, Fault, Vault, lock};

/// Bucket names can come from events, so the number remembered is bounded.
const REMEMBERED_BUCKETS: usize = 10_000;

/// The clients of one set of credentials.
pub(crate) struct Aws {
    account: Arc<Account>,
    buckets: Mutex<HashMap<String, S3Bucket>>,
    /// Each queue, with the session that it was made from.
    queues: Mutex<HashMap<String, (Arc<Session>, Queue)>>,
}

impl Aws {
    pub fn new(connection: Connection, vault: Arc<Vault>) -> Self {
        Self { account: Arc::new(Account::new(connection, vault)), buckets: Mutex::default(), queues: Mutex::default() }
    }

    pub async fn bucket(&self, name: &str) -> Result<Bucket, Fault> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c)) {
            return Err(self.account.vault.mask_fault(Fault::permanent(format!("{name:?} is not a bucket's name"))));
        }
        let session = self.account.session().await?;
        let mut buckets = lock(&self.buckets);
        if buckets.len() >= REMEMBERED_BUCKETS {
            buckets.clear();
        }
        let bucket = buckets.entry(name.into()).or_insert_with(|| S3Bucket::new(name, self.account.clone(), &session));
        bucket.adopt(&session);
        Ok(Bucket::new(ObjectStore::S3, name, bucket.clone(), self.account.vault.clone()))
    }

    pub async fn queue(&self, url: &str) -> Result<Queue, Fault> {
        let session = self.account.session().await?;
        let mut queues = lock(&self.queues);
        if let Some((_, queue)) = queues.get(url).filter(|(made_from, _)| Arc::ptr_eq(made_from, &session)) {
            return Ok(queue.clone());
        }
        let queue = Queue::new(url, &session.config, &self.account.connection, self.account.vault.clone())?;
        queues.insert(url.into(), (session, queue.clone()));
        Ok(queue)
    }

    pub async fn test(&self) -> Result<String, Fault> {
        let session = self.account.session().await?;
        match session.s3.list_buckets().send().boxed().await {
            Ok(reply) => Ok(format!("S3 accepted the credentials; buckets listed: {}", reply.buckets().len())),
            // Unknown keys and wrong signatures have other codes.
            Err(error) if error.code() == Some("AccessDenied") => {
                Ok("S3 answered, but does not let this connection list all buckets".into())
            }
            Err(error) => Err(fault::classify(&error).context("S3")),
        }
    }
}

/// Decodes a key as S3 encodes it in listings and notifications, where `+` is a space.
pub(crate) fn form_decode(key: &str) -> String {
    percent_encoding::percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned()
}
