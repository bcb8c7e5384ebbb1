//! Signs browsers and command lines in and out.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::{Extension, Json};
use pitot_bus::Notice;
use pitot_client::api::{
    BegunSignIn, Done, MadeToken, NewProviderSignIn, ProviderName, ProviderReply, Session, SignIn, SignInCode, SignedIn,
};
use pitot_model::record::{Scope, Token};
use pitot_model::time::{self, Time};

use super::State;
use crate::Server;
use crate::auth::{Caller, Flow, NewSession, Provider, SessionCookie, WithCookie, digest_of, forbidden, unauthorized};
use crate::extract::Body;
use crate::problem::{Answer, Problem};

/// How long someone may take at the provider.
const FLOW_LIFETIME: Duration = Duration::from_secs(15 * 60);
const FLOW_PURPOSE: &str = "flow";
/// The page shows the provider's reply to the person, and does not use it, if its `state` begins with this.
const TERMINAL_STATE_PREFIX: &str = "terminal-";

pub async fn make_code(server: State, Extension(caller): Extension<Caller>) -> Answer<SignInCode> {
    let new = NewSession::code(&caller);
    let lifetime = new.lifetime;
    let MadeToken { record, token } = server.issue(new).await?;
    Ok(Json(SignInCode { code: token, expires_at: time::later(record.created_at, lifetime) }))
}

pub async fn provider(server: State) -> Json<ProviderName> {
    Json(ProviderName { name: server.access.provider().map(|provider| provider.name().to_owned()) })
}

fn required_provider(server: &Server) -> Result<&Provider, Problem> {
    let lack = || Problem::not_found("this server has no identity provider, since its settings have no [oidc] table");
    server.access.provider().ok_or_else(lack)
}

pub async fn begin(server: State, Body(new): Body<NewProviderSignIn>) -> Answer<BegunSignIn> {
    let state_prefix = if new.for_terminal { TERMINAL_STATE_PREFIX } else { "" };
    let (url, flow) = required_provider(&server)?.begin(state_prefix).await?;
    let flow = server.seal(FLOW_PURPOSE, &(flow, time::later(time::now(), FLOW_LIFETIME)));
    Ok(Json(BegunSignIn { url: url.into(), flow }))
}

pub async fn sign_in(
    server: State,
    headers: HeaderMap,
    Body(SignIn { code, token, provider, cookie_only }): Body<SignIn>,
) -> Result<WithCookie<SignedIn>, Problem> {
    if headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site" || site == "same-site") {
        return Err(forbidden("another site's page cannot sign a browser in"));
    }
    let new = match (code, token, provider) {
        (Some(code), None, None) => redeem(&server, &code).await?,
        (None, Some(token), None) => server.session_for_token(token.trim()).await?,
        (None, None, Some(reply)) => finish(&server, reply).await?,
        _ => return Err(Problem::invalid("give exactly one of `code`, `token` and `provider`")),
    };
    let lifetime = new.lifetime;
    let MadeToken { record, token } = server.issue(new).await?;
    // The new cookie replaces the old one, so nothing could end the old session later.
    if cookie_only
        && let Some(old) = server.offered_cookie(&headers)
        && let Some(old) = server.store.token(&old.digest).await?
    {
        end(&server, &old).await?;
    }
    let cookie = SessionCookie::for_token(&token);
    let header = server.set_cookie(&cookie, lifetime, &headers);
    Ok(WithCookie(header, SignedIn { record, token: (!cookie_only).then_some(token), proof: cookie.proof }))
}

async fn redeem(server: &Server, code: &str) -> Result<NewSession, Problem> {
    let code = server.store.token(&digest_of(code)).await?;
    match code.filter(|code| code.is_sign_in_code() && !code.has_expired(time::now())) {
        // Of two that race with one code, only one deletes it.
        Some(code) if server.store.delete_token(&code.name).await? => Ok(NewSession::from_code(code)),
        _ => Err(unauthorized("the link has been used or has expired; `pitot open` makes another")),
    }
}

async fn finish(server: &Server, ProviderReply { flow, state, code }: ProviderReply) -> Result<NewSession, Problem> {
    let provider = required_provider(server)?;
    match server.unseal::<(Flow, Time)>(FLOW_PURPOSE, &flow) {
        Some((_, end)) if end <= time::now() => Err(unauthorized("the sign-in has taken too long; begin it again")),
        Some((flow, _)) if flow.state == state => NewSession::for_person(provider, flow, code).await,
        _ => Err(unauthorized("the provider's reply belongs to another sign-in; begin it again")),
    }
}

pub async fn show(Extension(caller): Extension<Caller>) -> Json<Session> {
    Json(match caller {
        Caller::Root => Session {
            name: "root".to_owned(),
            scopes: [Scope::Admin].into(),
            projects: Default::default(),
            holder: None,
        },
        Caller::Made { token: Token { name, scopes, projects, holder, .. }, .. } => {
            Session { name, scopes, projects, holder }
        }
    })
}

/// Ends the caller's session. A program's token may be in use elsewhere, so it stays in force.
pub async fn sign_out(server: State, Extension(caller): Extension<Caller>) -> Result<WithCookie<Done>, Problem> {
    if let Caller::Made { token, .. } = &caller
        && caller.is_session()
    {
        end(&server, token).await?;
    }
    Ok(WithCookie(server.clear_cookie(), Done { message: "signed out".to_owned() }))
}

async fn end(server: &Server, session: &Token) -> Result<(), Problem> {
    server.store.delete_token(&session.name).await?;
    server.bus.notify(Notice::TokenRevoked);
    Ok(())
}
