//! The JetStream streams: making them, and keeping their settings right.

use std::time::{Duration, Instant};

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::stream::{Config, DiscardPolicy, Info, RetentionPolicy};

use super::api::ApiError;
use super::ownership::Claim;
use super::{Nats, failure, limits};
use crate::Error;

pub const IN: &str = "IN";
pub const EVENTS: &str = "EVENTS";
pub const SUBMISSIONS: &str = "SUBMISSIONS";
pub const TASKS: &str = "TASKS";
/// The streams, in the order in which they are made. Of two installations that start together, the one that makes the
/// first owns the prefix.
pub const STREAMS: [&str; 4] = [IN, SUBMISSIONS, TASKS, EVENTS];

/// How long a start waits for a cluster that is electing its leaders.
const ELECTIONS: Duration = Duration::from_secs(15);
const ELECTION_CHECK: Duration = Duration::from_millis(300);
const CLUSTERED_REPLICAS: usize = 3;

impl Nats {
    pub(super) async fn set_up_streams(&self, claim: Claim) -> Result<(), Error> {
        if let Some(replicas) = self.replicas.filter(|replicas| replicas.get() > 1 && !self.may_be_clustered()) {
            return Err(failure(format!("--nats-replicas is {replicas}, but this server is in no cluster")));
        }
        let began = Instant::now();
        loop {
            match self.reconcile_streams(claim).await {
                Err(_) if self.may_be_clustered() && !self.has_lost_prefix() && began.elapsed() < ELECTIONS => {
                    tokio::time::sleep(ELECTION_CHECK).await
                }
                outcome => return outcome,
            }
        }
    }

    /// Returns whether the server names a cluster. That is no proof, since a single leaf node also names one.
    fn may_be_clustered(&self) -> bool {
        self.client.server_info().cluster.is_some()
    }

    pub(super) async fn reconcile_streams(&self, claim: Claim) -> Result<(), Error> {
        if claim == Claim::Ordinary {
            self.check_right_to_streams().await?;
        }
        for stream in STREAMS {
            let cannot = |error: ApiError| self.cannot_set_up(stream, error);
            let Some(existing) = self.find_or_create(stream).await.map_err(cannot)? else { continue };
            if claim == Claim::Ordinary {
                self.check_owner_of(&existing)?;
            }
            self.update(stream, &existing).await.map_err(cannot)?;
        }
        Ok(())
    }

    pub(super) fn cannot_set_up(&self, stream: &str, error: ApiError) -> Error {
        let advice = match limits::advice(&error) {
            Some(advice) => advice,
            None if error.code() == Some(ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED) => {
                "this server is in no cluster, so leave out --nats-replicas"
            }
            None if self.may_be_clustered() => {
                "is JetStream on, with as many servers as --nats-replicas (3 on a cluster)?"
            }
            None => "is JetStream on (-js), and may this user reach $JS.API.>?",
        };
        failure(format!("cannot set up stream {}: {error}; {advice}", self.subjects.stream(stream)))
    }

    /// Sets the fields of `config` that Pitot depends on, and leaves the rest alone, such as placement.
    fn configure(&self, stream: &str, mut config: Config) -> Config {
        // Senders repeat internal messages, so old ones may go. A user's are refused when full, and never dropped.
        let brief = Duration::from_secs(120);
        let (subject, max_age) = match stream {
            IN => ("in.*", Duration::ZERO),
            EVENTS => ("events.>", Duration::from_secs(7 * 86_400)),
            SUBMISSIONS => ("work.submissions", brief),
            _ => ("work.tasks.*", brief),
        };
        config.name = self.subjects.stream(stream);
        config.subjects = vec![self.subjects.of(subject), self.owner_subject(stream)];
        config.retention = if stream == EVENTS { RetentionPolicy::Limits } else { RetentionPolicy::WorkQueue };
        config.discard = if stream == IN { DiscardPolicy::New } else { DiscardPolicy::Old };
        config.max_messages = 10_000_000;
        config.max_age = max_age;
        if stream != IN {
            // One message of Pitot's that the stream refused would hold up all that follow it.
            config.max_message_size = -1;
        }
        if let Some(replicas) = self.replicas {
            config.num_replicas = replicas.get();
        }
        config
    }

    /// Returns the stream as it was found, or `None` if this call has made it.
    async fn find_or_create(&self, stream: &str) -> Result<Option<Info>, ApiError> {
        if let Some(existing) = self.find_stream(stream).await? {
            return Ok(Some(existing));
        }
        match self.create(stream).await {
            Ok(()) => Ok(None),
            // Another process may have made it at the same moment.
            Err(error) => self.find_stream(stream).await?.map(Some).ok_or(error),
        }
    }

    async fn create(&self, stream: &str) -> Result<(), ApiError> {
        let with_replicas = |num_replicas: usize| self.configure(stream, Config { num_replicas, ..Config::default() });
        if self.may_be_clustered() {
            match self.save_within_quota(stream, &with_replicas(CLUSTERED_REPLICAS), None).await {
                Err(error) if error.code() == Some(ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED) => {}
                outcome => return outcome,
            }
        }
        self.save_within_quota(stream, &with_replicas(1), None).await
    }

    async fn update(&self, stream: &str, existing: &Info) -> Result<(), ApiError> {
        let config = self.configure(stream, existing.config.clone());
        self.save_within_quota(stream, &config, Some(existing)).await
    }
}
