//! The `[vault]` table of `pitot.toml`. Its names are those of the `backend_kwargs` of Airflow's `VaultBackend`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

const DEFAULT_CACHE_TTL: Duration = Duration::from_secs(30);
const SHORTEST_CACHE_TTL: Duration = Duration::from_secs(1);
const LONGEST_CACHE_TTL: Duration = Duration::from_secs(3600);

/// Where HashiCorp Vault is, how to sign in to it, and where it keeps connections and variables.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HashicorpSettings {
    pub(super) url: Option<String>,
    pub(super) namespace: Option<String>,
    pub(super) mount_point: String,
    pub(super) kv_engine_version: u8,
    pub(super) connections_path: OneOrMore,
    pub(super) variables_path: OneOrMore,
    pub(super) auth_type: AuthType,
    pub(super) auth_mount_point: Option<String>,
    pub(super) token_path: Option<PathBuf>,
    pub(super) role_id: Option<String>,
    pub(super) secret_id_path: Option<PathBuf>,
    pub(super) kubernetes_role: Option<String>,
    pub(super) kubernetes_jwt_path: PathBuf,
    verify: Verify,
    cert: OneOrMore,
    #[serde(deserialize_with = "cache_ttl")]
    cache_ttl: Duration,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum AuthType {
    Token,
    AppRole,
    Kubernetes,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "it must be a path in quotes, or a list of them")]
pub(super) enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl OneOrMore {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(path) => std::slice::from_ref(path),
            Self::More(paths) => paths,
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "it must be true, false, or the path of the authorities to trust")]
enum Verify {
    Flag(bool),
    Authorities(String),
}

impl Default for HashicorpSettings {
    fn default() -> Self {
        Self {
            url: None,
            namespace: None,
            mount_point: "secret".to_owned(),
            kv_engine_version: 2,
            connections_path: OneOrMore::One("connections".to_owned()),
            variables_path: OneOrMore::One("variables".to_owned()),
            auth_type: AuthType::Token,
            auth_mount_point: None,
            token_path: None,
            role_id: None,
            secret_id_path: None,
            kubernetes_role: None,
            kubernetes_jwt_path: "/var/run/secrets/kubernetes.io/serviceaccount/token".into(),
            verify: Verify::Flag(true),
            cert: OneOrMore::More(Vec::new()),
            cache_ttl: DEFAULT_CACHE_TTL,
        }
    }
}

impl HashicorpSettings {
    /// The environment variables that hold credentials.
    pub const VARIABLES: [&str; 3] = [super::session::TOKEN, super::session::ROLE_ID, super::session::SECRET_ID];

    /// Makes the paths of files begin in `folder`, unless they are absolute.
    pub fn place_files_in(&mut self, folder: &Path) {
        let credentials = [self.token_path.as_mut(), self.secret_id_path.as_mut(), Some(&mut self.kubernetes_jwt_path)];
        for path in credentials.into_iter().flatten() {
            *path = folder.join(&path);
        }
        let placed = |path: &String| folder.join(path).display().to_string();
        self.cert = OneOrMore::More(self.cert.all().iter().map(placed).collect());
        if let Verify::Authorities(path) = &mut self.verify {
            *path = placed(path);
        }
    }

    /// Returns the files that hold credentials for Vault.
    pub fn credential_files(&self) -> Vec<std::path::PathBuf> {
        let certificates = self.cert.all().iter().map(std::path::PathBuf::from).collect::<Vec<_>>();
        let tokens = [self.token_path.as_ref(), self.secret_id_path.as_ref(), Some(&self.kubernetes_jwt_path)];
        tokens.into_iter().flatten().cloned().chain(certificates).collect()
    }

    /// Returns how long waits and watchers may use an answer.
    pub fn cache_ttl(&self) -> Duration {
        self.cache_ttl
    }

    /// Returns `verify` and `cert` as the extras of an HTTP connection.
    pub(super) fn tls_extras(&self) -> [(String, Value); 2] {
        let verify = match &self.verify {
            Verify::Flag(flag) => json!(flag),
            Verify::Authorities(path) => json!(path),
        };
        [("verify".to_owned(), verify), ("cert".to_owned(), json!(self.cert.all()))]
    }
}

fn cache_ttl<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let span = humantime::parse_duration(&String::deserialize(deserializer)?).ok();
    span.filter(|span| (SHORTEST_CACHE_TTL..=LONGEST_CACHE_TTL).contains(span))
        .ok_or_else(|| serde::de::Error::custom("it must be a duration from 1s to 1h"))
}
