//! Moves DAGs between a linked Airflow and Pitot, and hears from that Airflow's listener.

use axum::Json;
use pitot_bus::Notice;
use pitot_client::api::Done;
use pitot_model::DagId;
use pitot_model::scheduling::{Affected, Command};

use super::State;
use crate::extract::Path;
use crate::problem::Answer;

pub async fn adopt(server: State, Path(dag): Path<DagId>) -> Answer<Affected> {
    begin_move(&server, Command::Adopt { dag }).await
}

pub async fn release(server: State, Path(dag): Path<DagId>) -> Answer<Affected> {
    begin_move(&server, Command::Release { dag }).await
}

async fn begin_move(server: &State, command: Command) -> Answer<Affected> {
    let affected = server.execute(command).await?;
    server.bus.notify(Notice::AirflowChanged);
    Ok(affected)
}

/// The request carries nothing, since the link reads the change from Airflow itself.
pub async fn changed(server: State) -> Answer<Done> {
    server.bus.notify(Notice::AirflowChanged);
    Ok(Json(Done { message: "a linked Airflow is read next".to_owned() }))
}
