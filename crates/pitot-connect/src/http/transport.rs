//! The HTTP client. Connections share one, unless they have certificates or proxies of their own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{CONTENT_ENCODING, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, ClientBuilder, Response, redirect};

use super::compression::{decompress, too_large};
use super::{Reply, parse_retry_after};
use crate::fault::root_cause;
use crate::{Fault, Vault};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const EXCERPT_CHARS: usize = 300;
const SKIMMED_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub(crate) struct Transport {
    pub(super) client: Client,
    pub(super) vault: Arc<Vault>,
}

pub(super) fn client_builder() -> ClientBuilder {
    // reqwest would carry custom headers, which often hold keys, along a redirect to another origin.
    let builder = Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
    builder.user_agent(concat!("pitot/", env!("CARGO_PKG_VERSION")))
}

impl Transport {
    pub fn with_client(client: Client, vault: Arc<Vault>) -> Self {
        Self { client, vault }
    }

    pub fn new(vault: Arc<Vault>) -> Result<Self, Fault> {
        match client_builder().build() {
            Ok(client) => Ok(Self { client, vault }),
            Err(error) => Err(Fault::permanent(format!("cannot set up HTTP: {}", root_cause(&error)))),
        }
    }

    /// Reads a response whose request is described by `asked`.
    pub(super) async fn read(&self, mut response: Response, asked: &str, max_bytes: usize) -> Result<Reply, Fault> {
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(transport_fault)? {
            if bytes.len() + chunk.len() > max_bytes {
                return Err(too_large(max_bytes));
            }
            bytes.extend_from_slice(&chunk);
        }
        let encodings = response.headers().get_all(CONTENT_ENCODING).iter().filter_map(|value| value.to_str().ok());
        let bytes = decompress(bytes, &Vec::from_iter(encodings).join(","), max_bytes).map_err(Fault::unanswered)?;
        Ok(self.reply(&response, asked, &bytes))
    }

    /// Reads a response to its end, and keeps only the start of its body.
    pub(super) async fn skim(&self, mut response: Response, asked: &str) -> Result<Reply, Fault> {
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(transport_fault)? {
            if bytes.len() < SKIMMED_BYTES {
                bytes.extend_from_slice(&chunk);
            }
        }
        Ok(self.reply(&response, asked, &bytes))
    }

    pub(super) fn reply(&self, response: &Response, asked: &str, bytes: &[u8]) -> Reply {
        let body = String::from_utf8_lossy(bytes).into_owned();
        let status = response.status();
        let reason = status.canonical_reason().map(|reason| format!(" {reason}")).unwrap_or_default();
        let mut summary = format!("{} answered {}{reason}", self.vault.mask(asked), status.as_u16());
        if !status.is_success() && !body.trim().is_empty() {
            summary = format!("{summary}: {}", self.excerpt(&body, response.url().query()));
        }
        let retry_after =
            response.headers().get("retry-after").and_then(|value| parse_retry_after(value.to_str().ok()?));
        Reply { status: status.as_u16(), headers: joined(response.headers()), body, retry_after, summary }
    }

    /// Returns the start of a body for a message. It masks before it cuts, so that no secret is cut in half, and drops
    /// the query, which error pages often quote.
    fn excerpt(&self, body: &str, query: Option<&str>) -> String {
        let body = query.map_or(body.into(), |query| body.replace(&format!("?{query}"), ""));
        let masked = self.vault.mask(&body);
        masked.split_whitespace().flat_map(|word| " ".chars().chain(word.chars())).skip(1).take(EXCERPT_CHARS).collect()
    }
}

fn joined(headers: &HeaderMap) -> Vec<(String, String)> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in headers {
        values.entry(name.as_str()).or_default().push(String::from_utf8_lossy(value.as_bytes()));
    }
    values.into_iter().map(|(name, values)| (name.to_owned(), values.join(", "))).collect()
}

pub(super) fn transport_fault(error: reqwest::Error) -> Fault {
    let error = error.without_url();
    if error.is_builder() {
        return Fault::permanent(root_cause(&error));
    }
    let fault = Fault::of_transport(&error);
    if error.is_connect() { fault } else { fault.unanswered() }
}

/// Validates and converts headers. A later header replaces an earlier one of the same name.
/// The characters that a header's value may hold.
#[derive(Clone, Copy, Debug)]
pub(super) enum Charset {
    Ascii,
    /// What Python sends.
    Latin1,
}

impl Charset {
    /// Returns one byte for each character, or the problem with the text.
    pub(super) fn encode(self, text: &str) -> Result<Vec<u8>, &'static str> {
        let (last, problem) = match self {
            Self::Ascii => (0x7F, "holds a character that is not ASCII"),
            Self::Latin1 => (u8::MAX, "holds a character that is not in Latin-1"),
        };
        text.chars().map(|character| u8::try_from(character).ok().filter(|byte| *byte <= last).ok_or(problem)).collect()
    }
}

pub(super) fn header_map(headers: &[(String, String)], charset: Charset) -> Result<HeaderMap, Fault> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let refuse = |problem: &str| Fault::permanent(format!("the header {name:?} {problem}"));
        let header = HeaderName::try_from(name).map_err(|_| refuse("has a character that names cannot hold"))?;
        let bytes = charset.encode(value).map_err(refuse)?;
        let mut value =
            HeaderValue::from_bytes(&bytes).map_err(|_| refuse("holds a line break or control character"))?;
        value.set_sensitive(true);
        map.try_insert(header, value).map_err(|_| refuse("is one too many"))?;
    }
    Ok(map)
}
