//! One storage account: how its requests are made and signed, and how its refusals are read.

use std::sync::Arc;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pitot_model::time;
use url::Url;

use crate::Fault;
use crate::http::cloud::{StoreApi, as_base, encode_pairs};
use crate::http::{Reply, Request};

/// From this version on, listings tell directories from files, and can hold any name.
const API_VERSION: &str = "2021-12-02";

pub(super) struct Account {
    pub endpoint: Url,
    pub name: Option<String>,
    pub signing: Signing,
    pub api: Arc<StoreApi>,
}

pub(super) enum Signing {
    /// The requests are anonymous, or get an access token.
    None,
    SharedKey {
        account: String,
        key: Vec<u8>,
    },
    /// A shared access signature, which is a ready-made query.
    Query(String),
}

impl Signing {
    /// `secret` is a shared access signature or the account's key. As in Azure's libraries, its form tells which.
    pub fn with(secret: &str, account: Option<&str>) -> Result<Self, Fault> {
        let secret = secret.trim().trim_start_matches('?');
        if secret.split('&').any(|pair| pair.starts_with("sig=")) {
            return Ok(Self::Query(secret.to_owned()));
        }
        let key = STANDARD.decode(secret).ok().filter(|key| !key.is_empty()).ok_or_else(|| {
            Fault::denied("the secret for Azure is neither an account's key, in base64, nor a shared access signature")
        })?;
        let account =
            account.ok_or_else(|| Fault::permanent("an account's key needs the account's name as the login"))?;
        Ok(Self::SharedKey { account: account.to_owned(), key })
    }
}

impl Account {
    /// Makes a request without a body. `path` is encoded already, and `offset` is the first byte to download.
    pub fn request(&self, method: &str, path: &str, query: &[(&str, &str)], offset: u64) -> Request {
        // The signature needs the headers in the order of their names.
        let mut headers = vec![("x-ms-date".to_owned(), time::now().format("%a, %d %b %Y %H:%M:%S GMT").to_string())];
        if offset > 0 {
            headers.push(("x-ms-range".into(), format!("bytes={offset}-")));
        }
        headers.push(("x-ms-version".into(), API_VERSION.into()));
        let mut queries = vec![encode_pairs(query)];
        match &self.signing {
            Signing::None => {}
            Signing::Query(signature) => queries.push(signature.clone()),
            Signing::SharedKey { account, key } => {
                let resource = format!("/{account}{}{path}", self.endpoint.path().trim_end_matches('/'));
                let signature = sign(key, method, &headers, &resource, query);
                headers.push(("authorization".into(), format!("SharedKey {account}:{signature}")));
            }
        }
        queries.retain(|query| !query.is_empty());
        let mark = if queries.is_empty() { "" } else { "?" };
        let url = format!("{}{path}{mark}{}", as_base(&self.endpoint), queries.join("&"));
        Request { method: method.into(), url, headers, body: None }
    }

    pub async fn test(&self) -> Result<String, Fault> {
        let reply = self.api.send(self.request("GET", "/", &[("comp", "list"), ("maxresults", "1")], 0)).await?;
        if reply.is_success() {
            return Ok("Azure accepted the credentials, and listed the account's containers".into());
        }
        // Access that is given to single containers does not reach the list of them. Only a key always does.
        let has_key = matches!(self.signing, Signing::SharedKey { .. });
        let is_token_refused = self.api.tokens.is_some() && reply.status == 401;
        let fault = refusal(&reply);
        if has_key || is_token_refused || fault.is_transient() || error_code(&reply).is_none() {
            return Err(fault);
        }
        Ok(format!("Azure answered, but does not let this connection list all containers: {fault}"))
    }
}

/// Signs a request by the scheme Shared Key.
pub(super) fn sign(
    key: &[u8],
    method: &str,
    headers: &[(String, String)],
    resource: &str,
    query: &[(&str, &str)],
) -> String {
    // Eleven standard headers have a line each, and Pitot sends none of them.
    let mut text = format!("{method}\n{}", "\n".repeat(11));
    text.extend(headers.iter().map(|(name, value)| format!("{name}:{value}\n")));
    text += resource;
    let mut parameters = query.to_vec();
    parameters.sort_unstable();
    text.extend(parameters.iter().map(|(name, value)| format!("\n{name}:{value}")));
    STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes()))
}

/// Returns Azure's name for a refusal. It comes in a header, so the reply to a HEAD has it too.
pub(super) fn error_code(reply: &Reply) -> Option<&str> {
    reply.header("x-ms-error-code")
}

/// Returns a reply as a failure, in the store's own words. The rest of the body is left out, since it quotes signatures.
pub(super) fn refusal(reply: &Reply) -> Fault {
    let Some(code) = error_code(reply) else { return reply.fault() };
    let message = reply.body.split_once("<Message>").and_then(|(_, rest)| rest.split(['\n', '<']).next());
    let described = match message {
        Some(message) => format!("{} {code}: {message}", reply.status),
        // The reply to a HEAD has no body, and so no message.
        None if reply.status == 403 => {
            format!("403 {code}; check the credentials, their right to read, and the account's firewall")
        }
        None => format!("{} {code}", reply.status),
    };
    Fault::of_status(reply.status, reply.retry_after, described)
}
