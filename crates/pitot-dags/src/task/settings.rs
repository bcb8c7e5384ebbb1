//! The keys that a task may inherit from `default_args`.

use std::sync::Arc;

use pitot_model::definition::{Process, Task, TriggerRule, WeightRule};
use serde_json::{Value, json};
use strum::{EnumString, VariantNames};

use super::pod::{POD, PodKeys};
use super::{ALERTS, alert_senders, process};
use crate::read::{Field, Fields, parse_flag};
use crate::schema::{Definitions, KeyEnum, Keys, Shape, Type};

pub const DEFAULT_ARGS: Shape = Shape::new("settings", &[Keys::of::<Setting>()]);

const TRIGGER_RULE: Type =
    Type::Choice { name: "triggerRule", words: TriggerRule::VARIANTS, aliases: &["none_failed_or_skipped", "dummy"] };
const EXIT_CODES: Type = Type::OneOrList(&Type::integer_between(1, 255));

/// A key that may stand in a task or in `default_args`.
#[derive(Clone, Copy, PartialEq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Setting {
    Retries,
    RetryDelay,
    RetryExponentialBackoff,
    MaxRetryDelay,
    Owner,
    TriggerRule,
    ExecutionTimeout,
    Timeout,
    PokeInterval,
    SoftFail,
    Sla,
    DependsOnPast,
    WaitForDownstream,
    Pool,
    PoolSlots,
    Queue,
    PriorityWeight,
    WeightRule,
    Env,
    Cwd,
    SkipOnExitCode,
    Pod,
    OnFailure,
    OnRetry,
    OnSuccess,
    OnSlaMiss,
}

impl KeyEnum for Setting {
    fn describe(self) -> (Type, &'static str) {
        match self {
            Self::Retries => (Type::integer_from(0), "Further tries after a failure. Default: 0."),
            Self::RetryDelay => (Type::Duration, "The pause before each retry. Default: 5m."),
            Self::RetryExponentialBackoff => {
                (Type::Custom(backoff_schema), "The factor by which the pause grows; `true` is 2. Default: false.")
            }
            Self::MaxRetryDelay => (Type::Duration, "The longest pause under backoff."),
            Self::Owner => (Type::Text, "Shown in listings."),
            Self::TriggerRule => (TRIGGER_RULE, "What must have become of the upstream tasks. Default: all_success."),
            Self::ExecutionTimeout => {
                (Type::Duration, "Fails a try that runs longer on a worker. Sensors have `timeout` instead.")
            }
            Self::Timeout => (Type::Duration, "A wait's deadline, across retries and restarts. Default: 7d."),
            Self::PokeInterval => (Type::Duration, "The time between a wait's checks. Default: 60s."),
            Self::SoftFail => (Type::Flag, "Skip at a wait's deadline instead of failing. Default: false."),
            Self::Sla => (Type::Duration, "How long after its run is due it may end before `on_sla_miss` is sent."),
            Self::DependsOnPast => {
                (Type::Flag, "Wait until the same task has succeeded or been skipped in the previous run.")
            }
            Self::WaitForDownstream => (Type::Flag, "Also wait for its direct downstream tasks in the previous run."),
            Self::Pool => (Type::Text, "The pool whose slots it holds. Default: default_pool."),
            Self::PoolSlots => (Type::integer_from(1), "How many slots it holds. Default: 1."),
            Self::Queue => (Type::Text, "Which workers may take it. Default: default."),
            Self::PriorityWeight => (Type::Integer { min: None, max: None }, "Higher goes first. Default: 1."),
            Self::WeightRule => {
                (Type::choice::<WeightRule>("weightRule"), "Whose weights are added to its own. Default: downstream.")
            }
            Self::Env => (Type::Pairs, "Environment variables of its process, as templates."),
            Self::Cwd => (Type::Text, "Where its process starts. Default: this file's folder."),
            Self::SkipOnExitCode => (EXIT_CODES, "Exit codes that skip the task; `[]` for none. Default: 99."),
            Self::Pod => (Type::Mapping(&POD), "The image, resources and template of its pod on Kubernetes."),
            Self::OnFailure => (ALERTS, "Sent when the task fails for good."),
            Self::OnRetry => (ALERTS, "Sent when a try fails and another will follow."),
            Self::OnSuccess => (ALERTS, "Sent when the task succeeds."),
            Self::OnSlaMiss => (ALERTS, "Sent when the task's `sla` passes."),
        }
    }
}

fn backoff_schema(definitions: &mut Definitions) -> Value {
    let flag = definitions.schema_of(Type::Flag);
    json!({"anyOf": [flag, {"type": ["number", "string"], "minimum": 0, "pattern": "^[0-9]"}]})
}

/// The values that a task inherits from the `default_args` of its DAG and of the groups around it.
#[derive(Clone, Default)]
pub struct Settings {
    task: Task,
    process: Process,
    pod: PodKeys,
    /// The total size of the `default_args` that these settings came from.
    weight: usize,
}

impl Settings {
    pub fn with_defaults(mut self, default_args: Option<Field>) -> Self {
        let Some(default_args) = default_args else { return self };
        self.weight += default_args.node.weight;
        self.apply(&default_args.mapping(&DEFAULT_ARGS))
    }

    /// Counts the copy that `inheritor`, a task or a group, inherits towards the file's expanded size.
    pub fn count_size(&self, inheritor: Field) -> Option<()> {
        inheritor.reader.report.count_size(self.weight, inheritor.key_at)
    }

    pub fn owner(&self) -> Option<String> {
        self.task.owner.clone()
    }

    pub fn into_parts(self) -> (Task, Process) {
        (self.task, self.process)
    }

    /// Overrides what `fields` sets. Null undoes an inherited value.
    pub fn apply(mut self, fields: &Fields) -> Self {
        let reads_outputs = &fields.owner.reader.reads_outputs;
        reads_outputs.set(self.task.reads_outputs);
        for field in fields.iter() {
            if let Ok(setting) = field.key.parse::<Setting>() {
                self.set(setting, field.given());
            }
        }
        self.task.reads_outputs = reads_outputs.take();
        self
    }

    fn set(&mut self, setting: Setting, value: Option<Field>) {
        let Self { task, process, pod, .. } = self;
        let defaults = Task::default();
        let retry = &mut task.retry;
        let wait_policy = &mut task.wait_policy;
        let alerts = &mut task.alerts;
        let flag = || value.and_then(Field::flag).unwrap_or(false);
        let duration = || value.and_then(Field::duration);
        let senders = || value.and_then(alert_senders).unwrap_or_default();
        let count = |least| value.and_then(|value| value.integer(least..=i32::MAX as u32));
        match setting {
            Setting::Owner => task.owner = value.and_then(Field::trimmed_text),
            Setting::TriggerRule => task.trigger_rule = value.and_then(Field::choice).unwrap_or(defaults.trigger_rule),
            Setting::Retries => retry.retries = count(0).unwrap_or(defaults.retry.retries),
            Setting::RetryDelay => retry.delay = value.and_then(Field::delay).unwrap_or(defaults.retry.delay),
            Setting::RetryExponentialBackoff => retry.backoff = value.and_then(backoff).flatten(),
            Setting::MaxRetryDelay => retry.max_delay = value.and_then(Field::delay),
            Setting::ExecutionTimeout => task.execution_timeout = duration(),
            Setting::Timeout => wait_policy.timeout = duration().unwrap_or(defaults.wait_policy.timeout),
            Setting::PokeInterval => {
                wait_policy.poke_interval =
                    value.and_then(Field::poke_interval).unwrap_or(defaults.wait_policy.poke_interval);
            }
            Setting::SoftFail => wait_policy.soft_fail = flag(),
            Setting::Sla => task.sla = duration(),
            Setting::DependsOnPast => task.depends_on_past = flag(),
            Setting::WaitForDownstream => task.wait_for_downstream = flag(),
            Setting::Pool => task.pool = value.and_then(Field::label).unwrap_or(defaults.pool),
            Setting::PoolSlots => task.pool_slots = count(1).unwrap_or(defaults.pool_slots),
            Setting::Queue => task.queue = value.and_then(Field::label).unwrap_or(defaults.queue),
            Setting::PriorityWeight => {
                let weight = value.and_then(|value| value.integer(i32::MIN..=i32::MAX));
                task.priority_weight = weight.unwrap_or(defaults.priority_weight);
            }
            Setting::WeightRule => task.weight_rule = value.and_then(Field::choice).unwrap_or(defaults.weight_rule),
            Setting::Env => {
                process.env = value.and_then(|env| process::merge_env(&process.env, env)).unwrap_or_default()
            }
            Setting::Cwd => process.cwd = value.and_then(Field::template),
            Setting::SkipOnExitCode => {
                let codes = value.and_then(|codes| codes.each(|code| code.integer(1..=255)));
                process.skip_on_exit_code = codes.unwrap_or_else(|| Process::default().skip_on_exit_code);
            }
            Setting::Pod => {
                match value {
                    Some(value) => pod.apply(value),
                    None => *pod = PodKeys::default(),
                }
                task.pod = value.map(|_| Arc::new(pod.to_settings()));
            }
            Setting::OnFailure => alerts.on_failure = senders(),
            Setting::OnRetry => alerts.on_retry = senders(),
            Setting::OnSuccess => alerts.on_success = senders(),
            Setting::OnSlaMiss => alerts.on_sla_miss = senders(),
        }
    }
}

/// Reads the factor of `retry_exponential_backoff`. As in Airflow, a factor of 0 turns backoff off.
fn backoff(field: Field) -> Option<Option<f64>> {
    field.parsed("`true`, `false` or a factor of at least 1", |text| match (parse_flag(text), text.parse::<f64>()) {
        (Some(is_on), _) => Some(is_on.then_some(2.0)),
        (_, Ok(0.0)) => Some(None),
        (_, factor) => factor.ok().filter(|factor| factor.is_finite() && *factor >= 1.0).map(Some),
    })
}
