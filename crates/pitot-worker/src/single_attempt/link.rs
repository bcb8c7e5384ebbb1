//! A pod's way to the server. It repeats each request while the server is away, until the attempt is over.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use futures::future::BoxFuture;
use pitot_airflow::{ServerAnswer, TaskServer};
use pitot_bus::Outage;
use pitot_client::Client;
use pitot_client::api::{ATTEMPT_API_VERSION, ATTEMPT_REQUEST_BYTES, AttemptData, AttemptLog, AttemptStart};
use pitot_connect::{Fault, SecretSource};
use pitot_model::record::{Rendering, SecretKind, StartedAttempt};
use pitot_projects::ARCHIVE_BYTES;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

/// How long a pod tries to reach a server that it has never reached. After that, its URL is probably wrong.
const LONGEST_WAIT_AT_START: Duration = Duration::from_secs(600);
/// How often a pod asks whether its attempt still runs. Usually its executor stops it sooner.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// Why the server has not done what a pod asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The attempt is no longer the one that runs.
    #[error("the attempt is no longer running")]
    Stale,
    /// The pod was told to stop, and has stopped waiting for the server.
    #[error("the pod is stopping")]
    Stopping,
    /// The server lacks something that may come back, such as a commit.
    #[error("{0}")]
    Lacking(String),
    /// The server has refused the request, or could not be reached at the start.
    #[error("{0}")]
    Refused(String),
}

/// What all of a pod's links know about its attempt.
#[derive(Clone, Default)]
pub struct Endings {
    /// Cancelled once the server has said that the attempt is stale.
    pub stale: CancellationToken,
    /// Cancelled once the pod waits for the server no longer.
    pub given_up: CancellationToken,
}

#[derive(Clone)]
pub struct Link {
    client: Client,
    endings: Endings,
}

impl Link {
    pub fn new(url: &str, token: &str, process: &str, endings: Endings) -> Result<Self, Error> {
        let client = Client::new(url, token).map_err(|error| Error::Refused(error.to_string()))?;
        Ok(Self { client: client.as_process(process), endings })
    }

    /// Claims the attempt for `process`. Also returns the secrets that the context holds.
    pub async fn start(&self, process: &str) -> Result<(StartedAttempt, Vec<String>), Error> {
        let start = AttemptStart { process: process.to_owned(), version: ATTEMPT_API_VERSION.to_owned() };
        let deadline = Instant::now() + LONGEST_WAIT_AT_START;
        let reply = self.repeat_until(Some(deadline), || self.client.start_attempt(&start)).await?;
        let unreadable = |error| Error::Refused(format!("the server's answer cannot be read: {error}"));
        Ok((serde_json::from_value(reply.value).map_err(unreadable)?, reply.secrets))
    }

    /// Returns once the attempt is stale.
    pub async fn watch(&self) {
        let checking = async {
            loop {
                tokio::time::sleep(CHECK_INTERVAL).await;
                // A token that has worked is refused only after the server's store or key has been replaced.
                if let Err(pitot_client::Error::Refused(problem)) = self.client.check_attempt().await
                    && matches!(problem.status, 401 | 410)
                {
                    self.endings.stale.cancel();
                }
            }
        };
        self.endings.stale.run_until_cancelled(checking).await;
    }

    /// Explains why the task was stopped before it had an outcome.
    pub fn why_stopped(&self) -> Error {
        if self.endings.stale.is_cancelled() { Error::Stale } else { Error::Stopping }
    }

    /// Returns a temporary file with the archive of the project's code. A download that breaks off begins again.
    pub async fn download_files(&self) -> Result<File, Error> {
        let saved = self.repeat(|| self.try_to_download_files()).await?;
        saved.map_err(|error| Error::Refused(format!("cannot save the project's files: {error}")))
    }

    async fn try_to_download_files(&self) -> pitot_client::Result<io::Result<File>> {
        let mut parts = Box::pin(self.client.attempt_files().await?);
        let mut saved = tempfile::tempfile();
        let mut bytes = 0;
        while let Ok(file) = &mut saved
            && let Some(part) = parts.try_next().await?
        {
            bytes += part.len() as u64;
            // Long names add to what the server has counted.
            if bytes > 2 * ARCHIVE_BYTES {
                return Ok(Err(io::ErrorKind::FileTooLarge.into()));
            }
            if let Err(error) = file.write_all(&part) {
                return Ok(Err(error));
            }
        }
        Ok(saved.and_then(|mut file| file.rewind().map(|()| file)))
    }

    pub async fn append_log(&self, chunk: AttemptLog) -> Result<(), Error> {
        self.repeat(|| self.client.append_attempt_log(&chunk)).await.map(drop)
    }

    pub async fn save_rendering(&self, rendering: &Rendering) -> Result<(), Error> {
        self.repeat(|| self.client.save_attempt_rendering(rendering)).await.map(drop)
    }

    /// Returns once the scheduler has committed the outcome.
    pub async fn finish(&self, outcome: AttemptData) -> Result<(), Error> {
        check_size(&outcome)?;
        self.repeat(|| self.client.finish_attempt(&outcome)).await.map(drop)
    }

    async fn repeat<T, Reply>(&self, send: impl Fn() -> Reply) -> Result<T, Error>
    where
        Reply: Future<Output = pitot_client::Result<T>>,
    {
        self.repeat_until(None, send).await
    }

    async fn repeat_until<T, Reply>(&self, deadline: Option<Instant>, send: impl Fn() -> Reply) -> Result<T, Error>
    where
        Reply: Future<Output = pitot_client::Result<T>>,
    {
        let is_final =
            |error: &pitot_client::Error| is_refusal(error) || deadline.is_some_and(|at| at < Instant::now());
        let reply = tokio::select! {
            biased;
            () = self.endings.stale.cancelled() => return Err(Error::Stale),
            () = self.endings.given_up.cancelled() => return Err(Error::Stopping),
            reply = Outage::retry_transient("reach the server", is_final, send) => reply,
        };
        reply.map_err(|error| match error {
            pitot_client::Error::Refused(problem) if problem.status == 410 => {
                self.endings.stale.cancel();
                Error::Stale
            }
            pitot_client::Error::Refused(problem) if problem.status == 424 => Error::Lacking(problem.detail),
            other => Error::Refused(other.to_string()),
        })
    }
}

/// Whether the same request would fail again. An answer that is not Pitot's comes from a proxy whose server is away,
/// unless that proxy finds the request too large.
fn is_refusal(error: &pitot_client::Error) -> bool {
    match error {
        pitot_client::Error::Refused(problem) => problem.status < 500 && problem.status != 408,
        pitot_client::Error::Unexpected(status) => status.starts_with("413"),
        pitot_client::Error::BadUrl(_) => true,
        pitot_client::Error::Unreachable { .. } => false,
    }
}

/// The server hangs up on a request that is too large, which would look like an outage.
fn check_size(request: &AttemptData) -> Result<(), Error> {
    let bytes = serde_json::to_vec(request).map_or(0, |json| json.len());
    if bytes > ATTEMPT_REQUEST_BYTES {
        let cause = format!("a request to the server has {bytes} bytes of JSON; the limit is {ATTEMPT_REQUEST_BYTES}");
        return Err(Error::Refused(cause));
    }
    Ok(())
}

impl TaskServer for Link {
    fn ask(&self, value: Value, secrets: Vec<String>) -> BoxFuture<'_, Result<ServerAnswer, String>> {
        Box::pin(async move {
            let request = AttemptData { value, secrets };
            check_size(&request).map_err(|error| error.to_string())?;
            let send = || self.client.ask_for_attempt(&request);
            let AttemptData { value, secrets } = self.repeat(send).await.map_err(|error| error.to_string())?;
            Ok(ServerAnswer { value, secrets })
        })
    }
}

/// Gives a pod's vault the connections and variables that its task names.
pub struct ServerSecrets(pub Arc<dyn TaskServer>);

impl SecretSource for ServerSecrets {
    fn fetch<'a>(&'a self, kind: SecretKind, name: &'a str) -> BoxFuture<'a, Result<Option<String>, Fault>> {
        Box::pin(async move { self.0.secret(kind, name).await.map_err(Fault::permanent) })
    }

    fn label(&self) -> &'static str {
        "Pitot's server"
    }

    /// The link waits for as long as the server is away, and ends when the pod does.
    fn timeout(&self) -> Option<Duration> {
        None
    }
}
