//! Who may use the API, and for what.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use pitot_bus::{Notice, Outage};
use pitot_client::api::ATTEMPT_PROCESS_HEADER;
use pitot_model::record::{Scope, Token};
use pitot_model::time;
use pitot_store::RunningAttempt;
use secrecy::ExposeSecret;

use crate::Server;
use crate::connections::Connection;
use crate::problem::Problem;

/// How every token that is made through the API begins, so that scanners of leaked secrets can find them.
const MADE_TOKEN_PREFIX: &str = "pitot_";
/// Paths that start with one of these need the scope `admin` even for reading.
const ADMIN_ONLY: [&str; 4] = ["connections", "variables", "sealed", "tokens"];

/// Whose request it is.
#[derive(Clone)]
pub enum Caller {
    /// The installation's own token, which may do everything and cannot be revoked.
    Root,
    /// A token or session that was made through the API.
    Made { token: Token, digest: String },
}

pub fn digest_of(secret: &str) -> String {
    pitot_model::digest([secret])
}

pub fn new_secret() -> String {
    let random = || uuid::Uuid::new_v4().simple();
    format!("{MADE_TOKEN_PREFIX}{}{}", random(), random())
}

/// Middleware that refuses a request without the needed scope, and adds the [`Caller`] to any other. A request to the
/// task API gets its [`RunningAttempt`] instead.
pub async fn require_token(
    State(server): State<Arc<Server>>,
    Extension(connection): Extension<Connection>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(needed) = needed_scope(request.method(), request.uri().path()) else { return next.run(request).await };
    let offered = offered_token(&request);
    let admitted = if is_for_attempts(request.uri().path()) {
        let is_start = request.uri().path() == "/attempt/start";
        let process = request.headers().get(ATTEMPT_PROCESS_HEADER).and_then(|name| name.to_str().ok());
        let process = (!is_start).then(|| process.unwrap_or_default().to_owned());
        server.admit_attempt(offered, process).await.map(|attempt| _ = request.extensions_mut().insert(attempt))
    } else {
        server.admit(offered, needed).await.map(|caller| _ = request.extensions_mut().insert(caller))
    };
    match admitted {
        Ok(()) => match connection.mark_busy() {
            Ok(busy) => busy.until_sent(next.run(request).await),
            Err(problem) => problem.into_response(),
        },
        Err(problem) if problem.status == StatusCode::UNAUTHORIZED => {
            let challenge = if takes_basic(&request) { r#"Basic realm="pitot""# } else { "Bearer" };
            ([(header::WWW_AUTHENTICATE, challenge)], problem).into_response()
        }
        Err(problem) => problem.into_response(),
    }
}

impl Server {
    async fn admit(&self, offered: Option<String>, needed: Scope) -> Result<Caller, Problem> {
        let unauthorized = |detail| Problem::new(StatusCode::UNAUTHORIZED, detail);
        let offered = offered.ok_or_else(|| unauthorized("send the header `Authorization: Bearer TOKEN`"))?;
        let root = self.token.expose_secret().as_bytes();
        if aws_lc_rs::constant_time::verify_slices_are_equal(offered.as_bytes(), root).is_ok() {
            return Ok(Caller::Root);
        }
        if !offered.starts_with(MADE_TOKEN_PREFIX) {
            return Err(unauthorized(
                "the token is wrong; it is PITOT_TOKEN, or else the file `token` in the state folder",
            ));
        }
        let digest = digest_of(&offered);
        match self.store.token(&digest).await?.filter(|token| !token.has_expired(time::now())) {
            None => Err(unauthorized("the token is wrong, has expired or has been revoked")),
            Some(token) if token.allows(needed) => Ok(Caller::Made { token, digest }),
            Some(token) => Err(Problem::new(
                StatusCode::FORBIDDEN,
                format!("this needs the scope {needed}, which the token {} lacks", token.name),
            )),
        }
    }

    /// A token can be read from its pod's spec. So once the attempt has started, it serves only the `process` that has
    /// started it. That is `None` in the request to start.
    async fn admit_attempt(&self, offered: Option<String>, process: Option<String>) -> Result<RunningAttempt, Problem> {
        let vault = self.clients.vault();
        let Some(attempt) = offered.and_then(|token| vault.attempt_of_token(self.store.installation(), &token)) else {
            let cause = "this needs the token of an attempt, from a worker with this server's store and secret key";
            return Err(Problem::new(StatusCode::UNAUTHORIZED, cause));
        };
        let running = self.store.running_attempt(attempt).await?;
        let running =
            running.ok_or_else(|| Problem::new(StatusCode::GONE, "the attempt of this token is not running"))?;
        if let Some(process) = process
            && self.store.process_of(&running).await? != Some(process.into())
        {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "only the process that has started the attempt may do this",
            ));
        }
        Ok(running)
    }

    /// Resolves once `caller` has been revoked, or has expired.
    pub(crate) async fn revoked(&self, caller: Caller) {
        let Caller::Made { token, digest } = caller else { return std::future::pending().await };
        let mut notices = self.bus.notices();
        let revoked = async {
            while Outage::retry_forever("read tokens", || self.store.token(&digest)).await.is_some() {
                notices.until(|notice| *notice == Notice::TokenRevoked).await;
            }
        };
        let lifetime = token.expires_at.map_or(Duration::MAX, |end| time::between(time::now(), end));
        _ = tokio::time::timeout(lifetime, revoked).await;
    }
}

/// Returns the scope that a request needs, or `None` if it needs no token. This is a rule and not a list of routes, so
/// that a new route that changes something needs `admin` from the start.
pub fn needed_scope(method: &Method, path: &str) -> Option<Scope> {
    let is_admin_only = path.split('/').nth(1).is_some_and(|first| ADMIN_ONLY.contains(&first));
    match (method, path) {
        (&Method::POST, "/session") => None,
        (&Method::POST, "/events" | "/notifications/s3") => Some(Scope::Publish),
        (&Method::GET | &Method::HEAD, _) | (&Method::DELETE, "/session") if !is_admin_only => Some(Scope::Read),
        _ => Some(Scope::Admin),
    }
}

/// Whether a path belongs to the task API. Only the token of an attempt opens it, and that token opens nothing else.
pub fn is_for_attempts(path: &str) -> bool {
    path.split('/').nth(1) == Some("attempt")
}

/// Whether the request has come with a valid token of either kind.
pub fn is_admitted(extensions: &axum::http::Extensions) -> bool {
    extensions.get::<Caller>().is_some() || extensions.get::<RunningAttempt>().is_some()
}

/// Whether the route accepts the token as the password of basic authentication, which is all that SNS can send.
fn takes_basic(request: &Request) -> bool {
    request.uri().path() == "/notifications/s3"
}

fn offered_token(request: &Request) -> Option<String> {
    let (scheme, value) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_lowercase().as_str() {
        "bearer" => Some(value.trim().into()),
        "basic" if takes_basic(request) => {
            let credentials = String::from_utf8(base64::prelude::BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
            credentials.split_once(':').map(|(_, password)| password.to_owned())
        }
        _ => None,
    }
}
