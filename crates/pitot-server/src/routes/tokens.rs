//! Making and revoking tokens.

use axum::Json;
use axum::http::StatusCode;
use pitot_bus::Notice;
use pitot_client::api::{Done, MadeToken, NewToken, Page};
use pitot_model::limits::NAME_BYTES;
use pitot_model::record::{AuditAction, Scope, Token};
use pitot_model::text::{check_name, suggest};
use pitot_model::time;

use super::State;
use crate::auth::{digest_of, mistaken_for, new_secret, of_revoked_token};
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
    Body(NewToken { name, scopes, connections }): Body<NewToken>,
) -> Result<(StatusCode, Json<MadeToken>), Problem> {
    let name = name.trim().to_owned();
    check_name("the token's name", &name, NAME_BYTES).map_err(Problem::invalid)?;
    if name.chars().all(|character| character == '.') {
        return Err(Problem::invalid("a name of dots alone could not be part of a URL, and so not be revoked"));
    }
    if let Some(other) = mistaken_for(&name) {
        return Err(Problem::invalid(format!("a token named {name:?} could be taken for {other}; give another name")));
    }
    if scopes.is_empty() {
        return Err(Problem::invalid("give at least one scope: read, publish, wait, operate or admin"));
    }
    if !connections.is_empty() && (!scopes.contains(&Scope::Wait) || scopes.contains(&Scope::Admin)) {
        return Err(Problem::invalid("only a token with the scope wait, and without admin, names connections"));
    }
    for id in &connections {
        check_name("a connection's id", id, NAME_BYTES).map_err(Problem::invalid)?;
    }
    let connections = connections.iter().map(|id| id.trim().to_owned()).collect();
    let record = Token {
        name,
        scopes,
        projects: Default::default(),
        connections,
        holder: None,
        created_at: time::now(),
        expires_at: None,
    };
    let secret = new_secret();
    let entry = server.token_entry(AuditAction::CreateToken, &record).with_detail(&crate::audit::rights_of(&record));
    if !server.store.add_token(&record, &digest_of(&secret), &entry).await? {
        let detail = format!("there is a token {:?} already; revoke it, or give another name", record.name);
        return Err(Problem::new(StatusCode::CONFLICT, detail));
    }
    Ok((StatusCode::CREATED, Json(MadeToken { record, token: secret })))
}

/// Revokes the token or session with this name, and ends every session whose holder has it. A token's
/// standalone waits are cancelled.
pub async fn revoke(server: State, Path(given): Path<String>) -> Answer<Done> {
    let tokens = server.store.tokens().await?;
    let is_stored = async { Ok::<_, Problem>(tokens.iter().any(|token| token.name == given)) };
    let name = names::resolve(&given, is_stored).await?;
    let heir = of_revoked_token(name);
    let was_token = server.store.revoke_token(name, &heir, &server.audit_entry(AuditAction::RevokeToken, name)).await?;
    let mut sessions = 0;
    for session in tokens.iter().filter(|session| session.holder.as_deref() == Some(name)) {
        let entry = server.token_entry(AuditAction::RevokeToken, session).with_detail(&format!("a session of {name}"));
        if server.store.delete_token(&session.name, Some(&entry)).await? {
            sessions += 1;
        }
    }
    let message = match sessions {
        0 if was_token => format!("revoked the token {name}"),
        _ if was_token => format!("revoked the token {name}, and the sessions and links in that name ({sessions})"),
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
    if was_token {
        server.cancel_waits_of(&heir).await?;
    }
    Ok(Json(Done { message }))
}
