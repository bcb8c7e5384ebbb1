//! Talks OpenID Connect with the identity provider: the authorization code flow with PKCE, and later checks of a
//! person's groups.
//!
//! The provider's description and keys are fetched each time they are needed. So Pitot starts while the provider is
//! down, and follows a change of keys at once.

use std::time::Duration;

use futures::future::BoxFuture;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use oauth2::basic::{
    BasicErrorResponse, BasicErrorResponseType, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AsyncHttpClient, AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken,
    RequestTokenError, StandardRevocableToken, StandardTokenResponse, TokenResponse, TokenUrl,
};
use pitot_model::limits::NAME_BYTES;
use pitot_model::text::check_name;
use reqwest::StatusCode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Host, Url};

use super::settings::{BadOidcSettings, OidcSettings};
use super::{actors, random_hex, unauthorized};
use crate::problem::Problem;

/// The limit of one request. A check of someone's groups makes four at most.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_BYTES: usize = 1024 * 1024;
/// Unless the settings name scopes, Pitot asks for `openid` and for those of these that the provider offers.
const USUAL_SCOPES: [&str; 4] = ["profile", "email", "groups", "offline_access"];

type Claims = serde_json::Map<String, Value>;
type Tokens = StandardTokenResponse<IdTokenField, BasicTokenType>;
type OauthClient = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

#[derive(Debug, Serialize, Deserialize)]
struct IdTokenField {
    id_token: Option<String>,
}

impl oauth2::ExtraTokenFields for IdTokenField {}

/// Why the provider has not vouched for someone.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The provider has said no, and will say so again.
    #[error("the identity provider has refused: {0}")]
    Refused(String),
    /// The provider has given no answer that can be used.
    #[error("the identity provider cannot be used: {0}")]
    Unavailable(String),
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(_) => unauthorized(failure),
            Failure::Unavailable(_) => Self::unavailable(failure),
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &(dyn std::error::Error + 'static)), |cause| cause.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        let host = error.url().and_then(Url::host_str).unwrap_or("it");
        Self::Unavailable(format!("{host} does not answer ({cause})"))
    }
}

impl From<RequestTokenError<Failure, BasicErrorResponse>> for Failure {
    fn from(error: RequestTokenError<Failure, BasicErrorResponse>) -> Self {
        match error {
            RequestTokenError::Request(failure) => failure,
            RequestTokenError::ServerResponse(reply) if *reply.error() == BasicErrorResponseType::InvalidGrant => {
                Self::Refused(reply.to_string())
            }
            other => Self::Unavailable(format!("its token endpoint has failed: {other}")),
        }
    }
}

/// What Pitot needs of the provider's discovery document.
#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: Url,
    token_endpoint: Url,
    jwks_uri: Url,
    userinfo_endpoint: Option<Url>,
    scopes_supported: Option<Vec<String>>,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
}

/// The secrets of a sign-in that has begun. Whoever has begun it holds them, encrypted.
#[derive(Serialize, Deserialize)]
pub struct Flow {
    /// Comes back from the provider with the code.
    pub state: String,
    nonce: String,
    verifier: String,
}

/// What lets Pitot ask the provider about one person again.
#[derive(Serialize, Deserialize)]
pub struct Grant {
    subject: String,
    access_token: String,
    refresh_token: Option<String>,
}

impl Grant {
    fn renew(&mut self, tokens: &Tokens) {
        self.access_token = tokens.access_token().secret().clone();
        if let Some(refresh_token) = tokens.refresh_token() {
            self.refresh_token = Some(refresh_token.secret().clone());
        }
    }
}

/// Someone whom the provider has signed in.
pub struct Person {
    pub name: String,
    pub groups: Vec<String>,
    pub grant: Grant,
}

/// The identity provider.
pub struct Provider {
    pub(super) settings: OidcSettings,
    issuer: Url,
    client_secret: Option<ClientSecret>,
    redirect_url: RedirectUrl,
    http: Http,
}

impl Provider {
    /// Checks the settings, and does not contact the provider. `page_url` is where people open the page.
    pub fn new(settings: OidcSettings, client_secret: Option<String>, page_url: &str) -> Result<Self, BadOidcSettings> {
        let bad = |cause: &str| BadOidcSettings(cause.to_owned());
        let issuer = Url::parse(&settings.issuer).ok().filter(is_safe);
        let issuer = issuer.ok_or_else(|| bad("`issuer` must be an https:// URL, or an http:// one on loopback"))?;
        settings.check()?;
        let redirect_url = RedirectUrl::new(format!("{}/", page_url.trim_end_matches('/')))
            .map_err(|_| bad("`public_url` is not a URL, and the provider must send people back there"))?;
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(REQUEST_TIMEOUT);
        if issuer.scheme() == "http" {
            http = http.no_proxy();
        }
        let http = Http(http.build().map_err(|error| bad(&format!("cannot set up HTTP: {error}")))?);
        Ok(Self { settings, issuer, client_secret: client_secret.map(ClientSecret::new), redirect_url, http })
    }

    /// Returns what the page's button calls the provider.
    pub(crate) fn name(&self) -> &str {
        self.settings.name.as_deref().or(self.issuer.host_str()).unwrap_or_default()
    }

    /// Returns the provider's URL at which someone signs in, and the secrets that finish that sign-in.
    pub(crate) async fn begin(&self, state_prefix: &str) -> Result<(Url, Flow), Failure> {
        let metadata = self.discover().await?;
        let is_offered = |scope: &String| match &metadata.scopes_supported {
            Some(offered) => offered.contains(scope),
            None => scope == "profile" || scope == "email",
        };
        let usual = || USUAL_SCOPES.map(String::from).into_iter().filter(is_offered).collect();
        let mut scopes: Vec<String> = self.settings.scopes.clone().unwrap_or_else(usual);
        scopes.retain(|scope| scope != "openid");
        scopes.insert(0, "openid".to_owned());
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let flow = Flow {
            state: format!("{state_prefix}{}", random_hex()),
            nonce: random_hex(),
            verifier: verifier.into_secret(),
        };
        let (url, _) = self
            .client(&metadata)
            .authorize_url(|| CsrfToken::new(flow.state.clone()))
            .add_scopes(scopes.into_iter().map(oauth2::Scope::new))
            .add_extra_param("nonce", flow.nonce.clone())
            .set_pkce_challenge(challenge)
            .url();
        Ok((url, flow))
    }

    /// Exchanges the code with which the provider has sent someone back.
    pub(super) async fn finish(&self, flow: Flow, code: String) -> Result<Person, Failure> {
        let metadata = self.discover().await?;
        let client = self.client(&metadata);
        let request = client.exchange_code(AuthorizationCode::new(code));
        let tokens = request.set_pkce_verifier(PkceCodeVerifier::new(flow.verifier)).request_async(&self.http).await?;
        let Some(id_token) = &tokens.extra_fields().id_token else {
            return Err(Failure::Unavailable("it has given no ID token".to_owned()));
        };
        let mut claims = self.verify(&metadata, id_token).await?;
        if text(&claims, "nonce") != Some(flow.nonce.as_str()) {
            return Err(Failure::Unavailable("its ID token belongs to another sign-in".to_owned()));
        }
        let subject = text(&claims, "sub").unwrap_or_default().to_owned();
        let mut grant = Grant { subject, access_token: String::new(), refresh_token: None };
        grant.renew(&tokens);
        if self.groups_in(&claims).is_none() || name_in(&claims).is_none() {
            claims.extend(self.user_info(&metadata, &grant).await?);
        }
        let name = name_in(&claims).unwrap_or(&grant.subject);
        let name = actors::of_person(name, self.issuer.host_str().unwrap_or_default());
        Ok(Person { name, groups: self.groups_in(&claims).unwrap_or_default(), grant })
    }

    /// Returns the groups that someone is in now. `grant` may change even if this fails, and must be stored either way.
    pub(super) async fn groups_now(&self, grant: &mut Grant) -> Result<Vec<String>, Failure> {
        let metadata = self.discover().await?;
        if let Some(refresh_token) = grant.refresh_token.clone().map(RefreshToken::new) {
            let client = self.client(&metadata);
            let tokens = client.exchange_refresh_token(&refresh_token).request_async(&self.http).await?;
            grant.renew(&tokens);
            if let Some(id_token) = &tokens.extra_fields().id_token {
                let claims = self.verify(&metadata, id_token).await?;
                check_subject(&claims, grant)?;
                if let Some(groups) = self.groups_in(&claims) {
                    return Ok(groups);
                }
            }
        }
        Ok(self.groups_in(&self.user_info(&metadata, grant).await?).unwrap_or_default())
    }

    async fn discover(&self) -> Result<Metadata, Failure> {
        let issuer = self.settings.issuer.trim_end_matches('/');
        let url = format!("{issuer}/.well-known/openid-configuration");
        let metadata: Metadata = parse("its discovery document", self.http.send(self.http.0.get(url)).await?)?;
        if metadata.issuer.trim_end_matches('/') != issuer {
            return Err(Failure::Unavailable(format!("it calls itself {}, and not {issuer}", metadata.issuer)));
        }
        let endpoints = [&metadata.authorization_endpoint, &metadata.token_endpoint, &metadata.jwks_uri];
        if let Some(url) = endpoints.into_iter().chain(&metadata.userinfo_endpoint).find(|url| !is_safe(url)) {
            return Err(Failure::Unavailable(format!("its endpoint {url} does not use HTTPS")));
        }
        Ok(metadata)
    }

    fn client(&self, metadata: &Metadata) -> OauthClient {
        let client: OauthClient = oauth2::Client::new(ClientId::new(self.settings.client_id.clone()))
            .set_auth_uri(AuthUrl::from_url(metadata.authorization_endpoint.clone()))
            .set_token_uri(TokenUrl::from_url(metadata.token_endpoint.clone()))
            .set_redirect_uri(self.redirect_url.clone());
        let Some(secret) = &self.client_secret else { return client };
        let methods = &metadata.token_endpoint_auth_methods_supported;
        let takes_basic = methods.is_empty() || methods.iter().any(|method| method == "client_secret_basic");
        let auth_type = if takes_basic { AuthType::BasicAuth } else { AuthType::RequestBody };
        client.set_client_secret(secret.clone()).set_auth_type(auth_type)
    }

    /// Returns the claims of an ID token, if one of the provider's keys has signed it for this client.
    async fn verify(&self, metadata: &Metadata, id_token: &str) -> Result<Claims, Failure> {
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }
        let invalid = |cause: &str| Failure::Unavailable(format!("its ID token is not valid: {cause}"));
        let header = jsonwebtoken::decode_header(id_token).map_err(|error| invalid(&error.to_string()))?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(invalid("it is signed with a shared secret, and not with a published key"));
        }
        let published: KeySet =
            parse("its set of keys", self.http.send(self.http.0.get(metadata.jwks_uri.clone())).await?)?;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.set_issuer(&[&metadata.issuer]);
        validation.set_audience(&[&self.settings.client_id]);
        let mut cause = "the provider does not publish the key that has signed it".to_owned();
        let keys = published.keys.into_iter().filter_map(|key| serde_json::from_value::<Jwk>(key).ok());
        for key in keys.filter(|key| header.kid.is_none() || key.common.key_id == header.kid) {
            let decoded =
                DecodingKey::from_jwk(&key).and_then(|key| jsonwebtoken::decode::<Claims>(id_token, &key, &validation));
            match decoded {
                Ok(token) if text(&token.claims, "azp").is_some_and(|client| client != self.settings.client_id) => {
                    return Err(invalid("it was made for another client"));
                }
                Ok(token) => return Ok(token.claims),
                Err(error) => cause = error.to_string(),
            }
        }
        Err(invalid(&cause))
    }

    async fn user_info(&self, metadata: &Metadata, grant: &Grant) -> Result<Claims, Failure> {
        let Some(url) = metadata.userinfo_endpoint.clone() else { return Ok(Claims::new()) };
        let reply = self.http.send(self.http.0.get(url).bearer_auth(&grant.access_token)).await?;
        if [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&reply.status()) {
            return Err(Failure::Refused("it does not accept the person's access token".to_owned()));
        }
        let claims = parse("its user info", reply)?;
        check_subject(&claims, grant)?;
        Ok(claims)
    }

    /// The setting names a claim or, if there is no such claim, a path such as `realm_access.roles`.
    fn groups_in(&self, claims: &Claims) -> Option<Vec<String>> {
        let name = &self.settings.groups_claim;
        let nested = || {
            let (first, rest) = name.split_once('.')?;
            rest.split('.').try_fold(claims.get(first)?, |value, key| value.get(key))
        };
        match claims.get(name).or_else(nested)? {
            Value::Array(groups) => Some(groups.iter().filter_map(Value::as_str).map(String::from).collect()),
            Value::String(group) => Some(vec![group.clone()]),
            _ => None,
        }
    }
}

/// Whether secrets may be sent to `url`.
fn is_safe(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}

fn text<'a>(claims: &'a Claims, name: &str) -> Option<&'a str> {
    claims.get(name)?.as_str()
}

/// Anyone could give an address that the provider has not verified, so such an address names nobody.
fn name_in(claims: &Claims) -> Option<&str> {
    let email = text(claims, "email").filter(|_| claims.get("email_verified") != Some(&Value::Bool(false)));
    let mut names = email.into_iter().chain(text(claims, "preferred_username"));
    names.find(|name| check_name("the name", name, NAME_BYTES).is_ok())
}

fn check_subject(claims: &Claims, grant: &Grant) -> Result<(), Failure> {
    match text(claims, "sub") == Some(grant.subject.as_str()) {
        true => Ok(()),
        false => Err(Failure::Refused("it has answered for someone else".to_owned())),
    }
}

fn parse<T: DeserializeOwned>(what: &str, reply: HttpResponse) -> Result<T, Failure> {
    if !reply.status().is_success() {
        return Err(Failure::Unavailable(format!("the request for {what} got {}", reply.status())));
    }
    serde_json::from_slice(reply.body())
        .map_err(|error| Failure::Unavailable(format!("{what} cannot be read: {error}")))
}

/// Sends requests to the provider, and reads replies of a bounded size.
struct Http(reqwest::Client);

impl Http {
    async fn send(&self, request: reqwest::RequestBuilder) -> Result<HttpResponse, Failure> {
        let mut response = request.send().await?;
        let mut reply = HttpResponse::new(Vec::new());
        *reply.status_mut() = response.status();
        *reply.headers_mut() = response.headers().clone();
        while let Some(chunk) = response.chunk().await? {
            reply.body_mut().extend_from_slice(&chunk);
            if reply.body().len() > REPLY_BYTES {
                return Err(Failure::Unavailable(format!("its reply is past the limit of {REPLY_BYTES} bytes")));
            }
        }
        Ok(reply)
    }
}

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = Failure;
    type Future = BoxFuture<'c, Result<HttpResponse, Failure>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        let (head, body) = request.into_parts();
        Box::pin(self.send(self.0.request(head.method, head.uri.to_string()).headers(head.headers).body(body)))
    }
}
