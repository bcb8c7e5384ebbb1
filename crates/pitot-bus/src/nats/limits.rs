//! The limits of the broker and of the account: fitting the streams into them, and telling when one stops work.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use async_nats::Subscriber;
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::stream::{Config, Info};
use futures::StreamExt;
use serde::Deserialize;

use super::api::ApiError;
use super::streams::{EVENTS, IN};
use super::{Nats, failure};
use crate::Error;

/// A stream's limit on a broker that has room to spare.
const DEFAULT_BYTES: i64 = 1 << 30;
const SMALLEST_BYTES: i64 = 32 * 1024;
/// A stream takes at most one of this many shares of the storage, so all four together still leave some.
const SHARES: i64 = 5;
/// Whatever was refused is tried again every second, so a limit that still holds is reported again within this time.
const REFUSAL_LASTS: Duration = Duration::from_secs(3);

/// The reply to JetStream's `INFO`. The client's own type for it needs fields that NATS 2.9 does not send.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Account {
    limits: AccountLimits,
    /// An account may have separate limits for streams with one copy, three copies and so on: `R1`, `R3`.
    tiers: HashMap<String, Account>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AccountLimits {
    max_storage: i64,
    storage_max_stream_bytes: i64,
    max_bytes_required: bool,
}

/// What the account allows.
struct Quota {
    /// The storage for one copy of all streams, or `None` if the account states no limit.
    total_bytes: Option<i64>,
    stream_bytes: i64,
    requires_limits: bool,
}

fn is_lack_of_room(error: &ApiError) -> bool {
    let codes = [
        ErrorCode::ACCOUNT_RESOURCES_EXCEEDED,
        ErrorCode::INSUFFICIENT_RESOURCES,
        ErrorCode::STORAGE_RESOURCES_EXCEEDED,
        ErrorCode::MEMORY_RESOURCES_EXCEEDED,
        ErrorCode::STREAM_STORE_FAILED,
    ];
    error.code().is_some_and(|code| codes.contains(&code))
}

/// Returns the setting to change, if `error` says that a limit of the broker or the account has been reached.
pub(super) fn advice(error: &ApiError) -> Option<&'static str> {
    match error.code()? {
        _ if is_lack_of_room(error) => Some(
            "JetStream's storage is full: free some, or raise the server's max_file_store or the account's max_file",
        ),
        ErrorCode::MAXIMUM_STREAMS_LIMIT => Some("Pitot needs 4 streams: raise the account's max_streams"),
        ErrorCode::MAXIMUM_CONSUMERS_LIMIT => {
            Some("Pitot needs 2 consumers, and one for each queue: raise the account's max_consumers")
        }
        ErrorCode::NO_LIMITS => Some("the account has no tier for that many copies: set --nats-replicas to one it has"),
        _ => None,
    }
}

impl Nats {
    async fn quota(&self, replicas: usize) -> Result<Quota, ApiError> {
        let mut account: Account = self.call("INFO".to_owned(), &()).await?;
        let limits = account.tiers.remove(&format!("R{replicas}")).unwrap_or(account).limits;
        Ok(Quota {
            total_bytes: (limits.max_storage > 0).then(|| limits.max_storage / replicas.max(1) as i64),
            stream_bytes: if limits.storage_max_stream_bytes > 0 { limits.storage_max_stream_bytes } else { i64::MAX },
            requires_limits: limits.max_bytes_required,
        })
    }

    /// Saves a stream, with a byte limit if it needs one. The stream of events always does, since nothing empties it.
    pub(super) async fn save_within_quota(
        &self,
        stream: &str,
        config: &Config,
        existing: Option<&Info>,
    ) -> Result<(), ApiError> {
        let quota = self.quota(config.num_replicas).await?;
        let needs_limit = match stream {
            EVENTS => config.max_bytes <= 0 || quota.total_bytes.is_some_and(|total| config.max_bytes >= total),
            _ => config.max_bytes <= 0 && quota.requires_limits,
        };
        if needs_limit {
            match self.save_with_limit(stream, config, existing, &quota).await {
                Err(error) if cannot_reserve(&error) && !quota.requires_limits => {
                    tracing::warn!("NATS has no storage left to reserve, so {} has no byte limit", config.name);
                }
                outcome => return outcome,
            }
        }
        if existing.is_some_and(|existing| existing.config == *config) {
            return Ok(());
        }
        self.save_stream(config, existing.is_some()).await
    }

    /// A server does not tell clients how much storage it has, but it refuses a limit that it cannot reserve. So where
    /// the account states no quota, a limit counts as leaving room if the server accepts `SHARES` times as much.
    async fn save_with_limit(
        &self,
        stream: &str,
        config: &Config,
        existing: Option<&Info>,
        quota: &Quota,
    ) -> Result<(), ApiError> {
        let held = existing.map_or(0, |existing| existing.state.bytes as i64);
        // A lower limit would drop events that users have published.
        let least = if stream == IN { held } else { 0 };
        let share = quota.total_bytes.map_or(i64::MAX, |total| total / SHARES);
        let margin = if quota.total_bytes.is_some() { 1 } else { SHARES };
        let with_limit = |max_bytes: i64| Config { max_bytes, ..config.clone() };
        let mut limit = DEFAULT_BYTES.max(held).min(share).min(quota.stream_bytes).max(least);
        loop {
            let trial = (limit * margin).min(quota.stream_bytes).max(limit);
            match self.save_stream(&with_limit(trial), existing.is_some()).await {
                Ok(()) if trial > limit => return self.save_stream(&with_limit(limit), true).await,
                Err(error) if cannot_reserve(&error) && limit / 2 >= SMALLEST_BYTES.max(least) => limit /= 2,
                outcome => return outcome,
            }
        }
    }

    /// Turns the failure of some work into an error. If a limit caused it, every process is told: work has stopped
    /// for them all, also for those that have nothing to send.
    pub(super) fn report(&self, error: impl Into<ApiError>) -> Error {
        let error: ApiError = error.into();
        let Some(advice) = advice(&error) else { return failure(error) };
        let cause = format!("NATS refuses work: {error}; {advice}");
        self.post(self.subjects.refusals(), cause.clone().into_bytes());
        Error::Nats(cause)
    }

    pub(super) async fn receive_refusals(self: Arc<Self>, mut heard: Subscriber) {
        while let Some(message) = heard.next().await {
            let cause = String::from_utf8_lossy(&message.payload).into_owned();
            *self.latest_refusal.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), cause));
        }
    }

    /// Returns which limit of the broker is stopping the installation's work, if one is.
    pub fn refusal(&self) -> Option<String> {
        let latest = self.latest_refusal.lock().unwrap_or_else(PoisonError::into_inner).clone();
        latest.filter(|(heard_at, _)| heard_at.elapsed() < REFUSAL_LASTS).map(|(_, cause)| cause)
    }
}

/// Returns whether the broker lacks the storage for a limit. A cluster says that it has no peers when none of them has
/// the room.
fn cannot_reserve(error: &ApiError) -> bool {
    is_lack_of_room(error) || error.code() == Some(ErrorCode::CLUSTER_NO_PEERS)
}
