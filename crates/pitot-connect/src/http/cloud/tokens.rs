//! OAuth access tokens: asking a cloud for one, and keeping it until it is due for renewal.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use pitot_model::time::{self, Time};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::encode_pairs;
use crate::Fault;
use crate::fault::root_cause;
use crate::http::transport::client_builder;
use crate::http::{Http, Reply, Request, Transport};

/// A token is renewed this long before it expires, or halfway through a shorter life.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// A token whose issuer names no expiry is taken to last this long.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(300);
/// A wrong clock must neither make every request sign in, nor keep a token for ever.
const SHORTEST_LIFETIME: Duration = Duration::from_secs(10);
const LONGEST_LIFETIME: Duration = Duration::from_secs(86_400);
/// Requests share a failed sign-in for this long, so that a round of many waits does not repeat it for each.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// A store that refuses every token causes one more sign-in in this time.
const PAUSE_BETWEEN_DISCARDS: Duration = Duration::from_secs(10);
/// Outside a cloud, nothing answers at the address of its metadata server.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// One way to sign in to a cloud.
pub(super) trait TokenSource: Send + Sync {
    /// Gets a new token. Returns `None` if there are no credentials to get one with.
    fn fetch(&self) -> BoxFuture<'_, Result<Option<Token>, Fault>>;
    /// Says that there are no credentials, and how to give some.
    fn lack_of_credentials(&self) -> &'static str;
}

pub(super) struct Token {
    secret: String,
    lifetime: Duration,
    /// Further headers that go with the token.
    pub headers: Vec<(String, String)>,
}

impl Token {
    /// Reads the reply of an endpoint that issues tokens.
    pub fn granted(reply: &Reply) -> Result<Self, Fault> {
        match reply.status {
            // OAuth refuses a wrong secret with 400.
            400 => Err(Fault::denied(&reply.summary)),
            _ if !reply.is_success() => Err(reply.fault()),
            _ => Self::from_json(&reply.json())
                .ok_or_else(|| Fault::permanent(format!("{}, but gave no access token", reply.summary))),
        }
    }

    /// Reads a token in OAuth's form, or in one of the clouds' own.
    pub fn from_json(grant: &Value) -> Option<Self> {
        let secret = grant["access_token"].as_str().or(grant["accessToken"].as_str())?;
        let number = |name: &str| grant[name].as_u64().or_else(|| grant[name].as_str()?.parse().ok());
        let unix_expiry = number("expires_on").and_then(|seconds| Time::from_timestamp(seconds.try_into().ok()?, 0));
        let expiry = unix_expiry.or_else(|| grant["expireTime"].as_str()?.parse::<Time>().ok());
        let spans = [number("expires_in").map(Duration::from_secs), expiry.map(|at| time::between(time::now(), at))];
        let lifetime = spans.into_iter().flatten().min().unwrap_or(ASSUMED_LIFETIME);
        let lifetime = lifetime.clamp(SHORTEST_LIFETIME, LONGEST_LIFETIME);
        Some(Self { secret: secret.to_owned(), lifetime, headers: Vec::new() })
    }

    pub fn add_to(&self, mut request: Request) -> Request {
        request.headers.push(("authorization".into(), format!("Bearer {}", self.secret)));
        request.headers.extend_from_slice(&self.headers);
        request
    }
}

/// Posts a form to an endpoint that issues tokens.
pub(super) async fn request_token(http: &Http, url: &str, form: &[(&str, &str)]) -> Result<Token, Fault> {
    let headers = vec![("content-type".into(), "application/x-www-form-urlencoded".into())];
    let request = Request { method: "POST".into(), url: url.into(), headers, body: Some(encode_pairs(form)) };
    Token::granted(&http.send(&request).await?)
}

/// Sends a request to this machine's metadata server, past any proxy. Returns `None` if there is no such server.
pub(super) async fn ask_metadata_server(http: &Http, request: &Request) -> Result<Option<Reply>, Fault> {
    // The servers speak plain HTTP, so no certificates are loaded.
    let client = client_builder().no_proxy().tls_certs_only([]).connect_timeout(METADATA_CONNECT_TIMEOUT).build();
    let client = client.map_err(|error| Fault::permanent(format!("cannot set up HTTP: {}", root_cause(&error))))?;
    let direct = Http { transport: Transport::with_client(client, http.transport.vault.clone()), ..http.clone() };
    match direct.send(request).await {
        Ok(reply) => Ok(Some(reply)),
        Err(fault) if fault.is_transient() && !fault.is_unanswered() => Ok(None),
        Err(fault) => Err(fault),
    }
}

/// Reads a file of credentials. It is read again for each token, so a rewritten file takes effect.
pub(super) fn read_credentials(path: &str) -> Result<String, Fault> {
    std::fs::read_to_string(path).map_err(|error| Fault::denied(format!("cannot read {path}: {error}")))
}

/// The current token of one connection. Requests that need a new one at the same time cause one sign-in.
pub(super) struct Tokens {
    source: Box<dyn TokenSource>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    held: Option<Held>,
    /// The latest sign-in, with its time, if it has failed.
    failure: Option<(Fault, Instant)>,
    has_signed_in: bool,
    discarded_at: Option<Instant>,
}

struct Held {
    token: Arc<Token>,
    renew_at: Instant,
    expires_at: Instant,
}

impl State {
    fn keep(&mut self, token: Token) -> Arc<Token> {
        let expires_at = Instant::now() + token.lifetime;
        let renew_at = expires_at - RENEWAL_MARGIN.min(token.lifetime / 2);
        let token = Arc::new(token);
        self.held = Some(Held { token: token.clone(), renew_at, expires_at });
        self.failure = None;
        self.has_signed_in = true;
        token
    }
}

impl Tokens {
    pub fn new(source: impl TokenSource + 'static) -> Self {
        Self { source: Box::new(source), state: Mutex::default() }
    }

    /// Returns a valid token. While its renewal fails, the old token serves until it expires.
    pub async fn current(&self) -> Result<Arc<Token>, Fault> {
        let mut state = self.state.lock().await;
        if let Some(held) = state.held.as_ref().filter(|held| Instant::now() < held.renew_at) {
            return Ok(held.token.clone());
        }
        let recent_failure = state.failure.clone().filter(|(_, at)| at.elapsed() < PAUSE_AFTER_FAILURE);
        let has_signed_in = state.has_signed_in;
        let fault = match recent_failure {
            Some((fault, _)) => fault,
            None => match self.sign_in(has_signed_in).await {
                Ok(token) => return Ok(state.keep(token)),
                Err(fault) => {
                    state.failure = Some((fault.clone(), Instant::now()));
                    fault
                }
            },
        };
        let valid = state.held.as_ref().filter(|held| Instant::now() < held.expires_at);
        valid.map(|held| held.token.clone()).ok_or(fault)
    }

    /// Gives up a token that the store has refused. Returns whether [`Self::current`] may now have another.
    pub async fn discard(&self, refused: &Arc<Token>) -> bool {
        let mut state = self.state.lock().await;
        if state.held.as_ref().is_none_or(|held| !Arc::ptr_eq(&held.token, refused)) {
            return true;
        }
        if state.discarded_at.is_some_and(|at| at.elapsed() < PAUSE_BETWEEN_DISCARDS) {
            return false;
        }
        state.held = None;
        state.discarded_at = Some(Instant::now());
        true
    }

    async fn sign_in(&self, has_signed_in: bool) -> Result<Token, Fault> {
        match self.source.fetch().await {
            Ok(Some(token)) => Ok(token),
            // Credentials that were there before are likely to come back, as when a metadata server restarts.
            Ok(None) if has_signed_in => Err(Fault::transient(self.source.lack_of_credentials())),
            Ok(None) => Err(Fault::denied(self.source.lack_of_credentials())),
            Err(fault) => Err(fault.context("cannot sign in")),
        }
    }
}
