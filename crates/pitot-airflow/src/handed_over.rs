//! Reads a sensor that a running Airflow hands over, in the form that `translate/` gives it.
//!
//! Any client of the API can send this form. So it may hold only what the translation produces, and no template.

use std::time::Duration;

use pitot_connect::{Connection, Fault};
use pitot_dags::MIN_POKE_INTERVAL;
use pitot_model::definition::{Action, HttpRequest, MetWhen, ObjectWait, RunMatch, Sensor, TaskWait, WaitPolicy};
use pitot_model::limits;
use pitot_model::record::{AirflowRunDates, WaitDefinition};
use pitot_model::text::Template;
use pitot_model::time::{self, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::strict;

/// What the provider sends.
#[derive(Serialize, Deserialize)]
struct SensorFields {
    action: Action,
    wait_policy: WaitPolicy,
    run: AirflowRunDates,
    /// Airflow's connection without its secrets, or null if the sensor uses none.
    connection: Value,
}

/// A sensor that a running Airflow hands over.
pub struct HandedOverSensor {
    /// What it seeks, and for how long.
    pub definition: WaitDefinition,
    /// The connection that the sensor would use in Airflow, without its secrets.
    pub connection: Option<Connection>,
}

/// Why a sensor is refused.
#[derive(Debug, thiserror::Error)]
pub enum BadSensor {
    /// A key is unknown or missing, or a value has the wrong type.
    #[error("{0}; the provider and Pitot must be of the same release")]
    Form(String),
    /// Its action is not one that the translation gives.
    #[error("its action is not one that Pitot takes from Airflow")]
    Action,
    /// A text in it would be rendered a second time.
    #[error("a wait without a DAG has no templates, so no text may hold {{{{, {{% or {{#")]
    Template,
    /// The value with this name is too small or too large.
    #[error("its {0} is out of range")]
    Range(&'static str),
    /// Its connection cannot be read.
    #[error(transparent)]
    Connection(#[from] Fault),
}

impl HandedOverSensor {
    /// Reads and checks what the provider has sent.
    pub fn read(given: &Value) -> Result<Self, BadSensor> {
        let fields: SensorFields = strict::parse(given).map_err(|mismatch| BadSensor::Form(mismatch.to_string()))?;
        if has_a_template(&given["action"]) {
            return Err(BadSensor::Template);
        }
        let sensor = match fields.action {
            Action::Wait(sensor) if is_translated(&sensor) => *sensor,
            _ => return Err(BadSensor::Action),
        };
        let connection = sensor.connection().map(|id| Connection::from_json(id, &fields.connection));
        let connection = connection.transpose()?;
        let definition = WaitDefinition { sensor, policy: fields.wait_policy, airflow_run: Some(fields.run) };
        match out_of_range(&definition, &fields.run) {
            Some(name) => Err(BadSensor::Range(name)),
            None => Ok(Self { definition, connection }),
        }
    }
}

fn has_a_template(value: &Value) -> bool {
    let is_template = |text: &str| !Template::from(text).is_plain();
    match value {
        Value::String(text) => is_template(text),
        Value::Array(items) => items.iter().any(has_a_template),
        Value::Object(map) => map.iter().any(|(key, item)| is_template(key) || has_a_template(item)),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

/// A `FileSensor` is left out, since it looks at the disk of Airflow's worker.
fn is_translated(sensor: &Sensor) -> bool {
    match sensor {
        Sensor::WaitS3 { conn: Some(_), objects } => !objects.paths.is_empty() && has_no_criteria(objects),
        Sensor::WaitGcs { conn: Some(_), objects } | Sensor::WaitAzure { conn: Some(_), objects } => {
            objects.paths.len() == 1 && objects.bucket.is_some() && has_no_criteria(objects)
        }
        Sensor::WaitHttp(HttpRequest { conn: Some(_), body: None, condition: None, status, .. }) => status.is_empty(),
        Sensor::WaitSql { met_when: MetWhen::FirstCell, .. }
        | Sensor::WaitTask(TaskWait { run: RunMatch::Delta(_), .. })
        | Sensor::WaitTime(_) => true,
        _ => false,
    }
}

fn has_no_criteria(objects: &ObjectWait) -> bool {
    objects.exclude.is_empty()
        && matches!(objects, ObjectWait { min_size: 0, min_objects: 1, quiet_for: None, newer_than: None, .. })
}

/// Names the first duration or date that is out of range.
fn out_of_range(definition: &WaitDefinition, run: &AirflowRunDates) -> Option<&'static str> {
    let WaitDefinition { sensor, policy, .. } = definition;
    let delta = match sensor {
        Sensor::WaitTask(TaskWait { run: RunMatch::Delta(micros), .. }) => Duration::from_micros(micros.unsigned_abs()),
        _ => Duration::ZERO,
    };
    let now = time::now();
    let is_near =
        |date: Time| (time::earlier(now, limits::DURATION)..=time::later(now, limits::DURATION)).contains(&date);
    let checks = [
        ("timeout", policy.timeout <= limits::DURATION),
        ("poke_interval", (MIN_POKE_INTERVAL..=limits::DURATION).contains(&policy.poke_interval)),
        ("execution_delta", delta <= limits::DURATION),
        ("logical date", is_near(run.logical_date)),
        ("data interval", is_near(run.interval_end)),
    ];
    checks.into_iter().find(|(_, is_in_range)| !is_in_range).map(|(name, _)| name)
}
