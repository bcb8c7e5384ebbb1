//! A run to render templates for.

use std::sync::Arc;

use chrono::TimeDelta;
use pitot_model::JsonMap;
use pitot_model::definition::{Dag, Task};
use pitot_model::record::{
    Event, Lookup, NewEvent, Outputs, Run, RunContext, RunDetail, RunKind, RunState, TaskContext, TaskInstance,
    UnreadableSecret,
};
use pitot_model::time::{Interval, Time};
use pitot_template::Scope;
use serde_json::{Value, json};

pub fn time(text: &str) -> Time {
    text.parse().unwrap()
}

pub fn object(value: Value) -> JsonMap {
    value.as_object().unwrap().clone()
}

pub struct Variables(pub Value);

impl Lookup for Variables {
    fn variable(&self, key: &str) -> Option<Result<String, UnreadableSecret>> {
        self.0.get(key)?.as_str().map(str::to_owned).map(Ok)
    }

    fn connection(&self, id: &str) -> Option<Result<JsonMap, UnreadableSecret>> {
        (id == "dwh").then(|| Ok(object(json!({"host": "db", "port": 5432, "extra_dejson": {"ssl": true}}))))
    }
}

pub fn lookup() -> Arc<dyn Lookup> {
    Arc::new(Variables(json!({"flags": "-a -b", "token": "s3cret"})))
}

/// A run of `sales` for 29 February 2024, with the tasks `fetch`, `each` (mapped), `group.count` and `load`.
pub fn run() -> RunContext {
    let task = |id: &str| Task { id: id.into(), ..Task::default() };
    let tasks = vec![
        task("fetch"),
        Task { expand: Some(Default::default()), ..task("each") },
        task("group.count"),
        task("load"),
    ];
    let params = object(json!({"table": "raw.orders", "cols": ["a", "b"], "limit": 100}));
    let start = time("2024-02-29T00:00:00Z");
    let run = Run {
        key: 1,
        dag: "sales".into(),
        run_id: "by_hand".into(),
        version: "1".into(),
        kind: RunKind::Manual,
        state: RunState::Running,
        logical_date: start,
        interval: Interval { start, end: start + TimeDelta::days(1) },
        partition: None,
        backfill: None,
        created_at: start,
        started_at: Some(start),
        ended_at: None,
        rests_until: None,
        detail: RunDetail::default(),
    };
    let dag = Dag {
        id: "sales".into(),
        owner: Some("ana".into()),
        tags: vec!["dwh".into()],
        params,
        tasks,
        ..Dag::default()
    };
    RunContext {
        dag: Arc::new(dag),
        dag_folder: Some(std::path::Path::new("/dags").into()),
        run,
        events: Default::default(),
        outputs: Outputs::new(),
    }
}

pub fn outputs(by_task: Value) -> Outputs {
    object(by_task).into_iter().map(|(task, output)| (task, output.into())).collect()
}

pub fn event(dataset: &str, extra: Value) -> Event {
    let body = NewEvent {
        dataset: dataset.into(),
        source: "test".into(),
        id: "e1".into(),
        extra: object(extra).into(),
        ..NewEvent::default()
    };
    Event { seq: 1, stored_at: time("2024-02-29T06:00:00Z"), body }
}

/// The task `load` in that run.
pub fn load(run: RunContext) -> TaskContext {
    TaskContext {
        run: Arc::new(run),
        instance: TaskInstance { task: 3, try_number: 2, ..TaskInstance::default() },
        item: None,
        output: None,
    }
}

pub fn scope_of(run: RunContext) -> Scope {
    Scope::task(&load(run), lookup())
}

pub fn scope() -> Scope {
    scope_of(run())
}

/// A scope in which `key` is outside text.
pub fn with_key(key: impl Into<Value>) -> Scope {
    scope().with_outside("key", key.into())
}

pub fn text(scope: &Scope, source: &str) -> String {
    scope.text(&source.into()).unwrap_or_else(|error| panic!("{source}: {error}"))
}

pub fn error(scope: &Scope, source: &str) -> String {
    scope.text(&source.into()).expect_err(source).to_string()
}

/// Runs every case, and fails with all that differ.
pub fn assert_all<'a, T: PartialEq + std::fmt::Debug>(cases: impl IntoIterator<Item = (&'a str, T, T)>) {
    let differing = cases.into_iter().filter(|(_, actual, expected)| actual != expected);
    let lines: Vec<_> =
        differing.map(|(case, actual, expected)| format!("{case}\n   got {actual:?}\n  want {expected:?}")).collect();
    assert!(lines.is_empty(), "{}", lines.join("\n"));
}
