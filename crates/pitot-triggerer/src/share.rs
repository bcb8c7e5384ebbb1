//! Each wait and watcher has a subject, the text by which triggerers split their work. Waits that can share a request
//! have the same subject.
//!
//! A subject is made of stored definitions alone. Rendered text may depend on variables, and two triggerers that saw
//! different values could each leave a wait to the other.

use pitot_model::definition::{Action, Operator, Sensor};
use pitot_model::record::{Attempt, TaskContext};
use pitot_model::text::Template;

/// Returns a watcher's subject. The waits for its dataset have the same one, so that they can show its faults.
pub fn of_dataset(name: &str) -> String {
    format!("dataset {name}")
}

pub fn of_wait(attempt: Attempt, context: &TaskContext) -> String {
    let on = |conn: &Option<String>, url: &Template| format!("{} {}", conn.as_deref().unwrap_or_default(), origin(url));
    match &context.task().action {
        Action::Wait(sensor) => match &**sensor {
            Sensor::WaitS3 { conn, objects }
            | Sensor::WaitGcs { conn, objects }
            | Sensor::WaitAzure { conn, objects } => objects.paths.first().map(|url| on(conn, url)).unwrap_or_default(),
            Sensor::WaitHttp(request) => on(&request.conn, &request.url),
            Sensor::WaitFile(objects) => objects.paths.first().map(|path| path.0.clone()).unwrap_or_default(),
            Sensor::WaitSql { sql, .. } => sql.conn.clone(),
            Sensor::WaitHdfs { conn, .. } | Sensor::WaitAirflow { conn, .. } => conn.clone(),
            Sensor::WaitTask(other) => other.dag.0.clone(),
            Sensor::WaitDataset(wait) => of_dataset(&wait.dataset.0),
            Sensor::WaitTime(_) | Sensor::WaitApproval(_) => attempt.run.to_string(),
        },
        Action::Run(operator) => match &**operator {
            Operator::AirflowDag { conn, .. } => conn.clone(),
            Operator::Bash { .. }
            | Operator::Exec { .. }
            | Operator::Python(_)
            | Operator::WaitCommand { .. }
            | Operator::Value(_)
            | Operator::When(_)
            | Operator::Sql(_)
            | Operator::SqlCheck(_)
            | Operator::SqlCopy(_)
            | Operator::Http(_)
            | Operator::Send(_)
            | Operator::TriggerDag(_)
            | Operator::Airflow(_) => attempt.run.to_string(),
        },
        Action::Empty => String::new(),
    }
}

/// Returns the bucket or host of a URL, as written.
fn origin(url: &Template) -> &str {
    url.0.split_once("://").and_then(|(_, rest)| rest.split('/').next()).unwrap_or_default()
}
