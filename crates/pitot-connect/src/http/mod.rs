//! HTTP, and the services that are reached through it.

mod airflow;
mod authorities;
pub(crate) mod cloud;
mod compression;
mod hdfs;
pub(crate) mod hook;
mod message;
mod route;
#[cfg(test)]
mod tests;
mod transport;

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pitot_model::time::show_duration;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, COOKIE, HeaderMap, LOCATION};
use reqwest::{Method, Response};
use url::Url;

pub use airflow::{
    Airflow, AirflowDag, AirflowRun, AirflowTask, AirflowTaskDefinition, ImportError, OwnDates, RecentRuns, RunDates,
    RunFilter, plugin,
};
pub use hdfs::{Entry, Hdfs};
pub(crate) use message::parse_retry_after;
pub use message::{Reply, Request};
pub(crate) use route::Route;
pub(crate) use transport::Transport;
use transport::{Charset, header_map, transport_fault};

use crate::connection::scalar_text;
use crate::{Connection, Fault};

/// Escapes all but the characters that never mean anything in a URL.
pub(crate) const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const BODY_BYTES: usize = 4 << 20;
const REDIRECTS: usize = 10;
/// Extras that are options in Airflow, and so not headers.
const OPTIONS: &str = "allow_redirects cert check_response max_redirects proxies proxy srv_lookup stream timeout \
                       trust_env verify verify_ssl";

/// An HTTP client with one connection's base URL, credentials and limits.
#[derive(Clone)]
pub struct Http {
    transport: Transport,
    base: Option<Url>,
    /// The connection's headers, which are sent only to the origin of `base`.
    credentials: HeaderMap,
    timeout: Duration,
    body_bytes: usize,
    /// How many redirects a request may follow. With `None`, a redirect is the reply.
    redirects: Option<usize>,
    /// Whether messages name the origin alone, for a service that has a secret in its path.
    hides_path: bool,
    /// Whether a body of any size is read and dropped, and headers are Latin-1 and go along a redirect to another
    /// origin.
    is_airflows_hook: bool,
    /// Whether a redirect fails if Airflow's hook would send the connection's headers along it to another origin.
    guards_headers: bool,
}

impl Http {
    pub(crate) fn plain(transport: Transport) -> Self {
        Self {
            transport,
            base: None,
            credentials: HeaderMap::new(),
            timeout: DEFAULT_TIMEOUT,
            body_bytes: BODY_BYTES,
            redirects: Some(REDIRECTS),
            hides_path: false,
            is_airflows_hook: false,
            guards_headers: false,
        }
    }

    /// Makes a client whose messages leave out the URL's path, where a chat service has its secret.
    pub(crate) fn hiding_path(transport: Transport, connection: &Connection) -> Result<Self, Fault> {
        let timeout = connection.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT);
        Ok(Self { hides_path: true, timeout, ..Self::plain(transport) })
    }

    pub(crate) fn new(transport: Transport, connection: &Connection) -> Result<Self, Fault> {
        connection.expect_type(&["http", "https", "airflow"])?;
        let base = connection.url_at(connection.required_host()?, "http")?;
        let headers = authorization(connection).into_iter().chain(extra_headers(connection));
        Self::at(transport, connection, base, &Vec::from_iter(headers))
    }

    fn at(
        transport: Transport,
        connection: &Connection,
        base: Url,
        headers: &[(String, String)],
    ) -> Result<Self, Fault> {
        if connection.flag("srv_lookup") == Some(true) {
            return Err(connection.fault("sets srv_lookup, which Pitot does not support; name the server as its host"));
        }
        if connection.flag("check_response") == Some(false) {
            return Err(connection.fault("turns check_response off; list the statuses to accept in `status` instead"));
        }
        Ok(Self {
            base: Some(base),
            redirects: redirect_limit(connection)?,
            credentials: header_map(headers, Charset::Ascii)
                .map_err(|fault| connection.fault(format_args!("is not valid: {fault}")))?,
            timeout: connection.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT),
            ..Self::plain(Transport { vault: transport.vault.for_connection(connection), ..transport })
        })
    }

    /// Returns a client for which a redirect is the reply. Following one may turn a POST into a GET, and lose its body.
    pub fn without_redirects(self) -> Self {
        Self { redirects: None, ..self }
    }

    /// Returns the scheme, host and port that `request` goes to. The result is empty if the URL is not valid, which
    /// [`Self::send`] reports.
    pub fn origin(&self, request: &Request) -> String {
        self.resolve(&request.url).map(|url| url.origin().ascii_serialization()).unwrap_or_default()
    }

    /// Sends a request, and follows redirects. Any status is a reply; a fault means that there was none.
    pub async fn send(&self, request: &Request) -> Result<Reply, Fault> {
        let mask = |fault| self.transport.vault.mask_fault(fault);
        let url = self.resolve(&request.url)?;
        let path = if self.hides_path { "" } else { url.path() };
        let asked = format!("{} {}{path}", request.method, url.origin().ascii_serialization());
        let exchange = async {
            let response = self.follow(request, url).await?;
            match self.is_airflows_hook {
                true => self.transport.skim(response, &asked).await,
                false => self.transport.read(response, &asked, self.body_bytes).await,
            }
        };
        let late = |_| Err(Fault::transient(format!("timed out after {}", show_duration(self.timeout))).unanswered());
        let reply = tokio::time::timeout(self.timeout, Box::pin(exchange)).await.unwrap_or_else(late);
        reply.map_err(|fault| mask(fault.context(&asked)))
    }

    fn resolve(&self, url: &str) -> Result<Url, Fault> {
        let url = url.trim();
        let is_absolute = url.split_once("://").is_some_and(|(scheme, _)| scheme.chars().all(char::is_alphanumeric));
        let Some(base) = self.base.as_ref().filter(|_| !is_absolute) else {
            return match Url::parse(url) {
                Ok(url) if is_web(&url) => Ok(url),
                Err(error) if is_absolute => Err(Fault::permanent(format!("the URL is not valid: {error}"))),
                _ => Err(Fault::permanent("the URL must begin with http:// or https://, or be a path below a conn")),
            };
        };
        // Setting the parts, instead of joining, leaves no way for a path to name another host.
        let (path, query) = url.split_once('?').map_or((url, None), |(path, query)| (path, Some(query)));
        let mut resolved = base.clone();
        if !path.is_empty() {
            resolved.set_path(&format!("{}/{}", base.path().trim_end_matches('/'), path.trim_start_matches('/')));
        }
        let query = [base.query(), query].into_iter().flatten().collect::<Vec<_>>().join("&");
        resolved.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        Ok(resolved)
    }

    async fn follow(&self, request: &Request, mut url: Url) -> Result<Response, Fault> {
        let mut method =
            Method::try_from(request.method.as_str()).map_err(|_| Fault::permanent("not an HTTP method"))?;
        let charset = if self.is_airflows_hook { Charset::Latin1 } else { Charset::Ascii };
        let own_headers = header_map(&request.headers, charset)?;
        let first_origin = url.origin();
        let mut body = request.body.clone();
        let limit = self.redirects.unwrap_or(0);
        for _ in 0..=limit {
            let is_home = self.base.as_ref().is_some_and(|base| base.origin() == url.origin());
            let mut headers =
                if is_home || self.is_airflows_hook { self.credentials.clone() } else { HeaderMap::new() };
            for (name, value) in &own_headers {
                if self.is_airflows_hook || url.origin() == first_origin || [CONTENT_TYPE, ACCEPT].contains(name) {
                    headers.insert(name, value.clone());
                }
            }
            if self.is_airflows_hook && !is_home {
                headers.remove(AUTHORIZATION);
                headers.remove(COOKIE);
                if self.guards_headers && self.credentials.keys().any(|name| headers.contains_key(name)) {
                    return Err(Fault::permanent(
                        "redirected to another host, which may not see the connection's headers",
                    ));
                }
            }
            let mut outgoing = self.transport.client.request(method.clone(), url.clone()).headers(headers);
            if let Some(body) = &body {
                outgoing = outgoing.body(body.clone());
            }
            let response = outgoing.send().await.map_err(transport_fault)?;
            let Some(next) = redirection(&response).filter(|_| self.redirects.is_some()) else { return Ok(response) };
            let status = response.status().as_u16();
            let asks_for_a_get = status == 303 || (status == 302 && self.is_airflows_hook);
            if (asks_for_a_get && method != Method::HEAD) || (status < 303 && method == Method::POST) {
                method = Method::GET;
                body = None;
            }
            url = next;
        }
        Err(Fault::permanent(format!("redirected more than {limit} times")))
    }
}

fn redirect_limit(connection: &Connection) -> Result<Option<usize>, Fault> {
    let limit = connection.text("max_redirects").map(|text| text.parse::<u8>()).transpose();
    let limit = limit.map_err(|_| connection.fault("needs a number from 0 to 255 for max_redirects"))?;
    Ok((connection.flag("allow_redirects") != Some(false)).then_some(limit.map_or(REDIRECTS, usize::from)))
}

fn is_web(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn redirection(response: &Response) -> Option<Url> {
    let is_redirect = matches!(response.status().as_u16(), 301..=303 | 307 | 308);
    let location = response.headers().get(LOCATION).filter(|_| is_redirect)?;
    response.url().join(std::str::from_utf8(location.as_bytes()).ok()?).ok().filter(is_web)
}

fn authorization(connection: &Connection) -> Option<(String, String)> {
    let value = match (&connection.login, connection.password.as_deref()) {
        (Some(login), password) => format!("Basic {}", STANDARD.encode(format!("{login}:{}", password.unwrap_or("")))),
        (None, password) => format!("Bearer {}", password?),
    };
    Some(("authorization".into(), value))
}

/// Returns the headers that the connection's extras set. As in Airflow, every extra that is not an option is a header.
fn extra_headers(connection: &Connection) -> Vec<(String, String)> {
    let plain = connection.extra.iter().filter(|(name, _)| !OPTIONS.split(' ').any(|option| option == *name));
    let plain = plain.filter_map(|(name, value)| Some((name.clone(), scalar_text(value)?)));
    plain.chain(nested_headers(connection)).collect()
}

fn nested_headers(connection: &Connection) -> impl Iterator<Item = (String, String)> {
    let headers = connection.extra.get("headers").and_then(|headers| headers.as_object());
    headers.into_iter().flatten().filter_map(|(name, value)| Some((name.clone(), scalar_text(value)?)))
}

/// Escapes a name as one segment of a path. `.` and `..` are refused, because no escaping keeps them from being
/// resolved.
fn segment(name: &str) -> Result<String, Fault> {
    match name {
        "" | "." | ".." => Err(Fault::permanent(format!("{name:?} cannot be a name in a URL's path"))),
        _ => Ok(utf8_percent_encode(name, UNRESERVED).to_string()),
    }
}

fn query(pairs: &[(&str, String)]) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}
