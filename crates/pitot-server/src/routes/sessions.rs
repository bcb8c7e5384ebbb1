//! Signs browsers in. A link holds only a code for one use, which buys a token that expires and can be revoked.
//! The page keeps that token itself, since a cookie would also go to every other port of the host.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Extension, Json};
use pitot_bus::Notice;
use pitot_client::api::{Done, MadeToken, Session, SignIn, SignInCode};
use pitot_model::record::{Scope, Token};
use pitot_model::time;

use super::State;
use crate::Server;
use crate::auth::{Caller, digest_of, new_secret};
use crate::extract::Body;
use crate::problem::{Answer, Problem};

const CODE_LIFETIME: Duration = Duration::from_secs(3_600);
const SESSION_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

pub async fn make_code(server: State) -> Answer<SignInCode> {
    for stale in server.store.tokens().await?.iter().filter(|token| token.has_expired(time::now())) {
        server.store.delete_token(&stale.name).await?;
    }
    let MadeToken { record, token } = issue(&server, "code", BTreeSet::new(), CODE_LIFETIME).await?;
    Ok(Json(SignInCode { code: token, expires_at: time::later(record.created_at, CODE_LIFETIME) }))
}

pub async fn sign_in(server: State, Body(SignIn { code }): Body<SignIn>) -> Answer<MadeToken> {
    let code = server.store.token(&digest_of(&code)).await?;
    match code.filter(|code| code.is_sign_in_code() && !code.has_expired(time::now())) {
        // Of two that race with one code, only one deletes it.
        Some(code) if server.store.delete_token(&code.name).await? => {
            issue(&server, "browser", [Scope::Admin].into(), SESSION_LIFETIME).await.map(Json)
        }
        _ => Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            "the link has been used or has expired; `pitot open` makes another",
        )),
    }
}

async fn issue(server: &Server, kind: &str, scopes: BTreeSet<Scope>, lifetime: Duration) -> Result<MadeToken, Problem> {
    loop {
        let secret = new_secret();
        let created_at = time::now();
        let name = format!("{kind}-{:08x}", uuid::Uuid::new_v4().as_fields().0);
        let record =
            Token { name, scopes: scopes.clone(), created_at, expires_at: Some(time::later(created_at, lifetime)) };
        if server.store.add_token(&record, &digest_of(&secret)).await? {
            return Ok(MadeToken { record, token: secret });
        }
    }
}

pub async fn show(Extension(caller): Extension<Caller>) -> Json<Session> {
    Json(match caller {
        Caller::Root => Session { name: "root".to_owned(), scopes: [Scope::Admin].into() },
        Caller::Made { token: Token { name, scopes, .. }, .. } => Session { name, scopes },
    })
}

/// Revokes the caller's token if it is a browser's session. A token that was pasted into the page may be in use
/// elsewhere, so it stays in force.
pub async fn sign_out(server: State, Extension(caller): Extension<Caller>) -> Answer<Done> {
    if let Caller::Made { token: Token { name, expires_at: Some(_), .. }, .. } = caller {
        server.store.delete_token(&name).await?;
        server.bus.notify(Notice::TokenRevoked);
    }
    Ok(Json(Done { message: "signed out".to_owned() }))
}
