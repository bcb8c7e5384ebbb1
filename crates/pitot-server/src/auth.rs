//! Who may use the API.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use secrecy::ExposeSecret;

use crate::Server;
use crate::problem::Problem;

pub async fn require_token(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let token = server.token.expose_secret().as_bytes();
    let detail = match offered_token(&request) {
        Some(offered) if aws_lc_rs::constant_time::verify_slices_are_equal(&offered, token).is_ok() => {
            return next.run(request).await;
        }
        Some(_) => "the token is wrong; it is PITOT_TOKEN, or else the file `token` in the state folder",
        None => "send the header `Authorization: Bearer TOKEN`",
    };
    let challenge = if takes_basic(&request) { r#"Basic realm="pitot""# } else { "Bearer" };
    ([(header::WWW_AUTHENTICATE, challenge)], Problem::new(StatusCode::UNAUTHORIZED, detail)).into_response()
}

/// SNS can send no other kind of credentials.
fn takes_basic(request: &Request) -> bool {
    request.uri().path().ends_with("/notifications/s3")
}

fn offered_token(request: &Request) -> Option<Vec<u8>> {
    let (scheme, value) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_lowercase().as_str() {
        "bearer" => Some(value.trim().into()),
        "basic" if takes_basic(request) => {
            let credentials = base64::prelude::BASE64_STANDARD.decode(value.trim()).ok()?;
            credentials.splitn(2, |byte| *byte == b':').nth(1).map(Vec::from)
        }
        _ => None,
    }
}
