//! One load of one Python file, from its job to its definitions.

use std::path::PathBuf;
use std::time::Duration;

use pitot_dags::PythonFile;
use pitot_model::definition::AirflowFile;
use pitot_model::record::SecretKind;
use serde_json::Value;

use crate::description::FileDescription;
use crate::job::{DebugLog, Finished, Job, JobUpdate, misplaced_report};
use crate::messages::Report;
use crate::task_api::SecretRead;
use crate::{Error, TaskApi, convert};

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
}

pub(crate) fn definitions(described: Described, file: AirflowFile, task_api: &TaskApi) -> Option<PythonFile> {
    match described {
        Ok(described) => convert::file(described, file, &task_api.vault),
        Err(cause) => Some(convert::broken(file.path, &task_api.vault.mask(&cause))),
    }
}

pub(crate) async fn read(mut job: Job, task_api: &TaskApi, file: AirflowFile) -> LoadResult {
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
    let mut described: Described = match described.await {
        Ok(described) => described.map_err(|cause: Error| cause.to_string()),
        Err(_) => Err(format!("it was not loaded within {HARD_TIMEOUT:?}")),
    };
    let inputs = described.as_mut().map(|described| std::mem::take(&mut described.inputs)).unwrap_or_default();
    let is_settled = described.as_ref().is_ok_and(|described| !described.reaches_out && described.errors.is_empty());
    LoadResult {
        description: serde_json::to_value(&described).ok(),
        file: definitions(described, file, task_api),
        inputs,
        secrets_read: task_api.secrets_read(),
        may_change: uses_a_connection || !is_settled,
    }
}
