//! Turns each kind of Google's files of credentials into an access token.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use pitot_model::time;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::PUBLIC_UNIVERSE;
use crate::Fault;
use crate::http::cloud::tokens::{Token, read_credentials, request_token};
use crate::http::{Http, Request};

/// The scope that Airflow asks for, unless its connection names others. Acting as another account needs it too.
pub(super) const FULL_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
/// The longest life that Google allows a signed claim.
const CLAIM_SECONDS: i64 = 3_600;

/// The JSON of a key, of a user's sign-in, of a workload identity, or of one of those that acts as a service account.
pub(super) struct CredentialFile(pub Value);

impl CredentialFile {
    pub fn is_key(&self) -> bool {
        self.0["type"] == "service_account"
    }

    /// Returns the project that pays for the requests, if the file names one.
    pub fn quota_project(&self) -> Option<String> {
        self.0["quota_project_id"].as_str().map(str::to_owned)
    }

    pub async fn token(&self, http: &Http, scope: &str) -> Result<Token, Fault> {
        let file = &self.0;
        let source = if file["type"] == "impersonated_service_account" { &file["source_credentials"] } else { file };
        let Some(url) = file["service_account_impersonation_url"].as_str() else {
            return own_token(http, source, scope).await;
        };
        let delegates: Vec<String> = serde_json::from_value(file["delegates"].clone()).unwrap_or_default();
        let token = own_token(http, source, FULL_SCOPE).await?;
        impersonate(http, &token, url, &delegates, scope).await
    }
}

/// Exchanges `token` for one of the service account that `url` names.
pub(super) async fn impersonate(
    http: &Http,
    token: &Token,
    url: &str,
    delegates: &[String],
    scope: &str,
) -> Result<Token, Fault> {
    let full_name = |account: &String| match account.contains('/') {
        true => account.clone(),
        false => format!("projects/-/serviceAccounts/{account}"),
    };
    let delegates = Vec::from_iter(delegates.iter().map(full_name));
    let scopes = Vec::from_iter(scope.split(' '));
    let request = token.add_to(Request::post_json(url, &json!({"delegates": delegates, "scope": scopes})));
    Token::granted(&http.send(&request).await?)
}

async fn own_token(http: &Http, file: &Value, scope: &str) -> Result<Token, Fault> {
    if file["universe_domain"].as_str().is_some_and(|domain| domain != PUBLIC_UNIVERSE) {
        return Err(unsupported("another universe_domain"));
    }
    let token_url = file["token_uri"].as_str().unwrap_or(TOKEN_URL);
    match field(file, "type")? {
        "service_account" => {
            let assertion = signed_claim(file, scope)?;
            let grant = ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
            request_token(http, token_url, &[grant, ("assertion", assertion.as_str())]).await
        }
        "authorized_user" => {
            let form = [
                ("grant_type", "refresh_token"),
                ("client_id", field(file, "client_id")?),
                ("client_secret", field(file, "client_secret")?),
                ("refresh_token", field(file, "refresh_token")?),
            ];
            request_token(http, token_url, &form).await
        }
        "external_account" => exchange_outside_token(http, file, scope).await,
        other => Err(unsupported(&format!("the type {other}"))),
    }
}

/// Returns a JSON Web Token in which a service account asks for `scope`.
fn signed_claim(key_file: &Value, scope: &str) -> Result<String, Fault> {
    let now = time::now().timestamp();
    let account = field(key_file, "client_email")?;
    let mut header = json!({"alg": "RS256", "typ": "JWT"});
    if let Some(id) = key_file["private_key_id"].as_str() {
        header["kid"] = id.into();
    }
    let claims = json!({"iss": account, "scope": scope, "aud": TOKEN_URL, "iat": now, "exp": now + CLAIM_SECONDS});
    let message = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");

    let refuse = || Fault::denied("the private_key of the credentials is not an RSA key in PEM");
    // A key that was pasted into a form often has its line ends escaped twice, which Airflow allows.
    let pem = field(key_file, "private_key")?.replace("\\n", "\n");
    let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
        Ok(PrivateKeyDer::Pkcs8(der)) => RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).ok(),
        Ok(PrivateKeyDer::Pkcs1(der)) => RsaKeyPair::from_der(der.secret_pkcs1_der()).ok(),
        _ => None,
    };
    let key = key.ok_or_else(refuse)?;
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature).map_err(|_| refuse())?;
    Ok(format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

/// Signs in by workload identity federation, with the token that another system has given to this process.
async fn exchange_outside_token(http: &Http, file: &Value, scope: &str) -> Result<Token, Fault> {
    if let Some(name) = ["client_id", "workforce_pool_user_project"].into_iter().find(|name| !file[*name].is_null()) {
        return Err(unsupported(name));
    }
    let subject_token = outside_token(http, &file["credential_source"]).await?;
    let form = [
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ("audience", field(file, "audience")?),
        ("scope", scope),
        ("subject_token", subject_token.as_str()),
        ("subject_token_type", field(file, "subject_token_type")?),
    ];
    request_token(http, field(file, "token_url")?, &form).await
}

async fn outside_token(http: &Http, source: &Value) -> Result<String, Fault> {
    let other_kinds = ["environment_id", "executable", "certificate"];
    if let Some(name) = other_kinds.into_iter().find(|name| !source[*name].is_null()) {
        return Err(unsupported(&format!("credential_source.{name}")));
    }
    let text = match source["file"].as_str() {
        Some(path) => read_credentials(path)?,
        None => {
            let mut request = Request::get(field(source, "url")?);
            for (name, value) in source["headers"].as_object().into_iter().flatten() {
                request.headers.push((name.clone(), value.as_str().unwrap_or_default().to_owned()));
            }
            http.send(&request).await?.success()?.body
        }
    };
    if source["format"]["type"] != "json" {
        return Ok(text.trim().to_owned());
    }
    let content: Value = serde_json::from_str(&text).unwrap_or_default();
    let token = field(&content, field(&source["format"], "subject_token_field_name")?)?;
    Ok(token.to_owned())
}

fn field<'a>(object: &'a Value, name: &str) -> Result<&'a str, Fault> {
    object[name].as_str().ok_or_else(|| Fault::denied(format!("the credentials lack {name}")))
}

fn unsupported(what: &str) -> Fault {
    Fault::permanent(format!("the credentials have {what}, which Pitot does not support"))
}
