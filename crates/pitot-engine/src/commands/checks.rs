//! The checks that refuse a command before it changes anything.

use std::collections::BTreeSet;

use pitot_model::record::{InstanceIndex, Run, RunKind};
use pitot_model::scheduling::Refusal;
use pitot_model::text::{check_json, check_name};
use pitot_model::{JsonMap, limits, sealed};
use serde_json::Value;

use crate::catalog::DagEntry;
use crate::events::Requirements;
use crate::tasks::ActiveRun;

fn invalid(cause: impl ToString) -> Refusal {
    Refusal::Invalid(cause.to_string())
}

pub(super) fn pool_name(name: &str) -> Result<(), Refusal> {
    check_name("the pool's name", name, limits::NAME_BYTES).map_err(invalid)
}

pub(super) fn partition(name: &str) -> Result<(), Refusal> {
    check_name("partition", name, limits::EVENT_FIELD_BYTES).map_err(invalid)
}

/// Checks a run id that a user chose.
pub(super) fn run_id(id: &str) -> Result<(), Refusal> {
    check_name("run_id", id, limits::NAME_BYTES).map_err(invalid)?;
    if [".", ".."].contains(&id) {
        return Err(Refusal::Invalid(format!("a run_id of {id:?} could not be named in a URL")));
    }
    for kind in [RunKind::Scheduled, RunKind::Dataset, RunKind::Backfill] {
        let prefix = format!("{kind}__");
        if id.starts_with(&prefix) {
            let message = format!("run ids that start with {prefix} are kept for the runs that Pitot makes");
            return Err(Refusal::Invalid(message));
        }
    }
    Ok(())
}

/// Refuses a DAG that cannot take new runs, and a `conf` that breaks the limits or the DAG's params.
pub(super) fn new_runs(entry: &DagEntry, conf: Option<&JsonMap>) -> Result<(), Refusal> {
    let record = entry.record();
    let dag = &record.id;
    if record.missing_since.is_some() && !record.runs_in_airflow() {
        return Err(Refusal::NotFound(format!("no file defines DAG {dag} any more; it was in {}", record.file)));
    }
    if entry.runs.unfinished() >= limits::BACKLOG {
        return Err(Refusal::Conflict(format!("DAG {dag} has {} unfinished runs, the limit", limits::BACKLOG)));
    }
    // A conf with sealed secrets cannot be checked here. Whoever sealed it has checked it in the clear.
    if conf.is_some_and(sealed::is_in_map) {
        return Ok(());
    }
    if let Some(conf) = conf {
        check_json("conf", &Value::Object(conf.clone()), limits::EXTRA_BYTES).map_err(invalid)?;
    }
    entry.plan().dag.check_params(conf).map_err(invalid)
}

/// Refuses to clear a run to its DAG's latest version when the version in memory is not what the folder holds.
pub(super) fn has_latest_version(entry: &DagEntry) -> Result<(), Refusal> {
    let record = entry.record();
    if record.runs_in_airflow() {
        return Ok(());
    }
    if entry.is_outdated() {
        return Err(Refusal::Conflict(format!(
            "{} has an error, so the latest version of DAG {} is not loaded; `pitot dags problems` shows it. \
             Fix the file, or clear with --latest-version=false to run the old code again",
            record.file, record.id
        )));
    }
    if record.missing_since.is_some() {
        return Err(Refusal::Conflict(format!(
            "no file defines DAG {} any more, so it has no latest version; it was in {}. \
             Define it again, then clear the run",
            record.id, record.file
        )));
    }
    Ok(())
}

/// Refuses to run tasks here in a run whose events only Airflow has.
pub(super) fn has_its_events(entry: &DagEntry, run: &Run) -> Result<(), Refusal> {
    let lacks_events = run.detail.in_airflow && run.kind == RunKind::Dataset && run.detail.events == 0;
    if lacks_events && !entry.record().runs_in_airflow() {
        return Err(Refusal::Conflict(format!(
            "Airflow made run {}, and only Airflow has its events; release the DAG to run it again there",
            run.run_id
        )));
    }
    Ok(())
}

/// Refuses to mark only some tasks of a run that has not started and may lack the data that it requires. Marking
/// starts the run, so its other tasks would run without that data.
pub(super) fn mark_keeps_requirements(
    run: &ActiveRun,
    marked: &BTreeSet<InstanceIndex>,
    requirements: &Requirements,
) -> Result<(), Refusal> {
    let dag = &run.plan.dag;
    // Which requirements a run had met is forgotten when it ends.
    let has_ended_with_requirements = run.record.state.is_finished() && !dag.requires.is_empty();
    let may_lack_data = requirements.is_waiting(run.record.key) || has_ended_with_requirements;
    if !run.has_started() && may_lack_data && marked.len() < dag.tasks.len() {
        return Err(Refusal::Conflict(format!(
            "run {} has not started, and marking only some of its tasks would let the others run without the \
             data that it requires; mark the whole run, or clear it to let it wait for the data",
            run.record.run_id
        )));
    }
    Ok(())
}
