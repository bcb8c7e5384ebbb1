//! One load of one Python file, from its job to its definitions.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pitot_dags::PythonFile;
use pitot_model::definition::AirflowFile;
use pitot_model::record::SecretKind;
use serde_json::{Value, json};

use crate::description::FileDescription;
use crate::job::{DebugLog, Finished, Job, JobKind, JobUpdate, misplaced_report};
use crate::messages::Report;
use crate::task_api::SecretRead;
use crate::{Airflow, Error, Setup, TaskApi, convert};

/// Airflow gives up on a file after 30 s, with a traceback. This limit is for a file that defeats that.
const HARD_TIMEOUT: Duration = Duration::from_secs(300);

/// What Python said of a file, or why it said nothing.
pub(crate) type Described = Result<FileDescription, String>;

#[derive(Default)]
pub(crate) struct LoadResult {
    pub file: Option<PythonFile>,
    /// The JSON of the [`Described`] that `file` was made from. `None` means that Python could not be started.
    pub description: Option<Value>,
    pub inputs: Vec<PathBuf>,
    pub secrets_read: Vec<SecretRead>,
    /// Whether another load may have another result, even if no input has changed.
    pub may_change: bool,
    /// Whether the process had read other files before, which might have had an effect on this one.
    pub is_provisional: bool,
}

impl LoadResult {
    /// Without `needs_airflow`, a Python that cannot be started is no problem of this file.
    pub fn not_started(file: AirflowFile, cause: &Error, needs_airflow: bool) -> Self {
        let file = needs_airflow.then(|| convert::broken(file.path, &cause.to_string()));
        Self { file, may_change: needs_airflow, ..Self::default() }
    }
}

/// What the loads share when each process reads several files. The processes end with the last clone of this.
#[derive(Clone, Default)]
pub(crate) struct Pool(Arc<Mutex<PoolState>>);

#[derive(Default)]
struct PoolState {
    /// The processes that have read a file, and wait for another.
    idle: Vec<Job>,
    /// The exceptions that files have raised in processes of their own.
    confirmed: HashSet<String>,
}

impl Pool {
    fn state(&self) -> MutexGuard<'_, PoolState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether a file's errors cannot be the work of an earlier file in its process.
    fn confirms(&self, errors: &[String], is_reused: bool) -> bool {
        let mut exceptions = errors.iter().map(String::as_str).map(without_frames);
        let mut state = self.state();
        if is_reused {
            return exceptions.all(|exception| state.confirmed.contains(&exception));
        }
        state.confirmed.extend(exceptions);
        true
    }
}

/// Returns what a traceback says apart from its frames, which are indented.
fn without_frames(traceback: &str) -> String {
    traceback.lines().filter(|line| !line.starts_with(' ')).collect()
}

/// A file that a process has been told to read.
pub(crate) struct Load {
    job: Job,
    is_reused: bool,
    /// Whether the process has been told to expect further files.
    reads_more: bool,
    pool: Option<Pool>,
}

impl Load {
    /// Without `pool`, the file gets a process of its own.
    pub async fn start(airflow: &Airflow, file: &AirflowFile, pool: Option<Pool>) -> Result<Self, Error> {
        let idle = pool.as_ref().and_then(|pool| pool.state().idle.pop());
        let Some(job) = idle else { return Self::fork(airflow, file, pool.is_some(), pool).await };
        _ = job.orders.send(json!({"file": airflow.file_for_python(file)}));
        Ok(Self { job, is_reused: true, reads_more: true, pool })
    }

    async fn fork(airflow: &Airflow, file: &AirflowFile, reads_more: bool, pool: Option<Pool>) -> Result<Self, Error> {
        let job = Job::start(airflow, JobKind::Read, file, json!({"reads_more": reads_more})).await?;
        Ok(Self { job, is_reused: false, reads_more, pool })
    }

    /// A file that fails in a new way, in a process that has read others, gets a second try in a new process.
    pub async fn finish(mut self, airflow: &Airflow, task_api: &TaskApi, file: AirflowFile) -> LoadResult {
        loop {
            let (described, uses_a_connection) = read(&mut self.job, task_api).await;
            let Self { job, is_reused, reads_more, pool } = self;
            let mut is_final = !is_reused;
            if let (Some(pool), Ok(described)) = (&pool, &described) {
                is_final = pool.confirms(&described.errors, is_reused);
                pool.state().idle.extend(reads_more.then_some(job));
            }
            if is_final {
                let result = conclude(described, uses_a_connection, file, &airflow.setup, task_api);
                return LoadResult { is_provisional: is_reused, ..result };
            }
            // The new process takes the place of the old one only if that has ended.
            self = match Self::fork(airflow, &file, described.is_err(), pool).await {
                Ok(again) => again,
                Err(cause) => return LoadResult::not_started(file, &cause, true),
            };
        }
    }
}

pub(crate) fn definitions(
    described: Described,
    file: AirflowFile,
    setup: &Setup,
    task_api: &TaskApi,
) -> Option<PythonFile> {
    match described {
        Ok(described) => convert::file(described, file, setup, &task_api.vault),
        Err(cause) => Some(convert::broken(file.path, &task_api.vault.mask(&cause))),
    }
}

/// Also returns whether the file's own code has asked for a connection.
async fn read(job: &mut Job, task_api: &TaskApi) -> (Described, bool) {
    let mut uses_a_connection = false;
    let described = tokio::time::timeout(HARD_TIMEOUT, async {
        let mut ending = None;
        loop {
            let report = match job.next_update(task_api, &DebugLog(task_api)).await? {
                JobUpdate::Report(report) => report,
                JobUpdate::Ended(exit) => {
                    let crash = Finished { ending, instances: None, exit }.into_crash();
                    return Err(Error::Crashed(format!("{crash} while it was being loaded")));
                }
            };
            match report {
                Report::Imported {} => {
                    uses_a_connection = task_api.secrets_read().iter().any(|one| one.kind == SecretKind::Connection);
                }
                Report::File(described) => return Ok(described),
                Report::Outcome(outcome) => ending = Some(outcome),
                _ => return Err(misplaced_report()),
            }
        }
    });
    let described: Described = match described.await {
        Ok(described) => described.map_err(|cause: Error| cause.to_string()),
        Err(_) => Err(format!("it was not loaded within {HARD_TIMEOUT:?}")),
    };
    (described, uses_a_connection)
}

fn conclude(
    mut described: Described,
    uses_a_connection: bool,
    file: AirflowFile,
    setup: &Setup,
    task_api: &TaskApi,
) -> LoadResult {
    let inputs = described.as_mut().map(|described| std::mem::take(&mut described.inputs)).unwrap_or_default();
    let is_settled = described.as_ref().is_ok_and(|described| !described.reaches_out && described.errors.is_empty());
    LoadResult {
        description: serde_json::to_value(&described).ok(),
        file: definitions(described, file, setup, task_api),
        inputs,
        secrets_read: task_api.secrets_read(),
        may_change: uses_a_connection || !is_settled,
        is_provisional: false,
    }
}
