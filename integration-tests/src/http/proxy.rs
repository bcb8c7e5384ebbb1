//! A proxy that shows what a client asks of a real server, and can make that server seem to misbehave.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use axum::body::Body;
use axum::http::header::TRANSFER_ENCODING;
use axum::response::Response;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::{Reply, Request, ScriptedServer};

/// How long an idle connection is kept. It is shorter than any server's keep-alive, so that no request meets a
/// connection as it closes.
const IDLE_LIMIT: Duration = Duration::from_secs(1);

/// Passes requests on untouched, `Host` included, so signatures still verify.
pub struct CountingProxy(ScriptedServer);

impl CountingProxy {
    /// Starts a proxy in front of the server at `url`.
    pub fn start(url: &str) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let mut builder = Client::builder(TokioExecutor::new());
        let client = builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_LIMIT).build(connector);
        Self(ScriptedServer::start(Some(Upstream { client, url: url.into() })))
    }
}

impl Deref for CountingProxy {
    type Target = ScriptedServer;

    fn deref(&self) -> &ScriptedServer {
        &self.0
    }
}

impl DerefMut for CountingProxy {
    fn deref_mut(&mut self) -> &mut ScriptedServer {
        &mut self.0
    }
}

pub(super) struct Upstream {
    /// This client is not reqwest, which would normalise the path and so break its signature.
    client: Client<HttpConnector, Body>,
    url: String,
}

impl Upstream {
    pub(super) async fn forward(&self, request: Request) -> Response {
        let separator = if request.query.is_empty() { "" } else { "?" };
        let uri = format!("{}{}{separator}{}", self.url, request.path, request.query);
        let mut outgoing = axum::http::Request::new(Body::from(request.body));
        *outgoing.method_mut() = request.method;
        *outgoing.uri_mut() = uri.parse().expect("a valid URL");
        *outgoing.headers_mut() = request.headers;
        outgoing.headers_mut().remove(TRANSFER_ENCODING);
        match self.client.request(outgoing).await {
            Ok(response) => response.map(Body::new),
            Err(error) => Reply::status(502).text(&format!("{error:?}")).into_response(),
        }
    }
}
