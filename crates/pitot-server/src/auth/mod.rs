//! Who may use the API, and for what.

mod actors;
mod caller;
mod cookie;
mod limits;
mod provider;
mod right;
mod sessions;
mod settings;
mod waits;

use std::sync::Arc;

pub use actors::{mistaken_for, of_revoked_token};
use axum::extract::{FromRequestParts, MatchedPath, RawPathParams, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, http};
use base64::Engine;
pub use caller::Caller;
pub use cookie::{SessionCookie, WithCookie};
pub use limits::RequestServer;
use pitot_client::api::ATTEMPT_PROCESS_HEADER;
use pitot_model::record::Scope;
use pitot_store::RunningAttempt;
pub use provider::{Flow, Provider};
pub use right::{Right, Rights};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use sessions::NewSession;
pub use settings::{BadOidcSettings, OidcSettings};
pub use waits::check_wait;

use crate::Server;
use crate::connections::Connection;
use crate::problem::Problem;

/// How every token that is made through the API begins, so that scanners of leaked secrets can find them.
const MADE_TOKEN_PREFIX: &str = "pitot_";

/// How people sign in and, in the server of one request, whose request it is.
#[derive(Clone)]
pub struct Access {
    provider: Option<Arc<Provider>>,
    caller: Option<Caller>,
    /// What the caller has said about the request, for the audit trail.
    note: Option<String>,
}

impl Access {
    /// Without a provider, people sign in only by a link or with a token.
    pub fn new(provider: Option<Provider>) -> Self {
        Self { provider: provider.map(Arc::new), caller: None, note: None }
    }

    pub(crate) fn provider(&self) -> Option<&Provider> {
        self.provider.as_deref()
    }
}

pub fn digest_of(secret: &str) -> String {
    pitot_model::digest([secret])
}

fn random_hex() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

pub fn new_secret() -> String {
    format!("{MADE_TOKEN_PREFIX}{}{}", random_hex(), random_hex())
}

fn are_equal(secret: &str, offered: &[u8]) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(secret.as_bytes(), offered).is_ok()
}

pub fn unauthorized(detail: impl ToString) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}

pub fn forbidden(detail: impl ToString) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, detail)
}

/// Middleware that refuses a request without the right that its route declares. It adds the [`Caller`] and the
/// [`RequestServer`] to any other. A request to the task API gets its [`RunningAttempt`] instead. A request
/// that only reads takes turns with the others of its kind.
pub async fn guard(
    State((server, rights)): State<(Arc<Server>, Arc<Rights>)>,
    Extension(connection): Extension<Connection>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    let right = right_of(&head, &rights);
    if right == Right::Open {
        return next.run(Request::from_parts(head, body)).await;
    }
    let admitted = match right.scope() {
        Some(scope) => server.admit(&mut head, right, scope).await,
        None => server.admit_attempt(&mut head).await,
    };
    match admitted.and_then(|()| connection.mark_busy()) {
        Ok(busy) if right == Right::Read => {
            busy.until_sent(server.shared.turns.run(next.run(Request::from_parts(head, body))).await)
        }
        Ok(busy) => busy.until_sent(next.run(Request::from_parts(head, body)).await),
        Err(problem) if problem.status == StatusCode::UNAUTHORIZED => {
            let challenge = if takes_basic(&head) { r#"Basic realm="pitot""# } else { "Bearer" };
            ([(header::WWW_AUTHENTICATE, challenge)], problem).into_response()
        }
        Err(problem) => problem.into_response(),
    }
}

/// A request that matches no route is answered with 404 or 405. It needs a token all the same.
fn right_of(head: &Parts, rights: &Rights) -> Right {
    let method = if head.method == Method::HEAD { Method::GET } else { head.method.clone() };
    let pattern = head.extensions.get::<MatchedPath>().map(|path| path.as_str().to_owned()).unwrap_or_default();
    match rights.get(&(method.clone(), pattern)) {
        Some(right) => *right,
        None if is_for_attempts(head.uri.path()) => Right::Attempt,
        None if method == Method::GET => Right::Read,
        None => Right::Admin,
    }
}

impl Server {
    /// Returns whose request this server was made for. That is `None` for a message on NATS, for a request of an
    /// attempt, and for a route that needs no token.
    pub fn caller(&self) -> Option<&Caller> {
        self.access.caller.as_ref()
    }

    /// Returns the note that came with the request for which this server was made.
    pub(crate) fn note(&self) -> Option<&str> {
        self.access.note.as_deref()
    }

    async fn admit(&self, head: &mut Parts, right: Right, scope: Scope) -> Result<(), Problem> {
        let caller = match offered_token(head) {
            Some(token) => self.identify(&token, right).await?,
            None => self.identify_browser(head, right).await?,
        };
        let scope = if right.is_for_own_waits() && caller.allows(Scope::Wait) { Scope::Wait } else { scope };
        let actor = caller.actor();
        match caller.projects_with(scope) {
            Some(projects) if projects.is_empty() => {
                return Err(forbidden(format!("this needs the scope {scope}, which {actor} lacks")));
            }
            Some(_) if !right.is_by_project() => {
                return Err(forbidden(format!("this needs the scope {scope} for all projects, which {actor} lacks")));
            }
            _ => {}
        }
        let mut server = self.for_caller(&caller, scope).await?;
        if right == Right::Read {
            server.store = server.store.for_client();
        }
        server.access.note = crate::audit::note_of(&head.method, &head.uri)?;
        if server.is_limited()
            && let Some(dag) = dag_in_path(head).await
            && !server.sees_dag(&dag)
        {
            // A DAG that the caller may not even read is not found, like one that does not exist.
            let (_, definition) = self.for_caller(&caller, Scope::Read).await?.dag(&dag).await?;
            let project = &definition.project;
            return Err(forbidden(format!(
                "this needs the scope {scope} in the project {project}, which {actor} lacks"
            )));
        }
        head.extensions.insert(RequestServer(Arc::new(server)));
        head.extensions.insert(caller);
        Ok(())
    }

    /// A token can be read from its pod's spec. So once the attempt has started, it serves only the process that has
    /// started it.
    async fn admit_attempt(&self, head: &mut Parts) -> Result<(), Problem> {
        let vault = self.clients.vault();
        let attempt = offered_token(head).and_then(|token| vault.attempt_of_token(self.store.installation(), &token));
        let Some(attempt) = attempt else {
            let cause = "this needs the token of an attempt, from a worker with this server's store and secret key";
            return Err(unauthorized(cause));
        };
        let running = self.store.running_attempt(attempt).await?;
        let running =
            running.ok_or_else(|| Problem::new(StatusCode::GONE, "the attempt of this token is not running"))?;
        let process = head.headers.get(ATTEMPT_PROCESS_HEADER).and_then(|name| name.to_str().ok());
        let process = process.unwrap_or_default().to_owned();
        if head.uri.path() != "/attempt/start" && self.store.process_of(&running).await? != Some(process.into()) {
            return Err(forbidden("only the process that has started the attempt may do this"));
        }
        head.extensions.insert(running);
        Ok(())
    }

    /// Encrypts `value`, so that only a server with this secret key can read it, and only for the same `purpose`.
    pub(crate) fn seal(&self, purpose: &str, value: &impl Serialize) -> String {
        let json = serde_json::to_string(value).expect("it is made of what JSON can hold");
        self.clients.vault().seal_variable(&sealing_label(purpose), &json).sealed
    }

    /// Decrypts what [`Self::seal`] has made.
    pub(crate) fn unseal<T: DeserializeOwned>(&self, purpose: &str, sealed: &str) -> Option<T> {
        serde_json::from_str(&self.clients.vault().open_variable(&sealing_label(purpose), sealed.to_owned())?).ok()
    }
}

/// No variable has such a name, since a name cannot hold a control character.
fn sealing_label(purpose: &str) -> String {
    format!("pitot\n{purpose}")
}

async fn dag_in_path(head: &mut Parts) -> Option<String> {
    let parameters = RawPathParams::from_request_parts(head, &()).await.ok()?;
    parameters.iter().find(|(name, _)| *name == "dag").map(|(_, dag)| dag.to_owned())
}

/// Whether a path belongs to the task API.
pub fn is_for_attempts(path: &str) -> bool {
    path.split('/').nth(1) == Some("attempt")
}

/// Whether the request has come with a valid token of either kind.
pub fn is_admitted(extensions: &http::Extensions) -> bool {
    extensions.get::<Caller>().is_some() || extensions.get::<RunningAttempt>().is_some()
}

/// Whether the route accepts the token as the password of basic authentication, which is all that SNS can send.
fn takes_basic(head: &Parts) -> bool {
    head.uri.path() == "/notifications/s3"
}

/// The query of a route whose senders can be given nothing but a URL.
#[derive(Deserialize, JsonSchema)]
pub struct TokenQuery {
    /// A token, in place of the header `Authorization`. Give it no scope but `publish`.
    token: Option<String>,
}

/// Returns the token in the query of a route for Pub/Sub or Event Grid. It counts before the header, where those
/// services may put a token of their own.
fn token_in_query(head: &Parts) -> Option<String> {
    if !head.uri.path().starts_with("/notifications/") || takes_basic(head) {
        return None;
    }
    axum::extract::Query::<TokenQuery>::try_from_uri(&head.uri).ok()?.0.token.filter(|token| !token.is_empty())
}

fn offered_token(head: &Parts) -> Option<String> {
    token_in_query(head).or_else(|| token_in_header(head))
}

fn token_in_header(head: &Parts) -> Option<String> {
    let header = String::from_utf8_lossy(head.headers.get(header::AUTHORIZATION)?.as_bytes());
    let (scheme, value) = header.split_once(' ')?;
    match scheme.to_lowercase().as_str() {
        "bearer" => Some(value.trim().into()),
        "basic" if takes_basic(head) => {
            let credentials = String::from_utf8(base64::prelude::BASE64_STANDARD.decode(value.trim()).ok()?).ok()?;
            credentials.split_once(':').map(|(_, password)| password.to_owned())
        }
        _ => None,
    }
}
