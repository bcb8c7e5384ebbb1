//! `trigger_dag` and `airflow_dag`: start a run, or find the one that an earlier try started.
//!
//! As in Airflow, a `TriggerDagRunOperator` starts a new run on each try.

use pitot_connect::OwnDates;
use pitot_model::definition::TriggerDag;
use pitot_model::record::Outcome;
use pitot_model::scheduling::Trigger;
use pitot_model::time::{self, Time};
use pitot_model::{DagId, JsonMap, RunId};
use serde_json::{Value, json};

use super::{Job, Result};

/// How much of a derived run id may be the DAG's and the task's names. The rest must fit within the limit too.
const READABLE_CHARS: usize = 200;
const DIGEST_CHARS: usize = 16;

struct Target {
    dag: DagId,
    run_id: RunId,
    logical_date: Time,
    conf: Option<JsonMap>,
}

pub async fn in_pitot(job: &Job<'_>, trigger: &TriggerDag) -> Result<Outcome> {
    let Target { dag, run_id, logical_date, conf } = render(job, trigger)?;
    job.site.find_dag(&job.context.run.dag.project, &dag).await;
    let is_from_airflow = job.context.is_from_airflow();
    let partition =
        job.context.run.run.partition.clone().filter(|_| trigger.logical_date.is_none() && !is_from_airflow);
    let run = Trigger {
        run_id: Some(run_id.clone()),
        logical_date: Some(logical_date),
        partition,
        conf,
        ..Trigger::default()
    };
    match job.task_api().start_run(dag.clone(), run).await? {
        None => job.log.note(format!("Started run {run_id} of {dag}")).await,
        Some(state) => job.log.note(format!("{dag} already has run {run_id}, whose state is {state}")).await,
    }
    if is_from_airflow {
        job.push_xcom("trigger_run_id", json!(run_id)).await?;
    }
    if trigger.pushes_logical_date {
        job.push_xcom("trigger_logical_date_iso", time::isoformat(logical_date).into()).await?;
    }
    conclude(job, trigger, &dag, &run_id)
}

pub async fn in_airflow(job: &Job<'_>, conn: &str, trigger: &TriggerDag) -> Result<Outcome> {
    let Target { dag, run_id, logical_date, conf } = render(job, trigger)?;
    let conf = conf.map(Value::Object);
    let airflow = job.clients().airflow(conn).await?;
    let (logical_date, interval) = if trigger.logical_date.is_some() || job.context.is_from_airflow() {
        (logical_date, None)
    } else {
        OwnDates::of(&job.context.run).of_new_run(airflow.next_interval(&dag).await?)
    };
    let run = airflow.trigger(&dag, &run_id, logical_date, interval, conf.as_ref()).await?;
    job.log.note(format!("Airflow has run {} of {dag}, whose state is {}", run.run_id, run.state)).await;
    conclude(job, trigger, &dag, &run.run_id)
}

fn conclude(job: &Job, trigger: &TriggerDag, dag: &str, run_id: &str) -> Result<Outcome> {
    let output = json!({"dag": dag, "run_id": run_id});
    if trigger.wait {
        return Ok(Outcome::Deferred { output });
    }
    job.success(if job.context.is_from_airflow() { Value::Null } else { output }, JsonMap::new())
}

fn render(job: &Job, trigger: &TriggerDag) -> Result<Target> {
    let scope = &job.scope;
    let run = &job.context.run;
    let logical_date = match &trigger.logical_date {
        Some(date) => time::parse(&scope.text(date)?, run.dag.timezone)?,
        None if job.context.is_from_airflow() => time::now(),
        None => run.run.logical_date,
    };
    let run_id = match &trigger.run_id {
        Some(run_id) => scope.text(run_id)?,
        None if job.context.is_from_airflow() => format!("manual__{}", time::isoformat(logical_date)),
        None => derived_run_id(&run.run.dag, &job.context.task().id, &job.identity()),
    };
    let conf = match trigger.conf.as_ref().map(|conf| scope.json(conf)).transpose()? {
        None | Some(Value::Null) => None,
        Some(Value::Object(conf)) => Some(conf),
        Some(other) => return Err(format!("`conf` must give a mapping, but it gave {other}").into()),
    };
    let dag = scope.text(&trigger.dag)?;
    // A YAML block or a Jinja statement easily leaves a space or a newline around a name.
    Ok(Target { dag: dag.trim().into(), run_id: run_id.trim().into(), logical_date, conf })
}

/// Returns a run id that has only characters which Airflow allows too.
fn derived_run_id(dag: &str, task: &str, identity: &str) -> String {
    let readable =
        format!("{dag}__{task}").replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
    format!("triggered__{readable:.READABLE_CHARS$}__{identity:.DIGEST_CHARS$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_derived_run_id_is_plain_and_within_the_limit() {
        let identity = "0123456789abcdef0123456789abcdef";
        assert_eq!(derived_run_id("a", "group.é", identity), "triggered__a__group____0123456789abcdef");
        assert!(derived_run_id(&"d".repeat(250), &"t".repeat(250), identity).len() <= pitot_model::limits::NAME_BYTES);
    }
}
