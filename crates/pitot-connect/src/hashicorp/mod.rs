//! Reads connections and variables from HashiCorp Vault's KV store, laid out as Airflow's `VaultBackend` expects.

mod api;
mod session;
mod settings;
#[cfg(test)]
mod tests;

use futures::future::BoxFuture;
use pitot_model::record::SecretKind;
use pitot_model::{JsonMap, limits};
use secrecy::SecretString;
use serde_json::Value;

use api::{Api, Reply};
use session::Session;
pub use settings::HashicorpSettings;

use crate::{Fault, SecretSource};

/// A client of HashiCorp Vault. Give it to [`Vault::with_source`](crate::Vault::with_source).
pub struct HashicorpVault {
    settings: HashicorpSettings,
    api: Api,
    session: Session,
}

impl HashicorpVault {
    /// Checks the settings, and makes no request. `variable` returns the value of an environment variable.
    pub fn new(settings: HashicorpSettings, variable: impl Fn(&str) -> Option<String>) -> Result<Self, Fault> {
        if !matches!(settings.kv_engine_version, 1 | 2) {
            return Err(Fault::permanent("kv_engine_version must be 1 or 2"));
        }
        Ok(Self { api: Api::new(&settings)?, session: Session::new(&settings, variable)?, settings })
    }

    /// Returns the token, secret id or JWT with which Pitot signs in, so that it can be masked.
    pub fn credential(&self) -> Option<String> {
        self.session.credential()
    }

    /// Returns the text of the first entry that the folders of `kind` have under `name`.
    async fn find(&self, kind: SecretKind, name: &str) -> Result<Option<String>, Fault> {
        let folders = match kind {
            SecretKind::Connection => self.settings.connections_path.all(),
            SecretKind::Variable => self.settings.variables_path.all(),
        };
        for folder in folders {
            let Some(path) = self.path_of(folder, name) else { continue };
            if let Some(fields) = self.read(&path).await? {
                return text_of(kind, fields);
            }
        }
        Ok(None)
    }

    /// Returns the API's path of an entry, or `None` if no entry in `folder` can have that name.
    fn path_of(&self, folder: &str, name: &str) -> Option<String> {
        // A name may be outside text, and must not lead out of its folder.
        let leaves_folder = name.split('/').any(|step| matches!(step, "" | "." | ".."));
        if leaves_folder || name.len() > limits::NAME_BYTES || name.contains(char::is_control) {
            return None;
        }
        // As in Airflow, each name begins with its own mount point if the settings have none.
        let (mount_point, name) = match self.settings.mount_point.trim_matches('/') {
            "" => name.split_once('/')?,
            mount_point => (mount_point, name),
        };
        let data = if self.settings.kv_engine_version == 2 { "data" } else { "" };
        let steps = [mount_point, data, folder.trim_matches('/'), name];
        Some(Vec::from_iter(steps.into_iter().filter(|step| !step.is_empty())).join("/"))
    }

    /// Returns the fields of the entry at `path`, or `None` if the server says that there is none.
    async fn read(&self, path: &str) -> Result<Option<JsonMap>, Fault> {
        let (reply, token) = self.get_with_a_valid_token(path).await?;
        let data = if self.settings.kv_engine_version == 2 { &reply.body["data"]["data"] } else { &reply.body["data"] };
        match (reply.status, data) {
            (200, Value::Object(fields)) => Ok(Some(fields.clone())),
            (404, _) if self.is_absent(&reply) => Ok(None),
            _ => Err(Fault::transient(format!("it answered {} for {path}", reply.summary(&token)))),
        }
    }

    /// Whether a 404 means that the entry was never written, or has been deleted. A proxy without a server behind it
    /// answers 404 too, and so does the server for a wrong mount point, namespace or engine version.
    fn is_absent(&self, reply: &Reply) -> bool {
        let complaints = reply.complaints();
        let is_from_the_engine = reply.body["errors"].is_array() || reply.body["data"]["metadata"].is_object();
        let names_no_mount = self.settings.mount_point.is_empty() && complaints.starts_with("no handler for route");
        is_from_the_engine && (complaints.is_empty() || names_no_mount)
    }

    /// Returns the reply to a GET, and the token that it was sent with.
    ///
    /// The server answers 403 both for a token that has expired, and for a path that the token may not read.
    async fn get_with_a_valid_token(&self, path: &str) -> Result<(Reply, SecretString), Fault> {
        let mut has_new_token = false;
        loop {
            let token = self.session.token(&self.api).await?;
            let reply = self.api.call(path, Some(&token), None).await?;
            if reply.status != 403 {
                return Ok((reply, token));
            }
            let lookup = self.api.call("auth/token/lookup-self", Some(&token), None).await?;
            if lookup.is_success() {
                return Err(Fault::permanent(format!("the policies of Pitot's token do not allow it to read {path}")));
            }
            if lookup.status != 403 {
                return Ok((lookup, token));
            }
            if has_new_token && self.session.signs_in() {
                return Err(Fault::transient(format!("it answered {} for {path}", reply.summary(&token))));
            }
            self.session.discard(&token).await;
            if has_new_token {
                return Err(Fault::transient("it refuses Pitot's token, which may have expired or been revoked"));
            }
            has_new_token = true;
        }
    }
}

/// Returns what Airflow's backend makes of an entry's fields. A variable without a `value` counts as absent.
fn text_of(kind: SecretKind, mut fields: JsonMap) -> Result<Option<String>, Fault> {
    match kind {
        SecretKind::Connection => Ok(Some(match fields.shift_remove("conn_uri") {
            Some(Value::String(uri)) if !uri.is_empty() => uri,
            _ => Value::Object(fields).to_string(),
        })),
        SecretKind::Variable => match fields.shift_remove("value") {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            // Airflow would hand over Python's `False`, and the text "false" would count as true in its place.
            Some(_) => Err(Fault::permanent("its value is not text; store it in quotes")),
        },
    }
}

impl SecretSource for HashicorpVault {
    fn fetch<'a>(&'a self, kind: SecretKind, name: &'a str) -> BoxFuture<'a, Result<Option<String>, Fault>> {
        Box::pin(self.find(kind, name))
    }

    fn label(&self) -> &'static str {
        "HashiCorp Vault"
    }

    fn maintain(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.session.keep_renewing(&self.api))
    }
}
