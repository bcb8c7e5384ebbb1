//! Connections, in Airflow's shapes.

mod as_in_airflow;
mod destination;
mod export;
mod parse;
#[cfg(test)]
mod tests;
mod variables;

use std::fmt;
use std::time::Duration;

use percent_encoding::utf8_percent_encode;
use pitot_model::JsonMap;
use serde_json::{Value, json};
use url::Url;

pub use variables::parse_variables;

use crate::Fault;

/// Where a service is, and how to sign in to it. Empty fields are `None`.
#[derive(Clone, Default, PartialEq)]
pub struct Connection {
    /// The name by which tasks refer to it, without space around it.
    pub id: String,
    /// The kind of service, in lower case with `_` for `-`; `generic` if none was given.
    pub conn_type: String,
    /// A note for people.
    pub description: Option<String>,
    /// The server's name or URL. For SQLite, the path of the file.
    pub host: Option<String>,
    /// `None` means the service's default port, or the one in `host`.
    pub port: Option<u16>,
    /// The user name or access key id.
    pub login: Option<String>,
    /// The password, token or secret key, in the clear.
    pub password: Option<String>,
    /// The database's name or, for a web service, the URL's scheme or base path.
    pub schema: Option<String>,
    /// Further settings, whose meaning depends on `conn_type`.
    pub extra: JsonMap,
}

impl Connection {
    /// Returns the shape that `airflow connections export` writes, secrets included. `extra` is JSON in a string.
    pub fn to_json(&self) -> Value {
        let extra = (!self.extra.is_empty()).then(|| json!(self.extra).to_string());
        json!({
            "conn_type": self.conn_type,
            "description": self.description,
            "login": self.login,
            "password": self.password,
            "host": self.host,
            "port": self.port,
            "schema": self.schema,
            "extra": extra,
        })
    }

    /// Returns what Airflow's `get_uri()` returns, secrets included.
    pub(crate) fn uri(&self) -> String {
        let encode = |text: &String| utf8_percent_encode(text, crate::http::UNRESERVED).to_string();
        let part = |mark: &str, text: Option<String>| text.map(|text| format!("{mark}{text}")).unwrap_or_default();
        let user = part("", self.login.as_ref().map(encode)) + &part(":", self.password.as_ref().map(encode));
        let host = part("", self.host.clone()) + &part(":", self.port.map(|port| port.to_string()));
        let (protocol, host) = host.split_at(host.find("://").map_or(0, |at| at + "://".len()));
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        match self.extra.iter().map(|(name, value)| Some((name, value.as_str()?))).collect::<Option<Vec<_>>>() {
            Some(texts) => query.extend_pairs(texts),
            None => query.append_pair("__extra__", &json!(self.extra).to_string()),
        };
        let query = part(
            if self.schema.is_some() { "?" } else { "/?" },
            Some(query.finish()).filter(|query| !query.is_empty()),
        );
        let scheme = self.conn_type.replace('_', "-");
        let at = if user.is_empty() { "" } else { "@" };
        format!("{scheme}://{protocol}{user}{at}{host}{}{query}", part("/", self.schema.as_ref().map(encode)))
    }

    /// Returns a permanent fault about this connection's settings. `problem` continues the sentence `connection "id"
    /// …`.
    pub(crate) fn fault(&self, problem: impl fmt::Display) -> Fault {
        Fault::permanent(format!("connection {:?} {problem}", self.id))
    }

    /// Refuses a connection that was made for another kind of service. The first type is the one to suggest.
    pub(crate) fn expect_type(&self, types: &[&str]) -> Result<(), Fault> {
        if self.conn_type == "generic" || types.contains(&self.conn_type.as_str()) {
            return Ok(());
        }
        Err(self.fault(format_args!("has the type {}, but this needs the type {}", self.conn_type, types[0])))
    }

    /// Returns the extra at `path` as text. Dots separate the steps of `path` into nested objects.
    pub(crate) fn text(&self, path: &str) -> Option<String> {
        let mut steps = path.split('.');
        let first = self.extra.get(steps.next()?)?;
        scalar_text(steps.try_fold(first, |value, step| value.get(step))?)
    }

    pub(crate) fn flag(&self, path: &str) -> Option<bool> {
        self.text(path).map(|text| matches!(text.to_lowercase().as_str(), "true" | "1" | "yes" | "on"))
    }

    pub(crate) fn count(&self, path: &str) -> Result<Option<u16>, Fault> {
        let refuse = || self.fault(format_args!("needs a number from 1 to {} for {path}", u16::MAX));
        self.text(path).map(|text| text.parse().ok().filter(|count| *count > 0).ok_or_else(refuse)).transpose()
    }

    /// Reads an extra that is a number of seconds or a duration such as `500ms`.
    pub(crate) fn duration(&self, path: &str) -> Result<Option<Duration>, Fault> {
        let read = |text: String| {
            let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let span = seconds.or_else(|| humantime::parse_duration(&text).ok());
            span.filter(|span| (Duration::from_millis(1)..=Duration::from_secs(86_400)).contains(span))
                .ok_or_else(|| self.fault(format_args!("needs a duration from 1ms to 24h for {path}, such as 30s")))
        };
        self.text(path).map(read).transpose()
    }

    /// Returns the URL of a web service at `host`. As in Airflow, the scheme may be in the host or the schema; any
    /// other schema is a path.
    pub(crate) fn url_at(&self, host: &str, default_scheme: &str) -> Result<Url, Fault> {
        let is_scheme = |text: &&str| matches!(*text, "http" | "https");
        let schema = self.schema.as_deref();
        let scheme = schema.filter(is_scheme).or(Some(self.conn_type.as_str()).filter(is_scheme));
        let scheme = scheme.unwrap_or(default_scheme);
        let text = match host {
            _ if host.contains("://") => host.to_owned(),
            _ if host.parse::<std::net::Ipv6Addr>().is_ok() => format!("{scheme}://[{host}]"),
            _ => format!("{scheme}://{host}"),
        };
        let url = Url::parse(&text).ok().filter(|url| is_scheme(&url.scheme()));
        let mut url = url.ok_or_else(|| self.fault("has a host that does not make an http or https URL"))?;
        if let (None, Some(port)) = (url.port(), self.port) {
            url.set_port(Some(port)).map_err(|()| self.fault("has a host that takes no port"))?;
        }
        if let Some(path) = schema.filter(|schema| !is_scheme(schema)) {
            url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), path.trim_start_matches('/')));
        }
        Ok(url)
    }

    pub(crate) fn required_host(&self) -> Result<&str, Fault> {
        self.host.as_deref().ok_or_else(|| self.fault("has no host"))
    }
}

/// Returns the text of a string, number or boolean, unless it is empty.
pub(crate) fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("id", &self.id).field("conn_type", &self.conn_type).finish_non_exhaustive()
    }
}
