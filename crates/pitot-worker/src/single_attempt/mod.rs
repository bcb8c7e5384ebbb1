//! Runs one attempt in a process of its own, as in a pod. The process has no store, no bus and no secret key: it gets
//! all that it needs from a server, with a token that is good for this attempt only.

mod files;
mod link;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pitot_airflow::TaskApi;
use pitot_client::api::{AttemptData, AttemptLog};
use pitot_connect::{Clients, Vault};
use pitot_model::record::{Outcome, Rendering, StartedAttempt};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use self::files::ProjectFiles;
use self::link::{Endings, Link, ServerSecrets};
use crate::host::Host;
use crate::process::{Guard, TERM_GRACE, marker};
use crate::site::Site;
use crate::{attempt, log};

/// The environment variable that gives `pitot run-attempt` the URL of a server.
pub const TASK_URL: &str = "PITOT_TASK_URL";
/// The environment variable that gives `pitot run-attempt` the token of its attempt.
pub const TASK_TOKEN: &str = "PITOT_TASK_TOKEN";

/// The lower numbers are left to the executor, for what it says before the pod starts.
pub const FIRST_LOG_CHUNK: u32 = 16;
/// How long a pod remembers a connection or a variable.
const SECRET_LIFETIME: Duration = Duration::from_secs(1);
/// How long a pod that was told to stop waits for the server to take its log, once its task has had time to end.
const LAST_LOGS: Duration = Duration::from_secs(5);

/// The settings of a process that runs one attempt. [`AttemptRunner::run`] starts it.
pub struct AttemptRunner {
    /// The root of a Pitot server.
    pub url: String,
    /// The token of the attempt.
    pub token: String,
    /// Knows the process's own environment. Its key protects nothing, so it may be a new one.
    pub vault: Vault,
    /// The interpreter of Python tasks, in place of the project's: a path, or a name on the `PATH`.
    pub python: Option<PathBuf>,
    /// A program that calls [`crate::reap`] when it is run as `own_exe reap INCARNATION`.
    pub own_exe: PathBuf,
}

/// How a process has left its attempt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AttemptEnd {
    /// Nothing is left to report: the scheduler has committed the outcome, or the attempt was stale.
    Settled,
    /// The process was told to stop, and has reported no outcome. Whoever stopped it knows why, and reports that.
    Stopped,
}

/// Why a process could not run its attempt, or could not report the outcome.
#[derive(Debug, thiserror::Error)]
pub enum AttemptError {
    /// The server has refused the process, or could not be reached at the start.
    #[error("{0}")]
    Server(String),
    /// The process's temporary folder or its guard could not be set up.
    #[error("cannot prepare to run the task: {0}")]
    Setup(#[from] std::io::Error),
}

/// What an operator may use in a pod.
pub struct SingleAttempt {
    pub host: Host,
    pub clients: Clients,
    pub task_api: TaskApi,
    pub files: ProjectFiles,
    pub installation: String,
    link: Link,
}

impl AttemptRunner {
    /// Runs the attempt and reports its outcome. Cancelling `stop` ends the task early.
    pub async fn run(self, stop: CancellationToken) -> Result<AttemptEnd, AttemptError> {
        let endings = Endings::default();
        let process = uuid::Uuid::new_v4().simple().to_string();
        let new_link = || Link::new(&self.url, &self.token, &process, endings.clone());
        let link = new_link().map_err(|error| AttemptError::Server(error.to_string()))?;
        // The vault asks from a runtime of its own, so it needs connections of its own.
        let link_of_vault = new_link().map_err(|error| AttemptError::Server(error.to_string()))?;
        let vault = self.vault.with_source(ServerSecrets(Arc::new(link_of_vault)), SECRET_LIFETIME);
        let vault = Arc::new(vault);

        let (mut started, secrets) = match stop.run_until_cancelled(link.start(&process)).await {
            Some(Ok(started)) => started,
            Some(Err(error)) => return end_of(Err(error)),
            None => return Ok(AttemptEnd::Stopped),
        };
        let folder = tempfile::Builder::new().prefix("pitot-attempt-").tempdir()?;
        let incarnation = marker::incarnation(&started.installation, &format!("{process}/pod"));
        let top = folder.path().canonicalize()?.join("files");
        let files = ProjectFiles::new(link.clone(), &started, top, self.python);
        Arc::make_mut(&mut started.context.run).dag_folder = files.dag_folder();
        let scratch = folder.path().join("scratch");
        let host = spawn_blocking(move || Host::prepare(incarnation, &scratch));
        let host = host.await.map_err(std::io::Error::from)??;
        let mut guard = Guard::start(&self.own_exe, &host.incarnation, &host.environment, &host.groups)?;
        let pod = SingleAttempt {
            host,
            clients: Clients::new(vault.clone()),
            task_api: TaskApi::remote(vault.clone(), Arc::new(link.clone())),
            files,
            installation: started.installation.clone(),
            link: link.clone(),
        };
        let vault = vault.noting();
        vault.note_secrets(secrets);

        // A template that waits for a secret blocks its own async task, so another one must notice the end.
        let killed = stop.child_token();
        let _watching =
            tokio_util::task::AbortOnDropHandle::new(tokio::spawn(watch(link.clone(), endings, stop, killed.clone())));
        let reported = tokio::select! {
            reported = pod.run_and_report(&link, &started, &vault, &killed) => reported,
            () = guard.keep_running() => Err(link::Error::Stopping),
        };
        _ = spawn_blocking(move || crate::reap(&pod.host.incarnation)).await;
        guard.dismiss().await;
        end_of(reported)
    }
}

fn end_of(reported: Result<(), link::Error>) -> Result<AttemptEnd, AttemptError> {
    match reported {
        Ok(()) | Err(link::Error::Stale) => Ok(AttemptEnd::Settled),
        Err(link::Error::Stopping) => Ok(AttemptEnd::Stopped),
        Err(link::Error::Refused(cause) | link::Error::Lacking(cause)) => Err(AttemptError::Server(cause)),
    }
}

/// Cancels `killed` once the attempt is stale. After `stop`, it limits how long the server is waited for.
async fn watch(link: Link, endings: Endings, stop: CancellationToken, killed: CancellationToken) {
    if stop.run_until_cancelled(link.watch()).await.is_some() {
        killed.cancel();
        return;
    }
    tokio::time::sleep(TERM_GRACE + LAST_LOGS).await;
    endings.given_up.cancel();
}

impl SingleAttempt {
    pub async fn save_rendering(&self, rendering: &Rendering) {
        if let Err(link::Error::Refused(cause)) = self.link.save_rendering(rendering).await {
            tracing::warn!("the task's rendered settings were not recorded: {cause}");
        }
    }

    async fn run_and_report(
        &self,
        link: &Link,
        started: &StartedAttempt,
        vault: &Arc<Vault>,
        killed: &CancellationToken,
    ) -> Result<(), link::Error> {
        let context = &started.context;
        vault.note_task(context.task());
        let (log, chunker) = log::open(vault.clone());
        // The limit on the size of a log also bounds this queue. So the task goes on while the server is away.
        let (queue, chunks) = mpsc::unbounded_channel();
        let chunking = chunker.run(move |text| {
            _ = queue.send(text);
            std::future::ready(())
        });
        let running = async move {
            let outcome = attempt::run(Site::Pod(self), started.attempt, context, vault, &log, killed).await?;
            let outcome = outcome.within_limits();
            // This masks and shortens a reason for the log. The server seals the outcome itself, with the real key.
            attempt::note_ending(&log, &vault.seal_outcome(outcome.clone(), Some(context))).await;
            Some(outcome)
        };
        let (outcome, (), logged) = tokio::join!(running, chunking, send_log(link, chunks));
        logged?;
        let Some(outcome) = outcome else { return Err(link.why_stopped()) };
        match link.finish(with_its_secrets(&outcome, vault)).await {
            Err(link::Error::Refused(cause)) => {
                let failure = Outcome::failed(format!("the server did not take the task's result: {cause}"));
                link.finish(with_its_secrets(&failure, vault)).await
            }
            reported => reported,
        }
    }
}

/// Sends the chunks in order, until the log ends.
async fn send_log(link: &Link, mut chunks: mpsc::UnboundedReceiver<String>) -> Result<(), link::Error> {
    let mut number = FIRST_LOG_CHUNK;
    while let Some(text) = chunks.recv().await {
        match link.append_log(AttemptLog { number, text }).await {
            Err(link::Error::Refused(cause)) => tracing::warn!("lines of the task's log were dropped: {cause}"),
            sent => sent?,
        }
        number += 1;
    }
    Ok(())
}

fn with_its_secrets(outcome: &Outcome, vault: &Vault) -> AttemptData {
    let mut value = json!(outcome);
    let secrets = vault.secrets_in(&mut value);
    AttemptData { value, secrets }
}
