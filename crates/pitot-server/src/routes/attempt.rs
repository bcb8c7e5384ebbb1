//! The task API: the routes through which a pod runs one attempt.
//!
//! The server keeps nothing between two requests, so any server can answer any of them. It masks the pod's log and
//! seals its data, since only the server has the secret key and knows every secret.

use std::sync::Arc;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use pitot_bus::Submission;
use pitot_client::api::{
    ATTEMPT_API_VERSION, ATTEMPT_LOG_CHUNK_BYTES, ATTEMPT_LOG_CHUNKS, AttemptData, AttemptLog, AttemptStart, Done,
};
use pitot_connect::Vault;
use pitot_model::limits::{NAME_BYTES, SECRET_BYTES};
use pitot_model::record::{LogChunk, Outcome, Rendering, StartedAttempt, TaskContext, TaskState, TryRendering};
use pitot_model::scheduling::Report;
use pitot_model::text::check_name;
use pitot_projects::{Archive, ArchiveError};
use pitot_store::RunningAttempt;
use serde_json::{Value, json};

use super::State;
use crate::Server;
use crate::extract::{Body, Raw, bad_json};
use crate::masking::Unmasked;
use crate::openapi::{Operation, Output};
use crate::problem::{Answer, Problem};

/// The most secrets that a pod may point out in one request.
const SECRETS_PER_REQUEST: usize = 1_000;
/// A run remembers no secret that is longer than this when encrypted, since the secret is part of a key in the store.
const REMEMBERED_BYTES: usize = 1_500;

type Caller = Extension<RunningAttempt>;

pub async fn start(
    server: State,
    Extension(running): Caller,
    Body(start): Body<AttemptStart>,
) -> Result<Unmasked<AttemptData>, Problem> {
    check_name("the name of the process", &start.process, NAME_BYTES).map_err(Problem::invalid)?;
    if start.version != ATTEMPT_API_VERSION {
        return Err(Problem::invalid(format!(
            "the pod has Pitot {}, but the server has {ATTEMPT_API_VERSION}; update the pod's image",
            start.version
        )));
    }
    if !server.store.claim_attempt(&running, &start.process).await? {
        return Err(Problem::new(StatusCode::CONFLICT, "another process has already started this attempt"));
    }
    let secrets = RunSecrets::load(&server, &running).await?;
    let stored = context_of(&server, &running).await?;
    secrets.vault.note_task(stored.task());
    let context = secrets.vault.open_context(&stored).map_err(cannot_be_done)?;
    let installation = server.store.installation().to_owned();
    let revision = context.run.run.detail.revision.as_deref();
    let project = async { server.projects.get(&context.run.dag.project)?.in_pod(revision).await }.await;
    let project = project.map_err(|error| format!("the server lacks the project's files: {error}"));
    secrets.reply(json!(StartedAttempt { attempt: running.attempt, installation, context, project })).await
}

/// Answers 424 while the files cannot be had. The pod then postpones its task, as a worker would.
pub async fn files(server: State, Extension(running): Caller) -> Result<Tar, Problem> {
    let lacking = |cause: String| Problem::new(StatusCode::FAILED_DEPENDENCY, cause);
    let run = context_of(&server, &running).await?.run;
    let checkout = server.projects.checkout_for(&run).await;
    let checkout = checkout.map_err(|error| lacking(format!("the server lacks the project's files: {error}")))?;
    let data = server.store.dag_folder(&run.dag.project).await?.unwrap_or_default().data;
    let private = server.private_paths.clone();
    let listed = tokio::task::spawn_blocking(move || Archive::list(checkout, &data, &private)).await;
    match listed.map_err(Problem::unavailable)? {
        Ok(archive) => Ok(Tar(archive)),
        Err(error @ ArchiveError::Unreadable(_)) => Err(lacking(error.to_string())),
        Err(error) => Err(cannot_be_done(error)),
    }
}

/// A reply that streams a project's files.
pub struct Tar(Archive);

impl Tar {
    const MEDIA_TYPE: &str = "application/x-tar";
}

impl IntoResponse for Tar {
    fn into_response(self) -> Response {
        let body = axum::body::Body::from_stream(self.0.into_stream());
        ([(header::CONTENT_TYPE, Self::MEDIA_TYPE)], body).into_response()
    }
}

impl Output for Tar {
    fn describe(operation: &mut Operation<'_>) {
        operation.returns::<String>("200", Self::MEDIA_TYPE, "A tar archive");
    }
}

/// The check of the token has done all the work.
pub async fn check() -> Json<Done> {
    done("the attempt is running")
}

pub async fn ask(
    server: State,
    Extension(running): Caller,
    request: Raw<AttemptData>,
) -> Result<Unmasked<AttemptData>, Problem> {
    let secrets = RunSecrets::load(&server, &running).await?;
    let request = secrets.receive(&request.0)?;
    let task_api = server.task_api.with_vault(secrets.vault.clone());
    let task_api = task_api.for_attempt(running.current, running.task.clone(), running.instance.map_index);
    let answer = task_api.answer_json(request, running.definition()).await;
    secrets.reply(answer.map_err(|error| cannot_be_done(secrets.vault.mask(&error.to_string())))?).await
}

pub async fn log(server: State, Extension(running): Caller, Body(log): Body<AttemptLog>) -> Answer<Done> {
    if log.number >= ATTEMPT_LOG_CHUNKS || log.text.len() > ATTEMPT_LOG_CHUNK_BYTES {
        return Err(Problem::invalid(format!(
            "a chunk needs a number below {ATTEMPT_LOG_CHUNKS}, and may have up to {ATTEMPT_LOG_CHUNK_BYTES} bytes"
        )));
    }
    let secrets = RunSecrets::load(&server, &running).await?;
    let mut chunks = [LogChunk {
        attempt: running.attempt,
        task: running.task.clone(),
        map_index: running.instance.map_index,
        try_number: running.instance.try_number,
        // A worker's own chunks have even numbers too.
        number: 2 * log.number,
        text: secrets.vault.mask(&log.text).into_owned(),
    }];
    match server.store.append_logs(&chunks).await {
        Ok(()) => Ok(done("the chunk is stored")),
        // As on a worker, the task goes on without these lines.
        Err(error) if matches!(error, pitot_store::Error::Full) || error.is_permanent() => {
            chunks[0].text = format!("\n[pitot] Lines were dropped from this log here: {error}.\n");
            _ = server.store.append_log_notes(&chunks).await;
            Ok(done("the chunk was dropped"))
        }
        Err(error) => Err(error.into()),
    }
}

pub async fn rendered(server: State, Extension(running): Caller, body: Raw<Rendering>) -> Answer<Done> {
    let rendering: Rendering = serde_json::from_slice(&body.0).map_err(|error| bad_json(&body.0, error))?;
    let secrets = RunSecrets::load(&server, &running).await?;
    let rendering = rendering.fit_to_show(|text| secrets.vault.mask(text).into_owned());
    let record = TryRendering {
        attempt: running.attempt,
        task: running.task.clone(),
        map_index: running.instance.map_index,
        try_number: running.instance.try_number,
        rendering: secrets.vault.seal_rendering(rendering),
    };
    match server.store.save_renderings(&[record]).await {
        Ok(()) => Ok(done("the settings are recorded")),
        Err(error) if matches!(error, pitot_store::Error::Full) || error.is_permanent() => Err(cannot_be_done(error)),
        Err(error) => Err(error.into()),
    }
}

pub async fn finish(server: State, Extension(running): Caller, outcome: Raw<AttemptData>) -> Answer<Done> {
    let secrets = RunSecrets::load(&server, &running).await?;
    let outcome: Outcome = serde_json::from_value(secrets.receive(&outcome.0)?).map_err(Problem::invalid)?;
    let context = context_of(&server, &running).await?;
    let outcome = secrets.vault.seal_outcome(outcome, Some(&context));
    secrets.save().await?;
    let report = Report::Finished { attempt: running.attempt, worker: Some(running.worker.clone()), outcome };
    let committed = server.stop.run_until_cancelled(server.bus.submit(vec![Submission::Report(report)])).await;
    committed.ok_or_else(|| Problem::unavailable("the server is stopping"))?;
    Ok(done("the outcome is committed"))
}

fn done(message: &str) -> Json<Done> {
    Json(Done { message: message.to_owned() })
}

/// The problem of a request that would fail in the same way if it were sent again.
fn cannot_be_done(cause: impl ToString) -> Problem {
    Problem::new(StatusCode::UNPROCESSABLE_ENTITY, cause)
}

async fn context_of(server: &Server, running: &RunningAttempt) -> Result<TaskContext, Problem> {
    match server.store.task_contexts(&[running.current], TaskState::Running).await {
        // The check of the token will tell the next request whether the attempt has ended or only moved.
        Ok(mut found) => Ok(found.pop().ok_or_else(|| Problem::unavailable("the attempt has just changed"))?.1),
        Err(error) if error.is_permanent() => Err(cannot_be_done(error)),
        Err(error) => Err(error.into()),
    }
}

/// The secrets that the attempt's run has used. They pass from one request to the next through the store.
struct RunSecrets<'a> {
    server: &'a Server,
    running: &'a RunningAttempt,
    vault: Arc<Vault>,
    /// The secrets that the store had when this was loaded, still encrypted.
    stored: Vec<String>,
}

impl<'a> RunSecrets<'a> {
    async fn load(server: &'a Server, running: &'a RunningAttempt) -> Result<Self, Problem> {
        let run = running.attempt.run;
        let stored = server.store.used_secrets(&[run]).await?.remove(&run).unwrap_or_default();
        Ok(Self { server, running, vault: server.clients.vault().for_run(&stored), stored })
    }

    /// Returns the value in a pod's request, and notes the secrets that the pod has found in it.
    fn receive(&self, body: &[u8]) -> Result<Value, Problem> {
        let AttemptData { value, secrets } = serde_json::from_slice(body).map_err(|error| bad_json(body, error))?;
        if secrets.len() > SECRETS_PER_REQUEST || secrets.iter().map(String::len).sum::<usize>() > SECRET_BYTES {
            let limits = format!("{SECRETS_PER_REQUEST} secrets, with {SECRET_BYTES} bytes in all");
            return Err(Problem::invalid(format!("one request may hold up to {limits}")));
        }
        self.vault.note_secrets(secrets);
        Ok(value)
    }

    /// Returns `value` for the pod. The secrets in it are saved first, so that they are masked in all that follows.
    async fn reply(&self, mut value: Value) -> Result<Unmasked<AttemptData>, Problem> {
        self.save().await?;
        let secrets = self.vault.secrets_in(&mut value);
        Ok(Unmasked(AttemptData { value, secrets }))
    }

    async fn save(&self) -> Result<(), Problem> {
        for sealed in self.vault.used_secrets() {
            if sealed.len() <= REMEMBERED_BYTES && !self.stored.contains(&sealed) {
                self.server.store.note_used_secret(self.running.current, &sealed).await?;
            }
        }
        Ok(())
    }
}
