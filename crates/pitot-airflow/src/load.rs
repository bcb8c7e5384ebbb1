//! One load of one Python file, from its job to its definitions.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pitot_dags::PythonFile;
use pitot_model::definition::AirflowFile;
use pitot_model::record::SecretKind;
use serde_json::{Value, json};

use crate::description::FileDescription;
use crate::job::{DebugLog, Finished, Job, JobKind, JobUpdate, misplaced_report};
use crate::messages::Report;
use crate::task_api::SecretRead;
use crate::{Airflow, Error, TaskApi, convert};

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

/// The processes that have read a file, and wait for another. They end when the last clone of this is dropped.
#[derive(Clone, Default)]
pub(crate) struct IdleJobs(Arc<Mutex<Vec<Job>>>);

impl IdleJobs {
    fn take(&self) -> Option<Job> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).pop()
    }

    fn put(&self, job: Job) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(job);
    }
}

/// A file that a process has been told to read.
pub(crate) struct Load {
    job: Job,
    is_reused: bool,
    /// Where the process goes afterwards. `None` means that it reads only this file.
    idle: Option<IdleJobs>,
}

impl Load {
    pub async fn start(airflow: &Airflow, file: &AirflowFile, idle: Option<IdleJobs>) -> Result<Self, Error> {
        let Some(job) = idle.as_ref().and_then(IdleJobs::take) else { return Self::fork(airflow, file, idle).await };
        _ = job.orders.send(json!({"file": file}));
        Ok(Self { job, is_reused: true, idle })
    }

    async fn fork(airflow: &Airflow, file: &AirflowFile, idle: Option<IdleJobs>) -> Result<Self, Error> {
        let job = Job::start(airflow, JobKind::Read, file, json!({"reads_more": idle.is_some()})).await?;
        Ok(Self { job, is_reused: false, idle })
    }

    /// A file that fails in a process that has read others gets a second try, in a new process.
    pub async fn finish(mut self, airflow: &Airflow, task_api: &TaskApi, file: AirflowFile) -> LoadResult {
        loop {
            let (described, uses_a_connection) = read(&mut self.job, task_api).await;
            let Self { job, is_reused, mut idle } = self;
            if let Some(idle) = idle.take_if(|_| described.is_ok()) {
                idle.put(job);
            }
            if !is_reused || described.as_ref().is_ok_and(|described| described.errors.is_empty()) {
                return LoadResult {
                    is_provisional: is_reused,
                    ..conclude(described, uses_a_connection, file, task_api)
                };
            }
            // The new process takes the place of the old one only if that has ended.
            self = match Self::fork(airflow, &file, idle).await {
                Ok(again) => again,
                Err(cause) => return LoadResult::not_started(file, &cause, true),
            };
        }
    }
}

pub(crate) fn definitions(described: Described, file: AirflowFile, task_api: &TaskApi) -> Option<PythonFile> {
    match described {
        Ok(described) => convert::file(described, file, &task_api.vault),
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

fn conclude(mut described: Described, uses_a_connection: bool, file: AirflowFile, task_api: &TaskApi) -> LoadResult {
    let inputs = described.as_mut().map(|described| std::mem::take(&mut described.inputs)).unwrap_or_default();
    let is_settled = described.as_ref().is_ok_and(|described| !described.reaches_out && described.errors.is_empty());
    LoadResult {
        description: serde_json::to_value(&described).ok(),
        file: definitions(described, file, task_api),
        inputs,
        secrets_read: task_api.secrets_read(),
        may_change: uses_a_connection || !is_settled,
        is_provisional: false,
    }
}
