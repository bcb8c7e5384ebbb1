//! `wait_sql` waits for a row, or a true first cell, from a query.

use std::fmt;
use std::sync::Arc;

use pitot_connect::{Clients, Dialect, Fault, Statement};
use pitot_model::definition::{MetWhen, SqlQuery};
use pitot_model::text::{is_truthy, note};
use serde_json::Value;

use super::Rendering;
use crate::Services;
use crate::endpoint::Endpoint;
use crate::poller::{Observation, Round, Source, Style};

pub struct Sql(pub Arc<Services>);

#[derive(PartialEq, Eq, Hash)]
pub struct Target {
    conn: String,
    statement: Statement,
    met_when: MetWhen,
    is_from_airflow: bool,
}

impl Target {
    pub fn new(sql: &SqlQuery, met_when: MetWhen, rendering: &Rendering) -> Result<Self, Fault> {
        let dialect = Dialect::of(&*rendering.secrets.resolve(&sql.conn)?)?;
        let statement = Statement::of(sql, &rendering.scope, dialect)?;
        Ok(Self { conn: sql.conn.clone(), statement, met_when, is_from_airflow: rendering.context.is_from_airflow() })
    }

    async fn look(&self, clients: &Clients, endpoint: &Endpoint) -> Result<Observation, Fault> {
        let database = clients.sql(&self.conn).await?;
        let Some(row) = endpoint.request(database.read(&self.statement, 1)).await?.pop() else {
            return Ok(Observation::unmet("no rows"));
        };
        Ok(match row.values.first().filter(|cell| self.met_when == MetWhen::FirstCell && !is_truthy(cell)) {
            Some(cell) => Observation::unmet(note(&format!("the first cell is {cell}"))),
            None => Observation::met_with(row.to_object().into()),
        })
    }

    /// Checks as Airflow's `SqlSensor` does.
    async fn poke(&self, clients: &Clients, endpoint: &Endpoint) -> Result<Observation, Fault> {
        clients.vault().fetch_connection(&self.conn).await?.check_as_in_airflow()?;
        let database = clients.sql(&self.conn).await?;
        Ok(match endpoint.request(database.truth_of_first_cell(&self.statement)).await? {
            Some(true) => Observation::Met(Value::Null),
            Some(false) => Observation::unmet("the first cell is false, zero, empty or null"),
            None => Observation::unmet("no rows"),
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.met_when == MetWhen::AnyRow { "a row" } else { "a true first cell" };
        write!(out, "{what} from {}: {}", self.conn, self.statement)
    }
}

impl Source for Sql {
    const STYLE: Style = Style::Polled;
    type Target = Target;

    fn name(&self) -> &'static str {
        "sql"
    }

    fn endpoint(&self, target: &Target) -> String {
        target.conn.clone()
    }

    async fn check(&self, round: &Round<Self>) {
        let clients = &self.0.clients;
        round
            .each(async |target: &Target| match target.is_from_airflow {
                // In Airflow, every error fails the try.
                true => target.poke(clients, round.endpoint()).await.map_err(Fault::into_permanent),
                false => target.look(clients, round.endpoint()).await,
            })
            .await;
    }
}
