//! `wait_http` waits for an HTTP reply with an accepted status, and for which a condition holds.

use std::fmt;
use std::sync::Arc;

use pitot_connect::{Fault, Prefetch, Reply, Request};
use pitot_model::definition::HttpRequest;
use pitot_model::text::is_truthy;
use pitot_template::{Expression, Scope};
use serde_json::Value;

use super::Rendering;
use crate::poller::{Observation, Round, Source, Style};
use crate::standalone::is_standalone;
use crate::{Services, permanent};

/// How much of a body is quoted as what a wait last saw.
const EXCERPT_CHARS: usize = 200;

pub struct Http(pub Arc<Services>);

#[derive(PartialEq, Eq, Hash)]
pub struct Target {
    pub conn: Option<String>,
    pub request: Request,
    status: Vec<u16>,
    condition: Option<Expression>,
    is_from_airflow: bool,
    /// This is set for a sensor that Airflow has handed over. Its token may not learn the connection's headers.
    guards_headers: bool,
}

impl Target {
    /// `secrets` is the lookup of `scope`.
    pub fn new(request: &HttpRequest, scope: &Scope, secrets: &Prefetch) -> Result<Self, Fault> {
        // The endpoint depends on the connection, which must have been fetched by then. A check reports its faults.
        if let Some(conn) = &request.conn {
            _ = secrets.resolve(conn);
        }
        Ok(Self {
            conn: request.conn.clone(),
            request: Request::of(request, scope)?,
            status: request.status.clone(),
            condition: request
                .condition
                .as_ref()
                .map(|condition| scope.expression(condition))
                .transpose()
                .map_err(permanent)?,
            is_from_airflow: false,
            guards_headers: false,
        })
    }

    pub fn of_wait(request: &HttpRequest, rendering: &Rendering) -> Result<Self, Fault> {
        let target = Self::new(request, &rendering.scope, &rendering.secrets)?;
        let is_from_airflow = rendering.context.is_from_airflow();
        Ok(Self { is_from_airflow, guards_headers: is_from_airflow && is_standalone(rendering.context), ..target })
    }

    pub fn endpoint(&self, services: &Services) -> String {
        services.clients.origin(self.conn.as_deref(), &self.request)
    }

    pub fn accepts(&self, reply: &Reply) -> bool {
        if self.status.is_empty() { (200..300).contains(&reply.status) } else { self.status.contains(&reply.status) }
    }

    /// A status that is not accepted is a fault, unless it only says that the thing is not there or not ready.
    pub async fn fetch(&self, services: &Services) -> Result<Reply, Fault> {
        let reply = services.clients.http(self.conn.as_deref()).await?.send(&self.request).await?;
        match self.accepts(&reply) || matches!(reply.status, 200..=399 | 404 | 409 | 410 | 423) {
            true => Ok(reply),
            false => Err(reply.fault()),
        }
    }

    /// Checks as Airflow's `HttpSensor` does: 404 means not yet, and every other error fails the try.
    async fn poke(&self, services: &Services) -> Result<Observation, Fault> {
        let conn = self.conn.as_deref().unwrap_or_default();
        let reply = services.clients.send_as_in_airflow(conn, &self.request, self.guards_headers).await;
        let reply = reply.map_err(Fault::into_permanent)?;
        match reply.status {
            404 => Ok(Observation::unmet(excerpt(&reply, services))),
            400..=599 => Err(reply.fault().into_permanent()),
            _ => Ok(Observation::Met(Value::Null)),
        }
    }

    fn judge(&self, reply: &Reply, services: &Services) -> Result<Observation, Fault> {
        let names = reply.names();
        let holds =
            |condition: &Expression| condition.evaluate(&names).map(|value| is_truthy(&value)).map_err(permanent);
        if !self.accepts(reply) || !self.condition.as_ref().map_or(Ok(true), holds)? {
            return Ok(Observation::unmet(excerpt(reply, services)));
        }
        Ok(Observation::met_with(reply.value()))
    }
}

pub fn excerpt(reply: &Reply, services: &Services) -> String {
    let start: String = services.clients.vault().mask(reply.body.trim()).chars().take(EXCERPT_CHARS).collect();
    format!("status {}: {start}", reply.status)
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let statuses = Vec::from_iter(self.status.iter().map(u16::to_string));
        write!(
            out,
            "status {} from {}",
            if statuses.is_empty() { "2xx".to_owned() } else { statuses.join(" or ") },
            self.request
        )?;
        self.conn.iter().try_for_each(|conn| write!(out, " on {conn}"))?;
        self.condition.iter().try_for_each(|condition| write!(out, ", with {condition}"))
    }
}

impl Source for Http {
    const STYLE: Style = Style::Polled;
    type Target = Target;

    fn name(&self) -> &'static str {
        "http"
    }

    fn endpoint(&self, target: &Target) -> String {
        target.endpoint(&self.0)
    }

    async fn check(&self, round: &Round<Self>) {
        round
            .each(async |target: &Target| match target.is_from_airflow {
                true => round.endpoint().request(target.poke(&self.0)).await,
                false => target.judge(&round.endpoint().request(target.fetch(&self.0)).await?, &self.0),
            })
            .await;
    }
}
