//! Records to store.

use std::sync::Arc;

use chrono::TimeDelta;
use pitot_model::JsonMap;
use pitot_model::definition::{Action, Condition, Dag, Operator, Process, Sender, Sensor, Task, TimeBase, TimeWait};
use pitot_model::record::{
    Alert, AlertKind, Attempt, DagRecord, DeadLetter, Delivery, Event, InstanceIndex, LogChunk, NewEvent, Run,
    RunDetail, RunKey, RunKind, RunState, TaskInstance, TaskState,
};
use pitot_model::scheduling::{Changes, TaskRow};
use pitot_model::time::{Interval, Time};
use pitot_store::{LogName, Store};
use serde_json::Value;

/// Text that a careless store would take for SQL, a placeholder, a pattern or two lines.
pub const AWKWARD: &str = "it's \"é\" 日本 🦀 ? $1 {} %_\\ --\r\n;";

/// An instant that needs every microsecond.
pub fn at(hours: i64) -> Time {
    "2026-01-31T00:00:00.000001Z".parse::<Time>().unwrap() + TimeDelta::hours(hours)
}

pub fn object(value: Value) -> JsonMap {
    serde_json::from_value(value).expect("an object")
}

pub fn event(dataset: &str, id: impl ToString) -> NewEvent {
    NewEvent { dataset: dataset.into(), source: "api".into(), id: id.to_string(), ..NewEvent::default() }
}

pub fn ids(events: &[Event]) -> Vec<&str> {
    events.iter().map(|event| &*event.body.id).collect()
}

pub fn keys(runs: &[Run]) -> Vec<RunKey> {
    runs.iter().map(|run| run.key).collect()
}

pub fn bash(id: &str) -> Task {
    let operator = Operator::Bash { script: AWKWARD.into(), process: Process::default() };
    Task { id: id.into(), action: Action::Run(Box::new(operator)), ..Task::default() }
}

pub fn sensor(id: &str) -> Task {
    let wait = TimeWait::Delta { delta: std::time::Duration::from_secs(1), from: TimeBase::TaskStart };
    Task { id: id.into(), action: Action::Wait(Box::new(Sensor::WaitTime(wait))), ..Task::default() }
}

pub fn dag(id: &str, tasks: Vec<Task>) -> Dag {
    Dag { id: id.into(), tasks, max_active_runs: None, ..Dag::default() }
}

/// A DAG that all of `datasets` together trigger.
pub fn listener(id: &str, datasets: &[&str], tasks: Vec<Task>) -> Dag {
    let condition = Condition::All(datasets.iter().map(|name| Condition::Dataset((*name).into())).collect());
    Dag { triggered_by: Some(condition), ..dag(id, tasks) }
}

pub fn dag_record(dag: &Dag) -> DagRecord {
    DagRecord {
        link: None,
        sliced_work: None,
        id: dag.id.clone(),
        version: dag.version(),
        file: "team/main.yaml".into(),
        paused: false,
        last_good_revision: None,
        first_seen: at(0),
        missing_since: None,
        claimed_hours: Default::default(),
        last_tick: None,
        last_planned: None,
        planned: Vec::new(),
    }
}

/// The changes that put `dags` in force.
pub fn defining(dags: &[&Dag]) -> Changes {
    Changes {
        versions: dags.iter().map(|&dag| (dag.version(), Arc::new(dag.clone()))).collect(),
        dags: dags.iter().map(|dag| dag_record(dag)).collect(),
        ..Changes::default()
    }
}

/// A run that has started, dated `hour`.
pub fn run(dag: &Dag, key: RunKey, hour: i64) -> Run {
    Run {
        key,
        dag: dag.id.clone(),
        run_id: format!("run-{key}").into(),
        version: dag.version(),
        kind: RunKind::Manual,
        state: RunState::Running,
        logical_date: at(hour),
        interval: Interval::at(at(hour)),
        partition: None,
        backfill: None,
        created_at: at(0),
        started_at: Some(at(0)),
        ended_at: None,
        rests_until: None,
        detail: RunDetail::default(),
    }
}

pub fn row(dag: &Dag, run: RunKey, instance_index: InstanceIndex, state: TaskState) -> TaskRow {
    let instance = TaskInstance { task: instance_index, state, try_number: 1, serial: 1, ..TaskInstance::default() };
    TaskRow { run, instance_index, id: dag.tasks[instance_index as usize].id.clone(), instance }
}

/// A stretch of the first try of the task `work`.
pub fn chunk(run: RunKey, number: u32, text: &str) -> LogChunk {
    let attempt = Attempt { run, instance_index: 0, serial: 1 };
    LogChunk { attempt, task: "work".into(), map_index: None, try_number: 1, number, text: text.into() }
}

/// Reads back the whole log that [`chunk`]s have made.
pub async fn log_of(store: &Store, run: RunKey, map_index: Option<u32>, try_number: u32) -> String {
    let name = LogName { run, task: "work".into(), map_index, try_number };
    let mut log = String::new();
    let mut after = None;
    loop {
        let chunks = store.log_after(&name, after).await.unwrap();
        let Some((last, _)) = chunks.last() else { return log };
        after = Some(*last);
        log.extend(chunks.into_iter().map(|(_, text)| text));
    }
}

pub fn alert(title: &str) -> Alert {
    Alert {
        kind: AlertKind::Failure,
        time: at(1),
        title: title.into(),
        message: AWKWARD.into(),
        dag: Some("load".into()),
        run_id: Some("run-1".into()),
        task: Some("work".into()),
        try_number: Some(2),
        dataset: None,
    }
}

pub fn delivery(title: &str) -> Delivery {
    let sender = Sender::Slack { conn: "chat".into(), channel: Some("#data".into()), text: None };
    Delivery { cause: None, alert: alert(title), sender, run: Some(1), instance_index: Some(0) }
}

pub fn dead_letter(time: Time, reason: &str) -> DeadLetter {
    DeadLetter::new(time, "pitot.in.dataset", reason, b"\xFF\0{not json")
}
