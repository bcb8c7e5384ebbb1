//! Requests to HashiCorp Vault's HTTP API. Every fault here is transient, since it says nothing about an entry.

use std::sync::Mutex;
use std::time::Duration;

use percent_encoding::utf8_percent_encode;
use pitot_model::limits::SECRET_BYTES;
use reqwest::header::LOCATION;
use reqwest::{Client, Method, Response};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::HashicorpSettings;
use crate::fault::root_cause;
use crate::http::{Route, UNRESERVED};
use crate::stamp::FileStamp;
use crate::{Connection, Fault, lock};

/// This is longer than a lookup waits, so it matters only for the renewal of a token.
const TIMEOUT: Duration = Duration::from_secs(15);
/// An entry's JSON may be longer than its text.
const REPLY_BYTES: usize = 2 * SECRET_BYTES;
const CAUSE_CHARS: usize = 300;

pub(super) struct Api {
    base: Url,
    namespace: Option<String>,
    /// Holds the settings for TLS, in the form that [`Route`] reads.
    connection: Connection,
    route: Route,
    /// The client, with the state of the certificate files that it was made from.
    client: Mutex<(Vec<FileStamp>, Client)>,
}

pub(super) struct Reply {
    pub status: u16,
    /// It is null if the body is not JSON, as when a proxy has answered in the server's place.
    pub body: Value,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Returns the reply's errors and warnings in one line, or an empty text if it has none.
    pub fn complaints(&self) -> String {
        let lists = ["errors", "warnings"].into_iter().filter_map(|key| self.body[key].as_array());
        let words = lists.flatten().filter_map(Value::as_str).flat_map(str::split_whitespace);
        Vec::from_iter(words).join(" ")
    }

    /// Returns the status and the complaints, without `credential`, which the server may quote.
    pub fn summary(&self, credential: &SecretString) -> String {
        let complaints = self.complaints().replace(credential.expose_secret(), pitot_model::sealed::MASK);
        match String::from_iter(complaints.chars().take(CAUSE_CHARS)) {
            cause if cause.is_empty() => self.status.to_string(),
            cause => format!("{} ({cause})", self.status),
        }
    }
}

impl Api {
    pub fn new(settings: &HashicorpSettings) -> Result<Self, Fault> {
        let is_fit = |url: &Url| {
            matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
        };
        let base = settings.url.as_deref().and_then(|url| Url::parse(url).ok()).filter(is_fit);
        let base = base.ok_or_else(|| Fault::permanent("url must be such as https://vault.example.com:8200"))?;
        let extra = settings.tls_extras().into_iter().collect();
        let connection = Connection { id: "vault".to_owned(), extra, ..Connection::default() };
        let route = Route::of_http(&connection)?;
        let client = Mutex::new((route.stamps(), route.client(&connection)?));
        let namespace = settings.namespace.clone().filter(|namespace| !namespace.is_empty());
        Ok(Self { base, namespace, connection, route, client })
    }

    /// Sends a request for `path`, which begins after `/v1/`. It is a POST if it has a `body`.
    pub async fn call(&self, path: &str, token: Option<&SecretString>, body: Option<&Value>) -> Result<Reply, Fault> {
        let segments = path.split('/').map(|segment| utf8_percent_encode(segment, UNRESERVED).to_string());
        let mut url = self.base.clone();
        url.set_path(&format!("{}/v1/{}", self.base.path().trim_end_matches('/'), Vec::from_iter(segments).join("/")));
        let mut response = self.send(url, token, body).await?;
        if let Some(active_node) = self.redirect_of(&response) {
            response = self.send(active_node, token, body).await?;
        }
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.no_answer(error))? {
            if bytes.len() + chunk.len() > REPLY_BYTES {
                return Err(Fault::transient(format!("its reply is past the limit of {REPLY_BYTES} bytes")));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(Reply { status: response.status().as_u16(), body: serde_json::from_slice(&bytes).unwrap_or_default() })
    }

    /// Returns where a node on standby sends its clients. A token that went over TLS is never sent on without it.
    fn redirect_of(&self, response: &Response) -> Option<Url> {
        let location = response.headers().get(LOCATION).filter(|_| response.status().as_u16() == 307)?;
        let target = response.url().join(location.to_str().ok()?).ok()?;
        (target.scheme() == "https" || target.scheme() == self.base.scheme()).then_some(target)
    }

    async fn send(&self, url: Url, token: Option<&SecretString>, body: Option<&Value>) -> Result<Response, Fault> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        // A Vault Agent or Proxy may insist on this header.
        let mut request = self.client()?.request(method, url).timeout(TIMEOUT).header("X-Vault-Request", "true");
        if let Some(namespace) = &self.namespace {
            request = request.header("X-Vault-Namespace", namespace);
        }
        if let Some(token) = token {
            request = request.header("X-Vault-Token", token.expose_secret());
        }
        if let Some(body) = body {
            request = request.json(body);
        }
        request.send().await.map_err(|error| self.no_answer(error))
    }

    fn client(&self) -> Result<Client, Fault> {
        let stamps = self.route.stamps();
        let mut client = lock(&self.client);
        if client.0 != stamps {
            *client = (stamps, self.route.client(&self.connection).map_err(|fault| Fault::transient(fault.message))?);
        }
        Ok(client.1.clone())
    }

    fn no_answer(&self, error: reqwest::Error) -> Fault {
        let origin = self.base.origin().ascii_serialization();
        Fault::transient(format!("no answer from {origin}: {}", root_cause(&error.without_url())))
    }
}
