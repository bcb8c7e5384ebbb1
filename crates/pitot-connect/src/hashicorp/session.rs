//! The token with which Pitot asks HashiCorp Vault: how it is got, renewed and replaced.
//!
//! A refused sign-in is a transient fault. It says nothing about any entry, and must not fail the waits that run while
//! somebody mends it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::sync::{Mutex, Notify};

use super::api::Api;
use super::settings::{AuthType, HashicorpSettings};
use crate::Fault;

pub(super) const TOKEN: &str = "PITOT_VAULT_TOKEN";
pub(super) const ROLE_ID: &str = "PITOT_VAULT_ROLE_ID";
pub(super) const SECRET_ID: &str = "PITOT_VAULT_SECRET_ID";

/// A credential that was refused is not offered again for this long.
const REFUSAL_PAUSE: Duration = Duration::from_secs(10);
const SHORTEST_RENEWAL_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_RENEWAL_PAUSE: Duration = Duration::from_secs(3600);

/// A token, a secret id or a service account's JWT.
enum Credential {
    Given(SecretString),
    /// The file is read at each sign-in, since another program may replace it.
    File(PathBuf),
}

impl Credential {
    /// Takes the value of the environment variable `name`, or else the file that `setting` names.
    fn choose(name: &str, value: Option<String>, setting: &str, file: Option<&PathBuf>) -> Result<Self, Fault> {
        match (value, file) {
            (Some(value), None) => Ok(Self::Given(value.into())),
            (None, Some(file)) => Ok(Self::File(file.clone())),
            (Some(_), Some(_)) => Err(Fault::permanent(format!("both {name} and {setting} are set; keep one"))),
            (None, None) => Err(Fault::permanent(format!("set {name}, or name a file in {setting}"))),
        }
    }

    fn read(&self) -> Result<SecretString, Fault> {
        let path = match self {
            Self::Given(value) => return Ok(value.clone()),
            Self::File(path) => path,
        };
        match std::fs::read_to_string(path) {
            Ok(text) if text.trim().is_empty() => Err(Fault::transient(format!("{} is empty", path.display()))),
            Ok(text) => Ok(text.trim().into()),
            Err(error) => Err(Fault::transient(format!("cannot read {}: {error}", path.display()))),
        }
    }
}

/// A request that exchanges the credential for a token.
struct Login {
    path: String,
    /// The field that names the role, and its value.
    role: (&'static str, String),
    credential_field: &'static str,
}

pub(super) struct Session {
    credential: Credential,
    /// `None` means that the credential is the token.
    login: Option<Login>,
    /// It is held during a sign-in, so that concurrent requests share one.
    state: Mutex<State>,
    has_new_token: Notify,
}

#[derive(Default)]
struct State {
    token: Option<SecretString>,
    refusal: Option<Refusal>,
}

struct Refusal {
    credential: SecretString,
    fault: Fault,
    time: Instant,
}

impl Session {
    /// `variable` returns the value of an environment variable.
    pub fn new(settings: &HashicorpSettings, variable: impl Fn(&str) -> Option<String>) -> Result<Self, Fault> {
        let path = |default: &str| {
            format!("auth/{}/login", settings.auth_mount_point.as_deref().unwrap_or(default).trim_matches('/'))
        };
        let (credential, login) = match settings.auth_type {
            AuthType::Token => {
                (Credential::choose(TOKEN, variable(TOKEN), "token_path", settings.token_path.as_ref())?, None)
            }
            AuthType::AppRole => {
                let role_id = variable(ROLE_ID).or_else(|| settings.role_id.clone());
                let role_id = role_id.ok_or_else(|| Fault::permanent(format!("set role_id, or {ROLE_ID}")))?;
                let file = settings.secret_id_path.as_ref();
                let secret_id = Credential::choose(SECRET_ID, variable(SECRET_ID), "secret_id_path", file)?;
                let login = Login { path: path("approle"), role: ("role_id", role_id), credential_field: "secret_id" };
                (secret_id, Some(login))
            }
            AuthType::Kubernetes => {
                let role = settings.kubernetes_role.clone().ok_or_else(|| Fault::permanent("set kubernetes_role"))?;
                let login = Login { path: path("kubernetes"), role: ("role", role), credential_field: "jwt" };
                (Credential::File(settings.kubernetes_jwt_path.clone()), Some(login))
            }
        };
        Ok(Self { credential, login, state: Mutex::default(), has_new_token: Notify::new() })
    }

    /// Returns the credential as it is now, or `None` if its file cannot be read.
    pub fn credential(&self) -> Option<String> {
        self.credential.read().ok().map(|credential| credential.expose_secret().to_owned())
    }

    /// Whether tokens come from a sign-in, so that Pitot can get a new one by itself.
    pub fn signs_in(&self) -> bool {
        self.login.is_some()
    }

    /// Returns the token in use, and signs in if there is none.
    pub async fn token(&self, api: &Api) -> Result<SecretString, Fault> {
        let mut state = self.state.lock().await;
        if let Some(token) = &state.token {
            return Ok(token.clone());
        }
        let credential = self.credential.read()?;
        let token = match &self.login {
            Some(login) => sign_in(api, login, credential, &mut state.refusal).await?,
            None => credential,
        };
        state.token = Some(token.clone());
        self.has_new_token.notify_one();
        Ok(token)
    }

    /// Stops using a token that the server has refused, unless another has taken its place already.
    pub async fn discard(&self, refused: &SecretString) {
        self.state.lock().await.token.take_if(|token| token.expose_secret() == refused.expose_secret());
    }

    /// Renews each token for as long as the server allows. It never returns.
    pub async fn keep_renewing(&self, api: &Api) {
        // A token that Pitot was given must not expire before its first use.
        while !self.signs_in() && self.token(api).await.is_err() {
            tokio::time::sleep(SHORTEST_RENEWAL_PAUSE).await;
        }
        let mut pause = LONGEST_RENEWAL_PAUSE;
        loop {
            _ = tokio::time::timeout(pause, self.has_new_token.notified()).await;
            pause = self.renew(api).await.clamp(SHORTEST_RENEWAL_PAUSE, LONGEST_RENEWAL_PAUSE);
        }
    }

    /// Renews the token in use, and returns the time until that is due again.
    async fn renew(&self, api: &Api) -> Duration {
        let Some(token) = self.state.lock().await.token.clone() else { return LONGEST_RENEWAL_PAUSE };
        match api.call("auth/token/renew-self", Some(&token), Some(&json!({}))).await {
            Ok(reply) if reply.is_success() => {
                let seconds = reply.body["auth"]["lease_duration"].as_u64();
                seconds.map_or(LONGEST_RENEWAL_PAUSE, |seconds| Duration::from_secs(seconds) / 3)
            }
            // The token has expired, or is of a kind that cannot be renewed. A request that it fails gets a new one.
            Ok(reply) if matches!(reply.status, 400 | 403) => LONGEST_RENEWAL_PAUSE,
            _ => SHORTEST_RENEWAL_PAUSE,
        }
    }
}

/// Returns a new token. `last_refusal` keeps a wrong credential from being offered for every request.
async fn sign_in(
    api: &Api,
    login: &Login,
    credential: SecretString,
    last_refusal: &mut Option<Refusal>,
) -> Result<SecretString, Fault> {
    if let Some(refusal) = last_refusal.as_ref()
        && refusal.time.elapsed() < REFUSAL_PAUSE
        && refusal.credential.expose_secret() == credential.expose_secret()
    {
        return Err(refusal.fault.clone());
    }
    let (role_field, role) = &login.role;
    let body = json!({(*role_field): role, (login.credential_field): credential.expose_secret()});
    let reply = api.call(&login.path, None, Some(&body)).await?;
    if let Some(token) = reply.body["auth"]["client_token"].as_str() {
        return Ok(token.into());
    }
    let fault =
        Fault::transient(format!("it answered the sign-in at {} with {}", login.path, reply.summary(&credential)));
    if (400..500).contains(&reply.status) {
        *last_refusal = Some(Refusal { credential, fault: fault.clone(), time: Instant::now() });
    }
    Err(fault)
}
