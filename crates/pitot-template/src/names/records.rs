//! Airflow's `dag`, `dag_run`, `task` and `ti`.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr};
use minijinja::{State, Value};
use pitot_model::record::{RunContext, RunKind, TaskContext};
use pitot_model::time::Time;

use super::{json, xcom};
use crate::dates::{Moment, Zone};
use crate::python::args::within;
use crate::python::{Result, fail};

/// The fields of `dag_run` and `ti` that hold outside text. `dag` and `task` have none.
pub const OUTSIDE: [&str; 3] = ["conf", "run_id", "partition_key"];

#[derive(Debug)]
pub enum Record {
    Dag(Arc<RunContext>),
    Run(Arc<RunContext>),
    Task(Arc<TaskContext>),
    TaskInstance(Arc<TaskContext>),
}

fn date(time: impl Into<Option<Time>>) -> Value {
    time.into().map(Moment::utc).into()
}

fn of_dag(run: &RunContext, field: &str) -> Option<Value> {
    let dag = &run.dag;
    Some(match field {
        "dag_id" => dag.id.as_name().into(),
        "owner" => dag.owner.as_deref().into(),
        "tags" => dag.tags.iter().collect(),
        "description" => dag.description.as_deref().into(),
        "timezone" => Value::from_object(Zone::from(dag.timezone)),
        "folder" => dag.folder_in(run.dag_folder.as_ref()?).to_string_lossy().into(),
        "task_ids" => dag.tasks.iter().map(|task| &task.id).collect(),
        "start_date" => date(dag.timetable.as_ref().and_then(|timetable| timetable.start)),
        "end_date" => date(dag.timetable.as_ref().and_then(|timetable| timetable.end)),
        _ => return None,
    })
}

fn of_run(context: &Arc<RunContext>, field: &str) -> Option<Value> {
    let run = &context.run;
    Some(match field {
        "conf" => json::conf(context),
        "run_id" => run.run_id.as_name().into(),
        "partition_key" => run.partition.clone().into(),
        "id" => run.key.into(),
        "dag_id" => run.dag.as_name().into(),
        "state" => run.state.to_string().into(),
        "run_type" if run.kind == RunKind::Dataset => "asset_triggered".into(),
        "run_type" => run.kind.to_string().into(),
        "external_trigger" => (run.kind == RunKind::Manual).into(),
        "logical_date" | "execution_date" => date(run.logical_date),
        "data_interval_start" => date(run.interval.start),
        "data_interval_end" => date(run.interval.end),
        "run_after" => date(run.run_after()),
        "queued_at" => date(run.created_at),
        "start_date" => date(run.started_at),
        "end_date" => date(run.ended_at),
        _ => return None,
    })
}

fn of_task(context: &TaskContext, field: &str) -> Option<Value> {
    let dag = &context.run.dag;
    let task = context.task();
    Some(match field {
        "task_id" => (&task.id).into(),
        "dag_id" => dag.id.as_name().into(),
        "owner" => task.owner.as_deref().or(dag.owner.as_deref()).into(),
        "retries" => task.retry.retries.into(),
        "pool" => (&task.pool).into(),
        "queue" => (&task.queue).into(),
        "priority_weight" => task.priority_weight.into(),
        "upstream_task_ids" => {
            task.upstream.iter().filter_map(|index| dag.tasks.get(*index as usize)).map(|task| &task.id).collect()
        }
        "downstream_task_ids" => dag
            .tasks
            .iter()
            .filter(|task| task.upstream.contains(&context.instance.task))
            .map(|task| &task.id)
            .collect(),
        _ => return None,
    })
}

fn of_instance(context: &Arc<TaskContext>, field: &str) -> Option<Value> {
    let instance = &context.instance;
    Some(match field {
        "try_number" => instance.try_number.into(),
        "max_tries" => instance.cleared_at_try.saturating_add(context.task().retry.retries).into(),
        "map_index" => instance.map_index.map_or(-1, i64::from).into(),
        "state" => instance.state.to_string().into(),
        "hostname" => instance.worker.as_deref().into(),
        "start_date" => date(instance.started_at),
        "end_date" => date(instance.ended_at),
        "duration" => {
            instance.ended_at.zip(instance.started_at).map(|(end, start)| (end - start).as_seconds_f64()).into()
        }
        "task" => Value::from_object(Record::Task(context.clone())),
        "run_id" | "logical_date" | "execution_date" => return of_run(&context.run, field),
        _ => return of_task(context, field),
    })
}

impl Object for Record {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match &**self {
            Self::Dag(run) => of_dag(run, key.as_str()?),
            Self::Run(run) => of_run(run, key.as_str()?),
            Self::Task(task) => of_task(task, key.as_str()?),
            Self::TaskInstance(task) => of_instance(task, key.as_str()?),
        }
    }

    fn call_method(self: &Arc<Self>, _: &mut State, method: &str, args: &[Value]) -> Result<Value> {
        match (&**self, method) {
            (Self::TaskInstance(task), "xcom_pull") => xcom::pull(task, args).map_err(within(method)),
            _ => Err(fail(format!("the method `{method}` is undefined"))),
        }
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &**self {
            Self::Dag(run) => write!(f, "<DAG: {}>", run.dag.id),
            Self::Run(run) => write!(f, "<DagRun {}: {}>", run.dag.id, run.run.run_id),
            Self::Task(task) => write!(f, "<Task: {}>", task.task().id),
            Self::TaskInstance(task) => write!(f, "<TaskInstance: {}.{}>", task.run.dag.id, task.label()),
        }
    }
}
