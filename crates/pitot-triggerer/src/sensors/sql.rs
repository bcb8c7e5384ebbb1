//! `wait_sql` waits for a row, or a true first cell, from a query.

use std::fmt;
use std::sync::Arc;

use pitot_connect::{Clients, Fault, Statement};
use pitot_model::definition::{MetWhen, SqlQuery};
use pitot_model::text::{is_truthy, note};

use super::Rendering;
use crate::Services;
use crate::poller::{Observation, Round, Source, Style};

pub struct Sql(pub Arc<Services>);

#[derive(PartialEq, Eq, Hash)]
pub struct Target {
    conn: String,
    statement: Statement,
    met_when: MetWhen,
}

impl Target {
    pub fn new(sql: &SqlQuery, met_when: MetWhen, rendering: &Rendering, clients: &Clients) -> Result<Self, Fault> {
        let statement = Statement::of(sql, &rendering.scope, clients.dialect(&sql.conn)?)?;
        Ok(Self { conn: sql.conn.clone(), statement, met_when })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.met_when == MetWhen::AnyRow { "a row" } else { "a true first cell" };
        write!(out, "{what} from {}: {}", self.conn, self.statement)
    }
}

impl Source for Sql {
    const NAME: &'static str = "sql";
    const STYLE: Style = Style::Polled;
    type Target = Target;

    fn endpoint(&self, target: &Target) -> String {
        target.conn.clone()
    }

    async fn check(&self, round: &Round<Self>) {
        round
            .each(async |target: &Target| {
                let database = self.0.clients.sql(&target.conn).await?;
                let Some(row) = round.endpoint().request(database.read(&target.statement, 1)).await?.pop() else {
                    return Ok(Observation::unmet("no rows"));
                };
                Ok(match row.values.first().filter(|cell| target.met_when == MetWhen::FirstCell && !is_truthy(cell)) {
                    Some(cell) => Observation::unmet(note(&format!("the first cell is {cell}"))),
                    None => Observation::met_with(row.to_object().into()),
                })
            })
            .await;
    }
}
