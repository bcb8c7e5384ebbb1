//! Short ways to write DAGs, tasks and times.

use std::sync::Arc;
use std::time::Duration;

use chrono_tz::Tz;

use pitot_model::Name;
use pitot_model::definition::*;
use pitot_model::scheduling::{DefinedDag, Definitions};
use pitot_model::text::JsonTemplate;
use pitot_model::time::{self, Time};
use pitot_model::timetable::{Semantics, Timetable};

/// When every world begins: Sunday, 1 March 2026, 00:00 UTC.
pub const START: Time = Time::from_timestamp_nanos(1_772_323_200_000_000_000);

pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub const fn minutes(count: u64) -> Duration {
    seconds(60 * count)
}

pub const fn hours(count: u64) -> Duration {
    minutes(60 * count)
}

pub const fn days(count: u64) -> Duration {
    hours(24 * count)
}

pub fn at(text: &str) -> Time {
    time::parse(text, Tz::UTC).unwrap()
}

/// The words of `text`.
pub fn names(text: &str) -> Vec<Name> {
    text.split_whitespace().map(Name::from).collect()
}

/// A task that names its upstream tasks.
#[derive(Clone)]
pub struct Step {
    task: Task,
    after: Vec<Name>,
}

fn step(id: &str, action: Action) -> Step {
    let group = id.rsplit_once('.').map(|(group, _)| group.into());
    Step { task: Task { id: id.into(), group, action, ..Task::default() }, after: Vec::new() }
}

/// Succeeds at once, without a worker.
pub fn empty(id: &str) -> Step {
    step(id, Action::Empty)
}

/// Runs on a worker.
pub fn job(id: &str) -> Step {
    step(id, Action::Run(Box::new(Operator::Bash { script: "true".into(), process: Process::default() })))
}

/// Waits in the triggerer.
pub fn sensor(id: &str, timeout: Duration) -> Step {
    let wait = DatasetWait { dataset: "elsewhere".into(), partition: None, newer_than: None };
    step(id, Action::Wait(Box::new(Sensor::WaitDataset(wait)))).with(|task| task.wait_policy.timeout = timeout)
}

pub fn wait_command(id: &str, poke_interval: Duration, timeout: Duration) -> Step {
    let action = Action::Run(Box::new(Operator::WaitCommand { script: "true".into(), process: Process::default() }));
    step(id, action).with(|task| task.wait_policy = WaitPolicy { poke_interval, timeout, ..WaitPolicy::default() })
}

impl Step {
    pub fn with(mut self, change: impl FnOnce(&mut Task)) -> Self {
        change(&mut self.task);
        self
    }

    pub fn after(self, upstream: &str) -> Self {
        Self { after: names(upstream), ..self }
    }

    pub fn rule(self, rule: TriggerRule) -> Self {
        self.with(|task| task.trigger_rule = rule)
    }

    pub fn retries(self, retries: u32, delay: Duration) -> Self {
        self.with(|task| task.retry = Retry { retries, delay, ..Retry::default() })
    }

    pub fn outlet(self, dataset: &str) -> Self {
        self.with(|task| task.outlets.push(Outlet { dataset: dataset.into(), partition: None, extra: None }))
    }

    pub fn mapped(self) -> Self {
        self.with(|task| task.expand = Some(JsonTemplate("{{ items }}".into())))
    }

    pub fn decides(self, decision: Decision) -> Self {
        self.with(|task| task.decides = Some(decision))
    }

    pub fn pool(self, pool: &str, slots: u32) -> Self {
        self.with(|task| {
            task.pool = pool.into();
            task.pool_slots = slots;
        })
    }

    pub fn queue(self, queue: &str) -> Self {
        self.with(|task| task.queue = queue.into())
    }

    pub fn weight(self, weight: i32, rule: WeightRule) -> Self {
        self.with(|task| {
            task.priority_weight = weight;
            task.weight_rule = rule;
        })
    }

    pub fn depends_on_past(self) -> Self {
        self.with(|task| task.depends_on_past = true)
    }

    pub fn alerting(self) -> Self {
        self.with(|task| task.alerts = all_alerts())
    }
}

/// Each step must come after those that it names.
pub fn dag(id: &str, steps: impl IntoIterator<Item = Step>) -> Dag {
    let mut dag = Dag { id: id.into(), ..Dag::default() };
    for Step { task, after } in steps {
        let mut upstream = Vec::from_iter(after.iter().map(|id| dag.task_index(id).expect("an earlier task")));
        upstream.sort_unstable();
        dag.tasks.push(Task { upstream, ..task });
    }
    dag
}

/// Reads `a & b | c`, in which `&` binds tighter.
pub fn on(text: &str) -> Option<Condition> {
    let joined = |mut parts: Vec<Condition>, join: fn(Vec<Condition>) -> Condition| match parts.len() {
        1 => parts.remove(0),
        _ => join(parts),
    };
    let all = |text: &str| {
        joined(text.split('&').map(|name| Condition::Dataset(name.trim().into())).collect(), Condition::All)
    };
    Some(joined(text.split('|').map(all).collect(), Condition::Any))
}

pub fn timetable(schedule: &str, start: Option<Time>, end: Option<Time>) -> Option<Timetable> {
    Some(Timetable {
        schedule: schedule.parse().unwrap(),
        timezone: Tz::UTC.into(),
        semantics: Semantics::Interval,
        start,
        end,
    })
}

pub fn webhook() -> Vec<Sender> {
    vec![Sender::Webhook { conn: None, url: "https://alerts.example".into(), headers: Vec::new(), json: None }]
}

pub fn all_alerts() -> Alerts {
    Alerts {
        on_failure: webhook(),
        on_retry: webhook(),
        on_success: webhook(),
        on_sla_miss: webhook(),
        ..Alerts::default()
    }
}

pub fn fresh_within(name: &str, freshness: Duration) -> Arc<Dataset> {
    let name = name.into();
    let freshness = Some(freshness);
    Arc::new(Dataset {
        name,
        project: pitot_model::definition::default_project(),
        folder: "".into(),
        description: None,
        watch: None,
        freshness,
        on_late: webhook(),
        asset: None,
    })
}

pub fn in_file(file: &str, dag: Dag) -> DefinedDag {
    DefinedDag { file: file.into(), version: dag.version(), dag: Arc::new(dag) }
}

/// Each DAG in a file that is named after it.
pub fn folder(dags: impl IntoIterator<Item = Dag>) -> Definitions {
    let dags = dags.into_iter().map(|dag| in_file(&format!("{}.yaml", dag.id), dag));
    Definitions { dags: dags.collect(), ..Definitions::default() }
}
