//! Chooses Google credentials as Airflow's hook does: those of the connection, or else the application default ones.

use std::path::PathBuf;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use super::credential_file::{CredentialFile, FULL_SCOPE, impersonate};
use crate::Fault;
use crate::http::cloud::tokens::{Token, TokenSource, ask_metadata_server, read_credentials};
use crate::http::cloud::{Form, variable};
use crate::http::{Http, Request, segment};

/// The extras that each give credentials. A connection may have one of them.
const ALTERNATIVES: [&str; 3] = ["key_path", "keyfile_dict", "credential_config_file"];
const METADATA_HOST: &str = "169.254.169.254";
const SERVICE_ACCOUNTS_URL: &str = "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts";

pub(super) struct Credentials {
    http: Http,
    origin: Origin,
    /// Whether the file must be a service account's key, as with `key_path` and `keyfile_dict`.
    needs_key: bool,
    /// OAuth scopes, separated by spaces.
    scope: String,
    /// The service accounts to act as, each by way of the one before.
    impersonation_chain: Vec<String>,
    quota_project: Option<String>,
}

enum Origin {
    File(String),
    Inline(Value),
    DefaultChain,
}

impl Credentials {
    /// Returns `None` for a connection that does not sign in.
    pub fn of(form: Form<'_>, http: Http) -> Result<Option<Self>, Fault> {
        form.refuse(&["key_secret_name", "idp_issuer_url"])?;
        let mut given = Vec::from_iter(ALTERNATIVES.into_iter().filter(|name| form.get(name).is_some()));
        given.extend(form.is_on("is_anonymous").then_some("is_anonymous"));
        let origin = match given[..] {
            [] => Origin::DefaultChain,
            ["is_anonymous"] => return Ok(None),
            [name] => origin_in(form, name)?,
            _ => return Err(form.connection.fault(format_args!("may have only one of {}", given.join(" and ")))),
        };
        let scopes = list_in(form.get("scope"));
        Ok(Some(Self {
            http,
            origin,
            needs_key: matches!(given[..], ["key_path" | "keyfile_dict"]),
            scope: if scopes.is_empty() { FULL_SCOPE.to_owned() } else { scopes.join(" ") },
            impersonation_chain: list_in(form.get("impersonation_chain")),
            quota_project: form.text("quota_project_id").or_else(|| variable("GOOGLE_CLOUD_QUOTA_PROJECT")),
        }))
    }

    async fn sign_in(&self) -> Result<Option<Token>, Fault> {
        let file = self.file()?;
        let first_scope = if self.impersonation_chain.is_empty() { self.scope.as_str() } else { FULL_SCOPE };
        let token = match &file {
            Some(file) => Some(file.token(&self.http, first_scope).await?),
            None => self.token_of_machine().await?,
        };
        let Some(mut token) = token else { return Ok(None) };
        if let Some((account, delegates)) = self.impersonation_chain.split_last() {
            let url = format!("{SERVICE_ACCOUNTS_URL}/{}:generateAccessToken", segment(account)?);
            token = impersonate(&self.http, &token, &url, delegates, &self.scope).await?;
        }
        if let Some(project) = self.quota_project.clone().or_else(|| file?.quota_project()) {
            token.headers.push(("x-goog-user-project".into(), project));
        }
        Ok(Some(token))
    }

    /// Returns `None` if the default chain has no file.
    fn file(&self) -> Result<Option<CredentialFile>, Fault> {
        let file = match &self.origin {
            Origin::Inline(content) => CredentialFile(content.clone()),
            Origin::File(path) => read_file(path)?,
            Origin::DefaultChain => match variable("GOOGLE_APPLICATION_CREDENTIALS").or_else(file_of_gcloud) {
                Some(path) => read_file(&path)?,
                None => return Ok(None),
            },
        };
        if self.needs_key && !file.is_key() {
            let cause = "key_path and keyfile_dict take a service account's key; put others in credential_config_file";
            return Err(Fault::denied(cause));
        }
        Ok(Some(file))
    }

    /// Asks for a token of the service account that this machine or pod runs as.
    async fn token_of_machine(&self) -> Result<Option<Token>, Fault> {
        if variable("NO_GCE_CHECK").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let host = variable("GCE_METADATA_HOST").or_else(|| variable("GCE_METADATA_ROOT"));
        let host = host.as_deref().unwrap_or(METADATA_HOST);
        let mut request =
            Request::get(format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token"));
        request.headers.push(("metadata-flavor".into(), "Google".into()));
        // Other clouds have their own metadata servers at the same address.
        match ask_metadata_server(&self.http, &request).await? {
            Some(reply) if reply.header("metadata-flavor") == Some("Google") || reply.fault().is_transient() => {
                Token::granted(&reply).map(Some)
            }
            _ => Ok(None),
        }
    }
}

impl TokenSource for Credentials {
    fn fetch(&self) -> BoxFuture<'_, Result<Option<Token>, Fault>> {
        self.sign_in().boxed()
    }

    fn lack_of_credentials(&self) -> &'static str {
        "no Google credentials were found; give the connection a key or is_anonymous, set \
         GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`"
    }
}

/// Reads an extra that holds a file's path, or the file's JSON as an object or as text.
fn origin_in(form: Form<'_>, name: &str) -> Result<Origin, Fault> {
    let origin = match form.get(name) {
        Some(Value::String(text)) if text.trim_start().starts_with('{') => {
            serde_json::from_str(text).ok().map(Origin::Inline)
        }
        Some(Value::String(path)) if name != "keyfile_dict" => Some(Origin::File(path.clone())),
        Some(content @ Value::Object(_)) => Some(Origin::Inline(content.clone())),
        _ => None,
    };
    origin.ok_or_else(|| form.connection.fault(format_args!("has no valid JSON in {name}")))
}

/// Reads an extra that is a list of texts, or one text with commas between them.
fn list_in(extra: Option<&Value>) -> Vec<String> {
    let items: Vec<&str> = match extra {
        Some(Value::Array(items)) => items.iter().filter_map(Value::as_str).collect(),
        Some(Value::String(text)) => text.split(',').collect(),
        _ => Vec::new(),
    };
    items.into_iter().map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

fn read_file(path: &str) -> Result<CredentialFile, Fault> {
    // The parser's message is left out, since it can quote the key.
    let content = serde_json::from_str(&read_credentials(path)?);
    content.map(CredentialFile).map_err(|_| Fault::denied(format!("{path} is not a file of credentials in JSON")))
}

/// Returns the path of the file that `gcloud auth application-default login` has written, if there is one.
fn file_of_gcloud() -> Option<String> {
    let in_home = || Some(std::env::home_dir()?.join(".config/gcloud"));
    let folder = variable("CLOUDSDK_CONFIG").map(PathBuf::from).or_else(in_home)?;
    let path = folder.join("application_default_credentials.json");
    path.is_file().then(|| path.to_string_lossy().into_owned())
}
