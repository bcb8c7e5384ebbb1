//! The object stores that Pitot reaches through their HTTP APIs, and what their clients share.

pub(crate) mod azure;
mod download;
pub(crate) mod gcs;
mod tokens;

use percent_encoding::utf8_percent_encode;
use serde_json::Value;
use tokens::Tokens;
use url::Url;

use super::{DEFAULT_TIMEOUT, Http, Reply, Request, Transport, UNRESERVED};
use crate::{Connection, Content, Fault};

/// The limit of a reply's size. A page has 1,000 entries, and each may have 8 KiB of metadata.
const BODY_BYTES: usize = 32 << 20;

/// Sends the requests of one connection to its store, with an access token if the connection signs in that way.
struct StoreApi {
    http: Http,
    tokens: Option<Tokens>,
}

/// What is done with the body of a successful reply.
#[derive(Clone, Copy)]
enum Body {
    Read,
    Streamed,
}

impl StoreApi {
    async fn send(&self, request: Request) -> Result<Reply, Fault> {
        Ok(self.exchange(request, Body::Read).await?.0)
    }

    /// Returns the reply's head, and its body as it arrives. The body of a refusal is in the reply instead.
    async fn download(&self, request: Request) -> Result<(Reply, Content), Fault> {
        self.exchange(request, Body::Streamed).await
    }

    /// Sends a request, and sends it once more with a new token if the store refuses the old one.
    async fn exchange(&self, request: Request, body: Body) -> Result<(Reply, Content), Fault> {
        let Some(tokens) = &self.tokens else { return self.exchange_once(&request, body).await };
        let token = tokens.current().await?;
        let (reply, content) = self.exchange_once(&token.add_to(request.clone()), body).await?;
        if reply.status != 401 || !tokens.discard(&token).await {
            return Ok((reply, content));
        }
        let renewed = tokens.current().await?;
        self.exchange_once(&renewed.add_to(request), body).await
    }

    async fn exchange_once(&self, request: &Request, body: Body) -> Result<(Reply, Content), Fault> {
        match body {
            Body::Read => Ok((self.http.send(request).await?, download::nothing())),
            Body::Streamed => download::open(&self.http, request).await,
        }
    }
}

/// Returns a client for a store and its sign-in. It follows no redirect, so credentials go only where they are sent.
fn client(transport: Transport, connection: &Connection) -> Result<Http, Fault> {
    let timeout = connection.duration("timeout")?.unwrap_or(DEFAULT_TIMEOUT);
    let transport = Transport { vault: transport.vault.for_connection(connection), ..transport };
    Ok(Http { timeout, redirects: None, body_bytes: BODY_BYTES, ..Http::plain(transport) })
}

/// Reads the address of a service, which has no password or query.
fn plain_url(text: &str) -> Option<Url> {
    let is_plain = |url: &Url| super::is_web(url) && url.password().is_none() && url.query().is_none();
    Url::parse(text).ok().filter(is_plain)
}

/// Returns `url` without the slashes at its end, so that a path can follow it.
fn as_base(url: &Url) -> &str {
    url.as_str().trim_end_matches('/')
}

/// Writes a query or a form. A space becomes `%20`, which every server reads in the same way.
fn encode_pairs(pairs: &[(&str, &str)]) -> String {
    let encoded = pairs.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, UNRESERVED)));
    Vec::from_iter(encoded).join("&")
}

/// Returns the value of an environment variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The extras of a connection, as Airflow's form for its type leaves them. The form stores its empty fields too, and
/// older releases put `extra__TYPE__` before each name.
#[derive(Clone, Copy)]
struct Form<'a> {
    connection: &'a Connection,
    old_prefix: &'static str,
}

impl<'a> Form<'a> {
    /// Returns an extra that is filled in.
    fn get(self, name: &str) -> Option<&'a Value> {
        let extra = &self.connection.extra;
        extra.get(name).or_else(|| extra.get(&format!("{}{name}", self.old_prefix))).filter(|value| is_filled(value))
    }

    fn text(self, name: &str) -> Option<String> {
        self.get(name).and_then(crate::connection::scalar_text)
    }

    fn is_on(self, name: &str) -> bool {
        self.text(name).is_some_and(|text| matches!(text.to_lowercase().as_str(), "true" | "1" | "yes" | "on"))
    }

    /// Fails if an extra is filled in that is not in `known`, whose items are separated by spaces.
    fn only(self, known: &str) -> Result<(), Fault> {
        self.connection.refuse_extras(|name, value| {
            let name = name.strip_prefix(self.old_prefix).unwrap_or(name);
            is_filled(value) && !known.split(' ').any(|known| known == name)
        })
    }

    /// Fails if one of these extras is filled in.
    fn refuse(self, unsupported: &[&str]) -> Result<(), Fault> {
        match unsupported.iter().find(|name| self.get(name).is_some()) {
            Some(name) => Err(self.connection.fault(format_args!("sets {name}, which Pitot does not support"))),
            None => Ok(()),
        }
    }
}

fn is_filled(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Object(entries) => !entries.is_empty(),
        _ => true,
    }
}
