//! Sends a request as Airflow's `HttpHook` does, for a sensor that needs only the status of the reply.

use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{Http, OPTIONS, Reply, Request, Route};
use crate::{Connection, Fault};

/// Airflow waits for ever, which a service cannot afford.
const TIMEOUT: Duration = Duration::from_secs(3_600);
const REDIRECTS: usize = 30;
/// Python encodes these characters, where the parser of URLs would drop or replace them.
const KEPT: &AsciiSet = &CONTROLS.add(b' ').add(b'\\');

pub(crate) fn check_as_in_airflow(connection: &Connection) -> Result<(), Fault> {
    let host = connection.host.as_deref().unwrap_or_default();
    let schema = connection.schema.as_deref();
    for (differs, setting) in [
        (host.is_empty(), "no host"),
        (connection.login.is_none() && connection.password.is_some(), "a password without a login"),
        (schema.is_some_and(|schema| !matches!(schema, "http" | "https")), "a schema that is not http or https"),
        // Airflow would send the request without TLS.
        (connection.conn_type == "https" && schema.is_none() && !host.contains("://"), "the type https and no schema"),
    ] {
        if differs {
            return Err(connection.unlike_airflow(setting));
        }
    }
    connection.refuse_extras(|name, value| match name {
        "srv_lookup" | "check_response" => true,
        // Python takes the text "false" for true, and a text for no number.
        "allow_redirects" | "trust_env" => !value.is_boolean(),
        "timeout" | "max_redirects" => !value.is_number(),
        "verify" | "verify_ssl" => !value.is_boolean() && !value.as_str().is_some_and(|path| path.contains('/')),
        _ => !value.is_string() && !OPTIONS.split(' ').any(|option| option == name),
    })?;
    Route::of_http(connection).map(drop)
}

impl Http {
    /// Sends `request`, whose URL is an endpoint, through this client of `connection`.
    pub(crate) async fn send_as_in_airflow(self, connection: &Connection, request: &Request) -> Result<Reply, Fault> {
        let has_own_limit = connection.text("max_redirects").is_some();
        let client = Self {
            timeout: connection.duration("timeout")?.unwrap_or(TIMEOUT),
            redirects: self.redirects.map(|limit| if has_own_limit { limit } else { REDIRECTS }),
            is_airflows_hook: true,
            ..self
        };
        client.send(&Request { url: url(connection, &request.url), ..request.clone() }).await
    }
}

fn url(connection: &Connection, endpoint: &str) -> String {
    let host = connection.host.as_deref().unwrap_or_default();
    let scheme = connection.schema.as_deref().unwrap_or("http");
    let base = if host.contains("://") { host.to_owned() } else { format!("{scheme}://{host}") };
    let base = base + &connection.port.map(|port| format!(":{port}")).unwrap_or_default();
    let needs_a_slash = !(base.ends_with('/') || endpoint.is_empty() || endpoint.starts_with('/'));
    format!("{base}{}{}", if needs_a_slash { "/" } else { "" }, utf8_percent_encode(endpoint, KEPT))
}
