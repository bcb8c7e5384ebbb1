//! The cookie that holds a browser's session.
//!
//! A browser sends a cookie with requests that other pages make, and to every port of the host. So the cookie alone
//! allows only reading, whose answers other pages cannot see. All else needs the session's proof in a header too. The
//! page gets that proof when it signs in. The cookie is encrypted, so it gives away neither the proof nor a token.

use std::time::Duration;

use axum::Json;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, Right, are_equal, digest_of, forbidden, random_hex, unauthorized};
use crate::Server;
use crate::openapi::{Operation, Output};
use crate::problem::Problem;

const PROOF_HEADER: &str = "pitot-proof";
const PURPOSE: &str = "cookie";

#[derive(Serialize, Deserialize)]
pub struct SessionCookie {
    /// The digest under which the store keeps the session.
    pub digest: String,
    pub proof: String,
}

impl SessionCookie {
    pub fn for_token(token: &str) -> Self {
        Self { digest: digest_of(token), proof: random_hex() }
    }
}

/// A JSON reply with the value of a `Set-Cookie` header.
pub struct WithCookie<T>(pub String, pub T);

impl<T: Serialize> IntoResponse for WithCookie<T> {
    fn into_response(self) -> Response {
        ([(header::SET_COOKIE, self.0)], Json(self.1)).into_response()
    }
}

impl<T: JsonSchema> Output for WithCookie<T> {
    fn describe(operation: &mut Operation<'_>) {
        <Json<T> as Output>::describe(operation);
    }
}

impl Server {
    /// Installations on one host share their cookies, so each has a name of its own.
    fn cookie_name(&self) -> String {
        format!("pitot_{:.8}", self.store.installation())
    }

    /// Returns the `Set-Cookie` value for a request with these `headers`. It names no path, so the browser takes that
    /// of the API, behind whatever prefix a proxy adds.
    pub(crate) fn set_cookie(&self, cookie: &SessionCookie, lifetime: Duration, headers: &HeaderMap) -> String {
        let is_https = headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https://"));
        let secure = if is_https { "; Secure" } else { "" };
        let value = self.seal(PURPOSE, cookie);
        format!("{}={value}; Max-Age={}; HttpOnly; SameSite=Strict{secure}", self.cookie_name(), lifetime.as_secs())
    }

    /// Returns the `Set-Cookie` value that removes the cookie.
    pub(crate) fn clear_cookie(&self) -> String {
        format!("{}=; Max-Age=0; HttpOnly; SameSite=Strict", self.cookie_name())
    }

    pub(crate) fn offered_cookie(&self, headers: &HeaderMap) -> Option<SessionCookie> {
        let own_name = self.cookie_name();
        // Another program's cookie may hold any bytes.
        headers.get_all(header::COOKIE).iter().find_map(|line| {
            let line = String::from_utf8_lossy(line.as_bytes());
            let cookies = line.split(';').filter_map(|cookie| cookie.trim().split_once('='));
            cookies.filter(|(name, _)| *name == own_name).find_map(|(_, value)| self.unseal(PURPOSE, value))
        })
    }

    /// Returns the caller of a request that has no token.
    pub(super) async fn identify_browser(&self, head: &Parts, right: Right) -> Result<Caller, Problem> {
        let ended = || unauthorized("the session has expired or has been ended; sign in again");
        let proof = head.headers.get(PROOF_HEADER);
        let cookie = match self.offered_cookie(&head.headers) {
            Some(cookie) => cookie,
            None if proof.is_some() => return Err(ended()),
            None => return Err(unauthorized("send the header `Authorization: Bearer TOKEN`")),
        };
        match proof {
            Some(proof) if are_equal(&cookie.proof, proof.as_bytes()) => {}
            Some(_) => return Err(ended()),
            None if head.method.is_safe() && right == Right::Read => {}
            None => return Err(forbidden("a cookie alone allows only reading; use the page, or send a token")),
        }
        let caller = self.caller_by_digest(cookie.digest, right).await?.ok_or_else(ended)?;
        Ok(if proof.is_some() { caller } else { caller.into_viewer() })
    }
}
