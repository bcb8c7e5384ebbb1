//! Making and revoking tokens.

use axum::Json;
use axum::http::StatusCode;
use pitot_bus::Notice;
use pitot_client::api::{Done, MadeToken, NewToken, Page};
use pitot_model::limits::NAME_BYTES;
use pitot_model::record::Token;
use pitot_model::text::{check_name, suggest};
use pitot_model::time;

use super::State;
use crate::auth::{digest_of, new_secret};
use crate::extract::{Body, Path};
use crate::names;
use crate::problem::{Answer, Problem};

pub async fn list(server: State) -> Answer<Page<Token>> {
    let mut items = server.store.tokens().await?;
    items.retain(|token| token.is_in_force(time::now()));
    Ok(Json(Page { items, next: None }))
}

pub async fn create(
    server: State,
    Body(NewToken { name, scopes }): Body<NewToken>,
) -> Result<(StatusCode, Json<MadeToken>), Problem> {
    let name = name.trim().to_owned();
    check_name("the token's name", &name, NAME_BYTES).map_err(Problem::invalid)?;
    if name.chars().all(|character| character == '.') {
        return Err(Problem::invalid("a name of dots alone could not be part of a URL, and so not be revoked"));
    }
    if scopes.is_empty() {
        return Err(Problem::invalid("give at least one scope: read, publish, operate or admin"));
    }
    let record =
        Token { name, scopes, projects: Default::default(), holder: None, created_at: time::now(), expires_at: None };
    let secret = new_secret();
    if !server.store.add_token(&record, &digest_of(&secret)).await? {
        let detail = format!("there is a token {:?} already; revoke it, or give another name", record.name);
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    Ok((StatusCode::CREATED, Json(MadeToken { record, token: secret })))
}

/// Revokes the token or session with this name, and ends every session whose holder has it.
pub async fn revoke(server: State, Path(given): Path<String>) -> Answer<Done> {
    let tokens = server.store.tokens().await?;
    let is_stored = async { Ok::<_, Problem>(tokens.iter().any(|token| token.name == given)) };
    let name = names::resolve(&given, is_stored).await?;
    let was_token = server.store.delete_token(name).await?;
    let mut sessions = 0;
    for session in &tokens {
        if session.holder.as_deref() == Some(name) && server.store.delete_token(&session.name).await? {
            sessions += 1;
        }
    }
    let message = match sessions {
        _ if was_token => format!("revoked the token {name}"),
        0 => {
            let hint = suggest(
                name,
                tokens.iter().flat_map(|token| token.holder.as_deref().into_iter().chain([&*token.name])),
            );
            return Err(Problem::not_found(format!("there is no token {name:?}{hint}")));
        }
        1 => format!("ended the session of {name}"),
        _ => format!("ended {sessions} sessions of {name}"),
    };
    server.bus.notify(Notice::TokenRevoked);
    Ok(Json(Done { message }))
}
