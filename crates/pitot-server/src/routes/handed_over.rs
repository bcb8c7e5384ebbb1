//! Takes the waits of a running Airflow's sensors, if Pitot would look at the same data as they would.

use axum::http::StatusCode;
use pitot_airflow::HandedOverSensor;
use pitot_connect::{Connection, Fault};
use pitot_model::definition::Sensor;
use pitot_model::record::WaitDefinition;
use serde_json::Value;

use crate::Server;
use crate::auth::{Caller, check_wait};
use crate::problem::Problem;

/// The key of a request that holds such a sensor.
pub const KEY: &str = "airflow_sensor";

/// Returns the sensor's wait, unless `caller` may not create it or its result could differ from Airflow's.
pub async fn accept(server: &Server, caller: &Caller, given: &Value) -> Result<WaitDefinition, Problem> {
    let sensor = HandedOverSensor::read(given).map_err(|cause| Problem::invalid(format!("{KEY}: {cause}")))?;
    // The rights come first, so that a caller learns nothing of the connections that it may not use.
    check_wait(caller, &sensor.definition)?;
    if let Some(connection) = &sensor.connection {
        check_connection(server, connection).await?;
    }
    if let Sensor::WaitTask(wait) = &sensor.definition.sensor {
        check_is_linked(server, &wait.dag.0).await?;
    }
    Ok(sensor.definition)
}

/// The refusal names the setting that differs, but not Pitot's value of it, which only an admin may see.
async fn check_connection(server: &Server, airflows: &Connection) -> Result<(), Problem> {
    let id = &airflows.id;
    let own = server.clients.vault().fetch_connection(id).await.map_err(unusable)?;
    if let Some(setting) = own.first_difference(airflows) {
        return Err(conflict(format!(
            "the connection {id:?} has another {setting} in Pitot than in Airflow; make the two agree, as with \
             `airflow connections export` and `pitot connections import`"
        )));
    }
    own.check_as_in_airflow().map_err(unusable)
}

/// Pitot has the states of Airflow's runs only for a linked DAG. Any other DAG of that id is not the one that is meant.
async fn check_is_linked(server: &Server, dag: &str) -> Result<(), Problem> {
    let store = server.store.unlimited();
    if store.dag(dag).await?.is_some_and(|(record, _)| record.link.is_some()) {
        return Ok(());
    }
    Err(conflict(format!("Pitot does not follow the runs of {dag:?} in Airflow; start it with `--airflow CONN`")))
}

fn unusable(fault: Fault) -> Problem {
    if fault.is_transient() { Problem::unavailable(fault.message) } else { conflict(fault.message) }
}

fn conflict(detail: String) -> Problem {
    Problem::new(StatusCode::CONFLICT, detail)
}
