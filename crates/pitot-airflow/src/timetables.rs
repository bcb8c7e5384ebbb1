//! Asks the timetable of a DAG in an Airflow file for its runs.

use std::time::Duration;

use pitot_model::definition::Dag;
use pitot_model::limits;
use pitot_model::scheduling::WantedRuns;
use pitot_model::text::check_name;
use pitot_model::timetable::PlannedRun;
use serde_json::json;

use crate::job::{DebugLog, Finished, Job, JobKind, JobUpdate, misplaced_report};
use crate::messages::Report;
use crate::{Airflow, Error, TaskApi};

/// Airflow's own limit on an import normally strikes first.
const LOAD_TIMEOUT: Duration = Duration::from_secs(300);
/// How long the timetable itself may take, once its file is loaded.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);

/// Loads the DAG's file in a process of its own, and returns the runs that its timetable names. Secrets are masked in
/// the error.
pub async fn ask_timetable(
    airflow: &Airflow,
    task_api: &TaskApi,
    dag: &Dag,
    wanted: &WantedRuns,
) -> Result<Vec<PlannedRun>, Error> {
    let file = dag.airflow.as_ref().ok_or(Error::NoFile)?;
    let order = json!({"dag": dag.id, "wanted": wanted, "environment": {"PWD": airflow.setup.root.to_string_lossy()}});
    let job = Job::start(airflow, JobKind::Timetable, file, order).await?;
    let masked = |error: Error| Error::Crashed(task_api.vault.mask(&error.to_string()).into());
    let runs = answer(job, task_api).await.map_err(masked)?;
    for run in &runs {
        check_name("the run's id", &run.run_id, limits::NAME_BYTES).map_err(Error::invalid)?;
        if let Some(partition) = &run.partition {
            check_name("the run's partition", partition, limits::EVENT_FIELD_BYTES).map_err(Error::invalid)?;
        }
    }
    Ok(runs)
}

async fn answer(mut job: Job, task_api: &TaskApi) -> Result<Vec<PlannedRun>, Error> {
    let log = DebugLog(task_api);
    let mut limit = LOAD_TIMEOUT;
    let mut ending = None;
    loop {
        let Ok(update) = tokio::time::timeout(limit, job.next_update(task_api, &log)).await else {
            return Err(Error::Crashed(format!("it gave no answer within {limit:?}")));
        };
        let report = match update? {
            JobUpdate::Report(report) => report,
            JobUpdate::Ended(exit) => return Err(Finished { ending, instances: None, exit }.into_crash()),
        };
        match report {
            Report::PlannedRuns(runs) => return Ok(runs),
            Report::Imported {} => limit = ANSWER_TIMEOUT,
            Report::Outcome(outcome) => ending = Some(outcome),
            _ => return Err(misplaced_report()),
        }
    }
}
