//! Makes sessions, and finds out whether a token or a session is still in force.
//!
//! A session that was made from a link ends when its holder is revoked. Any other has a [`Basis`], and ends with it.

use std::cmp::Reverse;
use std::time::Duration;

use pitot_client::api::MadeToken;
use pitot_model::record::{AuditAction, Author, Scope, Token};
use pitot_model::time::{self, Time};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::provider::{Failure, Flow, Grant, Provider, REQUEST_TIMEOUT};
use super::settings::Held;
use super::{Caller, MADE_TOKEN_PREFIX, Right, actors, are_equal, digest_of, forbidden, new_secret, unauthorized};
use crate::Server;
use crate::problem::Problem;

const CODE_LIFETIME: Duration = Duration::from_secs(3_600);
/// The lifetime of a session that does not come from the provider.
const BROWSER_LIFETIME: Duration = Duration::from_secs(30 * 86_400);
/// A holder's oldest session ends when there would be more than this.
const SESSIONS_PER_HOLDER: usize = 50;
/// How long a server may take to ask the provider, before another may ask in its place.
const LONGEST_CHECK: Duration = REQUEST_TIMEOUT.saturating_mul(5);
/// How often a request looks whether another request's check has ended.
const CHECK_POLL_INTERVAL: Duration = Duration::from_millis(25);
/// How often an open stream looks at a session that has a basis.
const STREAM_POLL_INTERVAL: Duration = Duration::from_secs(1);
const PURPOSE: &str = "session";

/// What a session rests on. The store holds it encrypted.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Basis {
    /// The digest of the token that was pasted into the page.
    Token(String),
    Provider(SignIn),
}

/// A person's sign-in at the provider, and how the checks of their groups have gone.
#[derive(Serialize, Deserialize)]
struct SignIn {
    grant: Grant,
    /// When the provider last named the person's groups.
    confirmed_at: Time,
    /// When the latest check ended, with or without an answer.
    checked_at: Time,
    /// Set while a server asks the provider. Only one may, since a provider may take each refresh token only once.
    check_began_at: Option<Time>,
}

/// A session or a sign-in code that is yet to be stored.
pub struct NewSession {
    /// The first word of its name.
    kind: &'static str,
    held: Held,
    holder: Option<String>,
    pub lifetime: Duration,
    basis: Option<Basis>,
}

impl NewSession {
    /// A code for a link. Unless root makes it, the link's session acts in its maker's name, and is revoked with them.
    pub fn code(maker: &Caller) -> Self {
        let holder = match maker {
            Caller::Made { .. } => Some(maker.actor().to_owned()),
            Caller::Root => None,
        };
        Self { kind: "code", held: Held::default(), holder, lifetime: CODE_LIFETIME, basis: None }
    }

    /// Returns a session for the person whom the provider has sent back with `code`, if they have a role.
    pub async fn for_person(provider: &Provider, flow: Flow, code: String) -> Result<Self, Problem> {
        let now = time::now();
        let person = provider.finish(flow, code).await?;
        let Some(held) = provider.settings.held_by(&person.groups) else {
            let claim = &provider.settings.groups_claim;
            tracing::info!("{} has no role; the claim {claim} gives the groups {:?}", person.name, person.groups);
            return Err(forbidden(format!("{} is in no group that has a role in Pitot; ask an admin", person.name)));
        };
        let sign_in = SignIn { grant: person.grant, confirmed_at: now, checked_at: now, check_began_at: None };
        let lifetime = provider.settings.session_lifetime;
        let basis = Some(Basis::Provider(sign_in));
        Ok(Self { kind: "session", held, holder: Some(person.name), lifetime, basis })
    }

    pub fn from_code(code: Token) -> Self {
        let held = Held { scopes: [Scope::Admin].into(), ..Held::default() };
        Self { kind: "browser", held, holder: code.holder, lifetime: BROWSER_LIFETIME, basis: None }
    }
}

impl Server {
    /// Stores a session, and deletes those that are no longer needed.
    pub(crate) async fn issue(&self, new: NewSession) -> Result<MadeToken, Problem> {
        let NewSession { kind, held: Held { scopes, projects }, holder, lifetime, basis } = new;
        self.make_room_for(holder.as_deref()).await?;
        let created_at = time::now();
        let expires_at = Some(time::later(created_at, lifetime));
        let connections = Default::default();
        let mut record = Token { name: String::new(), scopes, projects, connections, holder, created_at, expires_at };
        let secret = new_secret();
        let digest = digest_of(&secret);
        loop {
            record.name = format!("{kind}-{:08x}", uuid::Uuid::new_v4().as_fields().0);
            let action = if record.is_sign_in_code() { AuditAction::CreateSignInCode } else { AuditAction::SignIn };
            let entry = self.token_entry(action, &record).with_detail(&crate::audit::rights_of(&record));
            if self.store.add_token(&record, &digest, &entry).await? {
                break;
            }
        }
        // Nobody knows the secret yet, so the session cannot be used without its basis.
        if let Some(basis) = basis {
            self.store.update_session(&record, &digest, "", &self.seal(PURPOSE, &basis)).await?;
        }
        Ok(MadeToken { record, token: secret })
    }

    async fn make_room_for(&self, holder: Option<&str>) -> Result<(), Problem> {
        let mut tokens = self.store.tokens().await?;
        tokens.sort_by_key(|token| Reverse(token.created_at));
        let mut holders_sessions = 0;
        for token in tokens {
            let is_holders = holder.is_some() && token.holder.as_deref() == holder;
            holders_sessions += usize::from(is_holders);
            if token.has_expired(time::now()) || (is_holders && holders_sessions >= SESSIONS_PER_HOLDER) {
                self.store.delete_token(&token.name, None).await?;
            }
        }
        Ok(())
    }

    /// Returns a session that may do what a pasted token may, for as long as that token is in force.
    pub(crate) async fn session_for_token(&self, secret: &str) -> Result<NewSession, Problem> {
        let caller = self.identify(secret, Right::Read).await?;
        let holder = caller.actor().to_owned();
        let scopes = match &caller {
            Caller::Root => [Scope::Admin].into(),
            Caller::Made { token: Token { holder: Some(_), .. }, .. } => {
                return Err(forbidden(format!("this token is a session of {holder}, and cannot begin another")));
            }
            Caller::Made { token, .. } if token.allows(Scope::Read) => token.scopes.clone(),
            Caller::Made { .. } => return Err(forbidden(format!("the token {holder} lacks the scope read"))),
        };
        let held = Held { scopes, ..Held::default() };
        let basis = Some(Basis::Token(digest_of(secret)));
        Ok(NewSession { kind: "browser", held, holder: Some(holder), lifetime: BROWSER_LIFETIME, basis })
    }

    /// Returns whose token `secret` is, for a request that needs `right`.
    pub(super) async fn identify(&self, secret: &str, right: Right) -> Result<Caller, Problem> {
        if are_equal(self.token.expose_secret(), secret.as_bytes()) {
            return Ok(Caller::Root);
        }
        let is_quote = |character: char| "\"'`‘’“”„«»".contains(character);
        if secret.starts_with(is_quote) || secret.ends_with(is_quote) {
            return Err(unauthorized("the token is wrong: it has quotation marks around it; give it without them"));
        }
        if !secret.starts_with(MADE_TOKEN_PREFIX) {
            let cause = "the token is wrong; it is PITOT_TOKEN, or else the file `token` in the state folder";
            return Err(unauthorized(cause));
        }
        let caller = self.caller_by_digest(digest_of(secret), right).await?;
        let advice = if self.access.provider.is_some() { "; `pitot login` signs a person in again" } else { "" };
        caller.ok_or_else(|| unauthorized(format!("the token is wrong, has expired or has been revoked{advice}")))
    }

    /// Returns the caller with what they hold now, or `None` if their token or session is not in force.
    pub(super) async fn caller_by_digest(&self, digest: String, right: Right) -> Result<Option<Caller>, Problem> {
        let asked_at = time::now();
        loop {
            let Some((token, stored)) = self.store.token_with_basis(&digest).await? else { return Ok(None) };
            if token.has_expired(asked_at) {
                return Ok(None);
            }
            let is_in_force = match (self.unseal::<Basis>(PURPOSE, &stored), self.access.provider()) {
                (None, _) => stored.is_empty(),
                (Some(Basis::Token(pasted)), _) => self.is_token_in_force(&pasted).await?,
                (Some(Basis::Provider(_)), None) => false,
                (Some(Basis::Provider(_)), Some(_)) if right == Right::SignOut => true,
                (Some(Basis::Provider(sign_in)), Some(provider)) => {
                    let settings = &provider.settings;
                    if time::between(sign_in.checked_at, asked_at) >= settings.recheck_interval {
                        self.await_check(token, digest.clone(), stored, sign_in).await?;
                        continue;
                    }
                    let has_failed = sign_in.confirmed_at != sign_in.checked_at;
                    if has_failed && time::between(sign_in.confirmed_at, asked_at) > settings.outage_grace {
                        return Err(Problem::unavailable(format!(
                            "the identity provider has not confirmed your groups since {}; the server's log says why",
                            time::show(sign_in.confirmed_at)
                        )));
                    }
                    true
                }
            };
            return Ok(is_in_force.then_some(Caller::Made { token, digest, is_cut_down: false }));
        }
    }

    async fn is_token_in_force(&self, digest: &str) -> Result<bool, Problem> {
        if digest_of(self.token.expose_secret()) == digest {
            return Ok(true);
        }
        Ok(self.store.token(digest).await?.is_some_and(|token| token.is_in_force(time::now())))
    }

    /// Checks a person's groups or, if another request is doing so, waits a moment.
    async fn await_check(&self, token: Token, digest: String, stored: String, sign_in: SignIn) -> Result<(), Problem> {
        if sign_in.check_began_at.is_some_and(|began_at| time::between(began_at, time::now()) < LONGEST_CHECK) {
            tokio::time::sleep(CHECK_POLL_INTERVAL).await;
            return Ok(());
        }
        // The check goes on if the client hangs up, since a new refresh token must not be lost.
        let server = self.clone();
        let check = tokio::spawn(async move { server.check_groups(token, &digest, &stored, sign_in).await });
        check.await.map_err(Problem::unavailable)?
    }

    /// Asks the provider for a person's groups, and then updates or ends their session.
    async fn check_groups(&self, mut token: Token, digest: &str, stored: &str, sign_in: SignIn) -> Result<(), Problem> {
        let Some(provider) = self.access.provider() else { return Ok(()) };
        let basis = Basis::Provider(SignIn { check_began_at: Some(time::now()), ..sign_in });
        let claimed = self.seal(PURPOSE, &basis);
        let Basis::Provider(mut sign_in) = basis else { return Ok(()) };
        if !self.store.update_session(&token, digest, stored, &claimed).await? {
            return Ok(());
        }
        let answer = provider.groups_now(&mut sign_in.grant).await.and_then(|groups| {
            provider.settings.held_by(&groups).ok_or_else(|| Failure::Refused("it names no group with a role".into()))
        });
        sign_in.checked_at = time::now();
        sign_in.check_began_at = None;
        let person = token.holder.clone().unwrap_or_default();
        match answer {
            Ok(held) => {
                token.scopes = held.scopes;
                token.projects = held.projects;
                sign_in.confirmed_at = sign_in.checked_at;
            }
            Err(failure @ Failure::Unavailable(_)) => tracing::warn!("cannot check the groups of {person}: {failure}"),
            Err(failure @ Failure::Refused(_)) => {
                tracing::info!("the session {} of {person} ends: {failure}", token.name);
                let entry = Author::named(actors::PROVIDER).entry(AuditAction::RevokeToken, &token.name, time::now());
                self.store
                    .delete_token(&token.name, Some(&entry.with_detail(&format!("a session of {person}"))))
                    .await?;
                return Ok(());
            }
        }
        self.store.update_session(&token, digest, &claimed, &self.seal(PURPOSE, &Basis::Provider(sign_in))).await?;
        Ok(())
    }

    /// Resolves once `caller` no longer holds exactly what they hold now.
    pub(crate) async fn revoked(&self, caller: Caller) {
        let Caller::Made { token, digest, is_cut_down } = &caller else { return std::future::pending().await };
        let mut revocations = self.shared.revocations.subscribe();
        let is_same = |now: Caller| caller == if *is_cut_down { now.into_viewer() } else { now };
        while self.caller_by_digest(digest.clone(), Right::Read).await.is_ok_and(|now| now.is_some_and(is_same)) {
            let longest_wait = match token.expires_at {
                _ if token.holder.is_some() => STREAM_POLL_INTERVAL,
                Some(end) => time::between(time::now(), end),
                None => Duration::MAX,
            };
            _ = tokio::time::timeout(longest_wait, revocations.changed()).await;
        }
    }
}
