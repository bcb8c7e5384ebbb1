//! HTTP requests and replies.

use std::fmt;
use std::time::Duration;

use chrono::DateTime;
use pitot_model::{JsonMap, time};
use serde_json::Value;

use crate::Fault;

/// A server's `Retry-After` cannot delay a wait for longer than this.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3_600);

/// An HTTP request. Its `Debug` and `Display` leave out the credentials, query, headers and body.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Request {
    /// The method in capitals, such as `GET`.
    pub method: String,
    /// An absolute URL, or a path below the connection's URL.
    pub url: String,
    /// The request's own headers, which win over the connection's.
    pub headers: Vec<(String, String)>,
    /// The body, which is sent as it is.
    pub body: Option<String>,
}

impl Request {
    /// Makes a GET without headers of its own.
    pub fn get(url: impl Into<String>) -> Self {
        Self { method: "GET".into(), url: url.into(), ..Self::default() }
    }

    /// Makes a POST of `json`, with its content type.
    pub fn post_json(url: impl Into<String>, json: &Value) -> Self {
        let headers = vec![("content-type".into(), "application/json".into())];
        Self { method: "POST".into(), url: url.into(), headers, body: Some(json.to_string()) }
    }
}

/// Shows the method and the URL, without its user, password and query.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = self.url.split(['?', '#']).next().unwrap_or_default();
        match url.split_once("://") {
            Some((scheme, rest)) => {
                let authority = rest.split('/').next().unwrap_or_default();
                write!(f, "{} {scheme}://{}", self.method, &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
            }
            None => write!(f, "{} {url}", self.method),
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A server's answer, with any status.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Reply {
    /// The status code, after any redirects were followed.
    pub status: u16,
    /// The headers, with names in lower case. The values of a repeated header are joined by commas.
    pub headers: Vec<(String, String)>,
    /// The body, decompressed and not masked. Bytes that are not UTF-8 are replaced.
    pub body: String,
    /// The server's `Retry-After`, up to an hour.
    pub retry_after: Option<Duration>,
    /// For people: what was asked, the status and, unless that is 2xx, how the body begins. Secrets are masked.
    pub summary: String,
}

impl Reply {
    /// Returns whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Returns the value of a header. The case of `name` does not matter.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// Returns the body as JSON, or null if it is not JSON.
    pub fn json(&self) -> Value {
        pitot_model::json::parse(self.body.trim_start_matches('\u{FEFF}')).unwrap_or_default()
    }

    /// Returns the body as JSON, or as a string if it is not JSON.
    pub fn value(&self) -> Value {
        pitot_model::json::parse(self.body.trim_start_matches('\u{FEFF}')).unwrap_or_else(|_| self.body.as_str().into())
    }

    /// Returns the names that a condition can use: `status`, `headers`, `body` and `json`.
    pub fn names(&self) -> JsonMap {
        JsonMap::from_iter([
            ("status".into(), self.status.into()),
            ("headers".into(), self.headers.iter().cloned().collect()),
            ("body".into(), self.body.as_str().into()),
            ("json".into(), self.json()),
        ])
    }

    /// Returns this reply as a failure, for a status that was not wanted.
    pub fn fault(&self) -> Fault {
        Fault::of_status(self.status, self.retry_after, self.summary.clone())
    }

    pub(crate) fn success(self) -> Result<Self, Fault> {
        if self.is_success() { Ok(self) } else { Err(self.fault()) }
    }

    /// Parses the JSON of a successful reply from `service`.
    pub(crate) fn parse<T: serde::de::DeserializeOwned>(self, service: &str) -> Result<T, Fault> {
        let reply = self.success()?;
        // serde_json's message is left out, since it can quote the body.
        let refuse = |_| Fault::permanent(format!("{}, but not as {service} does; check the address", reply.summary));
        serde_json::from_str(&reply.body).map_err(refuse)
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").field("summary", &self.summary).finish_non_exhaustive()
    }
}

/// Reads a number of seconds or an HTTP date.
pub(crate) fn parse_retry_after(value: &str) -> Option<Duration> {
    let until = || DateTime::parse_from_rfc2822(value).ok().map(|date| time::between(time::now(), date.to_utc()));
    value.trim().parse().ok().map(Duration::from_secs).or_else(until).map(|pause| pause.min(LONGEST_RETRY_AFTER))
}
