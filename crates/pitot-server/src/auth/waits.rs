//! Decides what a standalone wait may seek, so that a wait is no way round the rights of its creator.

use std::time::Duration;

use pitot_model::definition::{HttpRequest, Sensor};
use pitot_model::record::{Scope, WaitDefinition};

use super::{Caller, forbidden};
use crate::problem::Problem;

/// Equal waits share the shortest of their intervals, so one token could otherwise flood a source.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// With these headers, a server may answer for another host or another method than the request's own.
const OVERRIDING_HEADERS: [&str; 4] = ["host", "x-http-method-override", "x-http-method", "x-method-override"];

/// Refuses a wait that would reach what `caller` may not. An admin can store any connection, and so may reach anything.
pub fn check_wait(caller: &Caller, wait: &WaitDefinition) -> Result<(), Problem> {
    let token = match caller {
        Caller::Made { token, .. } if !token.allows(Scope::Admin) => token,
        _ => return Ok(()),
    };
    let actor = caller.actor();
    if let Some((scope, what)) = further_need(wait).filter(|(scope, _)| !token.allows(*scope)) {
        return Err(forbidden(format!("{what} needs the scope {scope}, which {actor} lacks")));
    }
    match wait.sensor.connection() {
        Some(conn) if !token.connections.contains(conn) => Err(forbidden(format!(
            "{actor} may not use the connection {conn:?}; make a token with `--scope wait --connection {conn}`"
        ))),
        _ => Ok(()),
    }
}

/// Returns the scope that a wait needs beyond `wait`, and what in the wait needs it.
fn further_need(wait: &WaitDefinition) -> Option<(Scope, &'static str)> {
    if wait.policy.poke_interval < SHORTEST_INTERVAL {
        return Some((Scope::Admin, "a `poke_interval` below 1s"));
    }
    match &wait.sensor {
        Sensor::WaitS3 { conn: None, .. } => {
            Some((Scope::Admin, "a `wait_s3` without `conn` uses the server's own AWS credentials, and so"))
        }
        Sensor::WaitGcs { conn: None, .. } => {
            Some((Scope::Admin, "a `wait_gcs` without `conn` uses the server's own Google credentials, and so"))
        }
        Sensor::WaitAzure { conn: None, .. } => {
            Some((Scope::Admin, "a `wait_azure` without `conn` uses the server's own Azure credentials, and so"))
        }
        Sensor::WaitFile(_) => Some((Scope::Admin, "a `wait_file` reads the server's files, and so")),
        Sensor::WaitHttp(request) if names_its_own_host(request) => {
            Some((Scope::Admin, "a `wait_http` with an absolute `url` or without `conn`"))
        }
        Sensor::WaitHttp(request) if overrides_host_or_method(request) => {
            Some((Scope::Admin, "a `wait_http` with a header that overrides the host or the method"))
        }
        Sensor::WaitHttp(request) if !matches!(request.method.as_str(), "GET" | "HEAD") => {
            Some((Scope::Admin, "a `wait_http` with a method other than GET or HEAD"))
        }
        // Such a wait is taken only for a linked DAG, whose runs Airflow knows anyway.
        Sensor::WaitTask(_) if wait.airflow_run.is_some() => None,
        Sensor::WaitDataset(_) | Sensor::WaitTask(_) | Sensor::WaitApproval(_) => {
            Some((Scope::Read, "a wait for Pitot's own events or runs"))
        }
        Sensor::WaitS3 { .. }
        | Sensor::WaitGcs { .. }
        | Sensor::WaitAzure { .. }
        | Sensor::WaitHttp(_)
        | Sensor::WaitHdfs { .. }
        | Sensor::WaitSql { .. }
        | Sensor::WaitAirflow { .. }
        | Sensor::WaitTime(_) => None,
    }
}

/// Some servers read `_` in a header's name as `-`.
fn overrides_host_or_method(request: &HttpRequest) -> bool {
    let mut names = request.headers.iter().map(|(name, _)| name.trim().to_ascii_lowercase().replace('_', "-"));
    names.any(|name| OVERRIDING_HEADERS.contains(&name.as_str()))
}

/// An absolute URL replaces that of the connection.
fn names_its_own_host(request: &HttpRequest) -> bool {
    request.conn.is_none() || request.url.0.split('?').next().is_some_and(|path| path.contains("://"))
}
