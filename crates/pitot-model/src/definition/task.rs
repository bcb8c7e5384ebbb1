//! A task's definition: what it does, what it depends on, and how it retries and waits.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{Alerts, Operator, Sensor, TriggerRule};
use crate::record::TaskInstance;
use crate::text::{JsonTemplate, Template};
use crate::time::Time;
use crate::{DatasetName, Name};

/// The pool of a task that names none. It cannot be deleted.
pub const DEFAULT_POOL: &str = "default_pool";
/// The queue of a task that names none.
pub const DEFAULT_QUEUE: &str = "default";
/// A worker that serves this takes the tasks of every queue that has no worker of its own.
pub const ANY_QUEUE: &str = "*";

/// One task of a DAG. Its JSON is part of the DAG's version, so the names and order of the fields are fixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    /// Unique within the DAG. Inside a group it starts with the group's id and a dot.
    pub id: Name,
    /// The full id of the innermost group.
    pub group: Option<Name>,
    /// Free text for people to read.
    pub description: Option<String>,
    /// Longer documentation, in Markdown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doc_md: Option<String>,
    /// The names and addresses of pages elsewhere that belong to an instance of the task.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<(String, Template)>,
    /// Who is responsible for the task. It grants no rights.
    pub owner: Option<String>,
    /// What the task does.
    pub action: Action,
    /// Indexes into `Dag::tasks`, ascending, each lower than this task's own.
    pub upstream: Vec<u32>,
    /// Which outcomes of the upstream tasks let this one start.
    pub trigger_rule: TriggerRule,
    /// Whether the task is a setup, a teardown or ordinary work.
    pub role: super::Role,
    /// The setups, direct or not, that must have succeeded whatever the trigger rule.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setups: Vec<u32>,
    /// Makes the task's output decide which downstream tasks run.
    pub decides: Option<Decision>,
    /// A list, or a template that gives one. One instance of the task runs for each item. A task of an Airflow file may
    /// have [`Task::COUNTED_IN_PYTHON`] instead.
    pub expand: Option<JsonTemplate>,
    /// The tasks of a mapped group have equally many instances, and each waits only for those of its own index.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mapped_group: Option<Name>,
    /// Parameters that override the DAG's for this task.
    #[serde(skip_serializing_if = "crate::JsonMap::is_empty")]
    pub params: crate::JsonMap,
    /// How many of the task's instances may hold a slot at once, over all runs. `None` is unlimited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_active_per_dag: Option<u32>,
    /// How many of the task's instances may hold a slot at once in one run. `None` is unlimited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_active_per_run: Option<u32>,
    /// Only an Airflow file sets these.
    #[serde(skip_serializing_if = "super::TaskRules::is_default")]
    pub rules: super::TaskRules,
    /// What follows a failed try.
    pub retry: Retry,
    /// Limits each uninterrupted period that the task spends on a worker, and each try of an Airflow file's wait.
    pub execution_timeout: Option<Duration>,
    /// How often and for how long the task checks, if it waits.
    #[serde(rename = "patience")]
    pub wait_policy: WaitPolicy,
    /// How long after its run is due the task may end without an alert.
    pub sla: Option<Duration>,
    /// Whether the same task in the previous run must have succeeded or been skipped.
    pub depends_on_past: bool,
    /// Like `depends_on_past`, but also for the tasks directly downstream of that previous instance.
    pub wait_for_downstream: bool,
    /// The pool whose slots the task holds while it is queued or running.
    #[serde(deserialize_with = "trimmed")]
    pub pool: Name,
    /// How many of the pool's slots one instance holds.
    pub pool_slots: u32,
    /// Only workers that serve this queue take the task.
    #[serde(deserialize_with = "trimmed")]
    pub queue: Name,
    /// Tasks with a higher weight get free slots first.
    pub priority_weight: i32,
    /// Which other tasks' weights are added to `priority_weight`.
    pub weight_rule: WeightRule,
    /// The names or URIs of the datasets that a task of an Airflow file says it reads. They decide nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inlets: Vec<DatasetName>,
    /// The events that the task's success emits.
    pub outlets: Vec<Outlet>,
    /// Where the task's own alerts go.
    pub alerts: Alerts,
    /// Whether its templates may read other tasks' outputs, which are loaded only then.
    pub reads_outputs: bool,
    /// What the task asks of its pod. Only the Kubernetes executor reads it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<Arc<super::PodSettings>>,
}

impl Default for Task {
    fn default() -> Self {
        Self {
            id: "".into(),
            group: None,
            description: None,
            doc_md: None,
            links: Vec::new(),
            owner: None,
            action: Action::Empty,
            upstream: Vec::new(),
            trigger_rule: TriggerRule::AllSuccess,
            role: super::Role::Work,
            setups: Vec::new(),
            mapped_group: None,
            params: crate::JsonMap::new(),
            max_active_per_dag: None,
            max_active_per_run: None,
            rules: super::TaskRules::default(),
            decides: None,
            expand: None,
            retry: Retry::default(),
            execution_timeout: None,
            wait_policy: WaitPolicy::default(),
            sla: None,
            depends_on_past: false,
            wait_for_downstream: false,
            pool: DEFAULT_POOL.into(),
            pool_slots: 1,
            queue: DEFAULT_QUEUE.into(),
            priority_weight: 1,
            weight_rule: WeightRule::Downstream,
            inlets: Vec::new(),
            outlets: Vec::new(),
            alerts: Alerts::default(),
            reads_outputs: false,
            pod: None,
        }
    }
}

impl Task {
    /// Whether it lies in `group`, directly or through inner groups.
    pub fn is_in_group(&self, group: &str) -> bool {
        let rest = self.group.as_deref().and_then(|own| own.strip_prefix(group));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Whether the task can wait, so that its `wait_policy` applies.
    pub fn waits(&self) -> bool {
        match &self.action {
            Action::Empty => false,
            Action::Wait(_) => true,
            Action::Run(operator) => match &**operator {
                Operator::TriggerDag(trigger) | Operator::AirflowDag { trigger, .. } => trigger.wait,
                Operator::WaitCommand { .. } => true,
                Operator::Bash { .. }
                | Operator::Exec { .. }
                | Operator::Python(_)
                | Operator::Value(_)
                | Operator::When(_)
                | Operator::Sql(_)
                | Operator::SqlCheck(_)
                | Operator::SqlCopy(_)
                | Operator::Http(_)
                | Operator::Send(_)
                | Operator::Airflow(_) => false,
            },
        }
    }

    /// Whether the task is a `wait_command`, whose checks run on a worker and not in the triggerer.
    pub fn checks_on_a_worker(&self) -> bool {
        matches!(&self.action, Action::Run(operator) if matches!(**operator, Operator::WaitCommand { .. }))
    }

    /// Whether the Kubernetes executor makes a pod for the task. It does if the task starts a process, or reaches a
    /// service outside Pitot.
    pub fn needs_a_pod(&self) -> bool {
        let Action::Run(operator) = &self.action else { return false };
        !matches!(**operator, Operator::Value(_) | Operator::When(_) | Operator::TriggerDag(_))
    }

    /// Stands in `expand` for a list that only Python can count. A null would read back from the store as no `expand`.
    pub const COUNTED_IN_PYTHON: JsonTemplate = JsonTemplate(serde_json::Value::Bool(true));

    /// Whether the task is mapped, and only Python can count its instances.
    pub fn is_counted_in_python(&self) -> bool {
        self.in_airflow().is_some() && self.expand == Some(Self::COUNTED_IN_PYTHON)
    }

    /// Returns the task's operator if it runs in Airflow's own task runner.
    pub fn in_airflow(&self) -> Option<&super::AirflowOperator> {
        let Action::Run(operator) = &self.action else { return None };
        if let Operator::Airflow(operator) = &**operator { Some(operator) } else { None }
    }

    /// Whether an outlet must be rendered before its event can be emitted.
    pub fn has_templated_outlets(&self) -> bool {
        self.outlets.iter().any(|outlet| outlet.partition.is_some() || outlet.extra.is_some())
    }

    /// The YAML key that gives the task its kind, such as `bash` or `wait_s3`.
    pub fn kind(&self) -> &'static str {
        match &self.action {
            Action::Empty => "empty",
            Action::Run(operator) => match (&**operator, self.decides) {
                (_, Some(Decision::Branch)) => "branch",
                (_, Some(Decision::ShortCircuit { .. })) => "short_circuit",
                (Operator::Send(sender), None) => sender.into(),
                (operator, None) => operator.into(),
            },
            Action::Wait(sensor) => (&**sensor).into(),
        }
    }
}

/// What a task does, which also decides where it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Nothing. The task succeeds without a worker.
    Empty,
    /// Work for a worker.
    Run(Box<Operator>),
    /// A wait for the triggerer.
    Wait(Box<Sensor>),
}

/// How a task's output decides which downstream tasks run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// The output names the tasks or groups to follow.
    Branch,
    /// A false output skips what is downstream.
    ShortCircuit {
        /// Whether all later tasks are skipped whatever their trigger rules, and not only the direct ones.
        ignore_downstream_trigger_rules: bool,
    },
}

/// How often and how soon a failed task is tried again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    /// How many tries may follow the first.
    pub retries: u32,
    /// The pause before the first retry.
    pub delay: Duration,
    /// The factor by which the delay grows with each try.
    pub backoff: Option<f64>,
    /// The longest pause to which `backoff` may grow the delay.
    pub max_delay: Option<Duration>,
}

impl Default for Retry {
    fn default() -> Self {
        Self { retries: 0, delay: Duration::from_secs(300), backoff: None, max_delay: None }
    }
}

/// How a task waits. Unused by tasks that never do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WaitPolicy {
    /// The time between two checks.
    pub poke_interval: Duration,
    /// One deadline, across restarts and, without `timeout_is_per_try`, across retries.
    pub timeout: Duration,
    /// Skip instead of failing, at the deadline only.
    pub soft_fail: bool,
    /// Whether each try has the whole `timeout`, as in most modes of Airflow's sensors.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub timeout_is_per_try: bool,
    /// Whether a timeout is an ordinary failure, as it is for a deferred sensor on Airflow 2.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retries_after_timeout: bool,
}

impl WaitPolicy {
    /// Returns the time from which `timeout` counts for `instance`, once it has begun to wait.
    pub fn start(&self, instance: &TaskInstance) -> Option<Time> {
        instance.started_at.filter(|_| self.timeout_is_per_try).or(instance.first_started_at)
    }
}

impl Default for WaitPolicy {
    fn default() -> Self {
        Self {
            poke_interval: Duration::from_secs(60),
            timeout: Duration::from_secs(7 * 86_400),
            soft_fail: false,
            timeout_is_per_try: false,
            retries_after_timeout: false,
        }
    }
}

/// How a task's effective priority is computed, as in Airflow.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WeightRule {
    /// Its own weight plus those of all tasks downstream.
    Downstream,
    /// Its own weight plus those of all tasks upstream.
    Upstream,
    /// Its own weight alone.
    Absolute,
}

/// A dataset event that a task's success emits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outlet {
    /// The dataset that gets the event.
    pub dataset: DatasetName,
    /// The run's partition, unless given.
    pub partition: Option<Template>,
    /// An object. Its templates also see the task's `output`.
    pub extra: Option<JsonTemplate>,
}

/// A name from an Airflow file, or from a version that an earlier release stored, may have space around it.
fn trimmed<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Name, D::Error> {
    Ok(String::deserialize(deserializer)?.trim().into())
}
