use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{Alerts, Operator, Sensor, TriggerRule};
use crate::text::{JsonTemplate, Template};
use crate::{DatasetName, Name};

pub const DEFAULT_POOL: &str = "default_pool";
pub const DEFAULT_QUEUE: &str = "default";
/// A worker that serves this takes the tasks of every queue that has no worker of its own.
pub const ANY_QUEUE: &str = "*";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    /// Inside a group it starts with the group's id and a dot.
    pub id: Name,
    /// The full id of the innermost group.
    pub group: Option<Name>,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub action: Action,
    /// Indexes into `Dag::tasks`, ascending, each lower than this task's own.
    pub upstream: Vec<u32>,
    pub trigger_rule: TriggerRule,
    pub role: super::Role,
    /// The setups, direct or not, that must have succeeded whatever the trigger rule.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setups: Vec<u32>,
    /// Makes the task's output decide which downstream tasks run.
    pub decides: Option<Decision>,
    /// A list, or a template that gives one. One instance of the task runs for each item.
    pub expand: Option<JsonTemplate>,
    /// The tasks of a mapped group have equally many instances, and each waits only for those of its own index.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mapped_group: Option<Name>,
    /// Laid over the DAG's.
    #[serde(skip_serializing_if = "crate::JsonMap::is_empty")]
    pub params: crate::JsonMap,
    /// How many of its instances may hold a slot at once, over all runs and in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_active_per_dag: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_active_per_run: Option<u32>,
    pub retry: Retry,
    /// Limits each stretch on a worker.
    pub execution_timeout: Option<Duration>,
    #[serde(rename = "patience")]
    pub wait_policy: WaitPolicy,
    pub sla: Option<Duration>,
    pub depends_on_past: bool,
    pub wait_for_downstream: bool,
    pub pool: Name,
    pub pool_slots: u32,
    pub queue: Name,
    pub priority_weight: i32,
    pub weight_rule: WeightRule,
    pub outlets: Vec<Outlet>,
    pub alerts: Alerts,
    /// Whether its templates may read other tasks' outputs, which are loaded only then.
    pub reads_outputs: bool,
}

impl Default for Task {
    fn default() -> Self {
        Self {
            id: "".into(),
            group: None,
            description: None,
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
            outlets: Vec::new(),
            alerts: Alerts::default(),
            reads_outputs: false,
        }
    }
}

impl Task {
    /// Whether it lies in `group`, directly or through inner groups.
    pub fn is_in_group(&self, group: &str) -> bool {
        let rest = self.group.as_deref().and_then(|own| own.strip_prefix(group));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Whether its `patience` applies.
    pub fn waits(&self) -> bool {
        match &self.action {
            Action::Empty => false,
            Action::Wait(_) => true,
            Action::Run(operator) => match &**operator {
                Operator::TriggerDag(trigger) | Operator::AirflowDag { trigger, .. } => trigger.wait,
                _ => self.checks_on_a_worker(),
            },
        }
    }

    pub fn checks_on_a_worker(&self) -> bool {
        matches!(&self.action, Action::Run(operator) if matches!(**operator, Operator::WaitCommand { .. }))
    }

    pub fn in_airflow(&self) -> Option<&super::AirflowOperator> {
        let Action::Run(operator) = &self.action else { return None };
        if let Operator::Airflow(operator) = &**operator { Some(operator) } else { None }
    }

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Empty,
    /// Work for a worker.
    Run(Box<Operator>),
    /// A wait for the triggerer.
    Wait(Box<Sensor>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    /// The output names the tasks or groups to follow.
    Branch,
    /// A false output skips what is downstream.
    ShortCircuit { ignore_downstream_trigger_rules: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    pub retries: u32,
    pub delay: Duration,
    /// The factor by which the delay grows with each try.
    pub backoff: Option<f64>,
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
    pub poke_interval: Duration,
    /// One deadline, across retries and restarts.
    pub timeout: Duration,
    /// Skip instead of failing, at the deadline only.
    pub soft_fail: bool,
}

impl Default for WaitPolicy {
    fn default() -> Self {
        Self { poke_interval: Duration::from_secs(60), timeout: Duration::from_secs(7 * 86_400), soft_fail: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WeightRule {
    Downstream,
    Upstream,
    Absolute,
}

/// A dataset event that a task's success emits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outlet {
    pub dataset: DatasetName,
    /// The run's partition, unless given.
    pub partition: Option<Template>,
    /// An object. Its templates also see the task's `output`.
    pub extra: Option<JsonTemplate>,
}
