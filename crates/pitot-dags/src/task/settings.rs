//! The keys that a task may inherit from `default_args`.

use pitot_model::definition::{Process, Task};

use super::{alert_senders, process};
use crate::read::{Field, Fields, parse_flag};

pub const SETTINGS: &[&str] = &[
    "retries",
    "retry_delay",
    "retry_exponential_backoff",
    "max_retry_delay",
    "owner",
    "trigger_rule",
    "execution_timeout",
    "timeout",
    "poke_interval",
    "soft_fail",
    "sla",
    "depends_on_past",
    "wait_for_downstream",
    "pool",
    "pool_slots",
    "queue",
    "priority_weight",
    "weight_rule",
    "env",
    "cwd",
    "skip_on_exit_code",
    "on_failure",
    "on_retry",
    "on_success",
    "on_sla_miss",
];

#[derive(Clone, Default)]
pub struct Settings {
    task: Task,
    process: Process,
    /// The size of the `default_args` that it was made of.
    weight: usize,
}

impl Settings {
    pub fn with_defaults(mut self, default_args: Option<Field>) -> Self {
        let Some(default_args) = default_args else { return self };
        self.weight += default_args.node.weight;
        self.apply(&default_args.mapping(&[SETTINGS]))
    }

    /// Counts one copy, made for `heir`, towards the file's expanded size.
    pub fn spend(&self, heir: Field) -> Option<()> {
        heir.reader.report.spend(self.weight, heir.key_at)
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
        fields
            .iter()
            .filter(|field| SETTINGS.contains(&field.key))
            .for_each(|field| self.set(field.key, field.given()));
        self.task.reads_outputs = reads_outputs.take();
        self
    }

    fn set(&mut self, key: &str, value: Option<Field>) {
        let Self { task, process, .. } = self;
        let standard = Task::default();
        let retry = &mut task.retry;
        let wait_policy = &mut task.wait_policy;
        let alerts = &mut task.alerts;
        let flag = || value.and_then(Field::flag).unwrap_or(false);
        let duration = || value.and_then(Field::duration);
        let senders = || value.and_then(alert_senders).unwrap_or_default();
        let count = |least| value.and_then(|value| value.integer(least..=i32::MAX as u32));
        match key {
            "owner" => task.owner = value.and_then(Field::text),
            "trigger_rule" => task.trigger_rule = value.and_then(Field::choice).unwrap_or(standard.trigger_rule),
            "retries" => retry.retries = count(0).unwrap_or(standard.retry.retries),
            "retry_delay" => retry.delay = value.and_then(Field::delay).unwrap_or(standard.retry.delay),
            "retry_exponential_backoff" => retry.backoff = value.and_then(backoff).flatten(),
            "max_retry_delay" => retry.max_delay = value.and_then(Field::delay),
            "execution_timeout" => task.execution_timeout = duration(),
            "timeout" => wait_policy.timeout = duration().unwrap_or(standard.wait_policy.timeout),
            "poke_interval" => {
                wait_policy.poke_interval =
                    value.and_then(Field::poke_interval).unwrap_or(standard.wait_policy.poke_interval);
            }
            "soft_fail" => wait_policy.soft_fail = flag(),
            "sla" => task.sla = duration(),
            "depends_on_past" => task.depends_on_past = flag(),
            "wait_for_downstream" => task.wait_for_downstream = flag(),
            "pool" => task.pool = value.and_then(Field::label).unwrap_or(standard.pool),
            "pool_slots" => task.pool_slots = count(1).unwrap_or(standard.pool_slots),
            "queue" => task.queue = value.and_then(Field::label).unwrap_or(standard.queue),
            "priority_weight" => {
                let weight = value.and_then(|value| value.integer(i32::MIN..=i32::MAX));
                task.priority_weight = weight.unwrap_or(standard.priority_weight);
            }
            "weight_rule" => task.weight_rule = value.and_then(Field::choice).unwrap_or(standard.weight_rule),
            "env" => process.env = value.and_then(|env| process::merge_env(&process.env, env)).unwrap_or_default(),
            "cwd" => process.cwd = value.and_then(Field::template),
            "skip_on_exit_code" => {
                let codes = value.and_then(|codes| codes.each(|code| code.integer(1..=255)));
                process.skip_on_exit_code = codes.unwrap_or_else(|| Process::default().skip_on_exit_code);
            }
            "on_failure" => alerts.on_failure = senders(),
            "on_retry" => alerts.on_retry = senders(),
            "on_success" => alerts.on_success = senders(),
            _ => alerts.on_sla_miss = senders(),
        }
    }
}

/// As in Airflow, a factor of 0 turns it off.
fn backoff(field: Field) -> Option<Option<f64>> {
    field.parsed("`true`, `false` or a factor of at least 1", |text| match (parse_flag(text), text.parse::<f64>()) {
        (Some(is_on), _) => Some(is_on.then_some(2.0)),
        (_, Ok(0.0)) => Some(None),
        (_, factor) => factor.ok().filter(|factor| factor.is_finite() && *factor >= 1.0).map(Some),
    })
}
