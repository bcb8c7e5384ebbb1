//! A typed client of Pitot's HTTP API: publish, subscribe and control. [`Client`] has a method for each route.
//!
//! The server builds its replies from the types in [`api`], so the two cannot drift apart. This crate knows nothing of
//! the store, the bus or the engine.
//!
//! A method that lists takes a `limit`, and follows pages until it has that many items. `usize::MAX` reads them all.

#![warn(missing_docs)]

pub mod api;
mod call;
pub mod filter;
mod routes;
mod stream;

use std::time::Duration;

pub use call::Call;
pub use stream::Subscription;
use url::Url;

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The URL that was given to [`Client::new`] cannot be used.
    #[error("{0:?} is not an http:// or https:// URL")]
    BadUrl(String),
    /// No whole answer came. The server may still have carried the request out.
    #[error("cannot reach Pitot at {url}; is `pitot up` or `pitot server` running? ({})", root_cause(cause))]
    Unreachable {
        /// The server's root.
        url: Url,
        /// What the HTTP library reported.
        cause: reqwest::Error,
    },
    /// The server answered with an error status.
    #[error("{}", .0.detail)]
    Refused(api::Problem),
    /// The answer could not be read, as when another program or a proxy sent it.
    #[error("the answer is not one of Pitot's: {0}")]
    Unexpected(String),
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}

/// The outcome of a request.
pub type Result<T> = std::result::Result<T, Error>;

/// Sends requests to one server with one token. Its clones share their connections.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    token: String,
    /// The `preview` that this client's commands confirm.
    preview: Option<String>,
    /// The process that has started an attempt, if this client speaks for one.
    process: Option<String>,
    /// Goes with each request that is no `GET`.
    note: Option<String>,
}

impl Client {
    /// Makes a client without contacting the server. `url` is the server's root, such as `http://127.0.0.1:7480`.
    pub fn new(url: &str, token: &str) -> Result<Self> {
        let base = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let base = base.ok_or_else(|| Error::BadUrl(url.to_owned()))?;
        let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        if base.scheme() == "http" {
            // No certificates need loading, and the token must not pass through a proxy in the clear.
            http = http.tls_certs_only([]).no_proxy();
        }
        let http = http.build().map_err(|cause| Error::Unreachable { url: base.clone(), cause })?;
        Ok(Self { http, base, token: token.to_owned(), preview: None, process: None, note: None })
    }

    /// Returns a client whose command touches nothing that the dry run with this `preview` did not show.
    pub fn confirming(&self, preview: Option<String>) -> Self {
        Self { preview, ..self.clone() }
    }

    /// Returns the server's root, without `/api/v1`.
    pub fn url(&self) -> &str {
        self.base.as_str()
    }
}
