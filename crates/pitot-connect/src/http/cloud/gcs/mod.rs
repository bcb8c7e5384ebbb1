//! Google Cloud Storage, through its JSON API.

mod bucket;
mod credential_file;
mod credentials;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use bucket::GcsBucket;
use credentials::Credentials;
use pitot_model::ObjectStore;
use url::Url;

use super::tokens::Tokens;
use super::{Form, StoreApi, as_base, client, plain_url, variable};
use crate::http::{Request, Transport};
use crate::{Bucket, Connection, Fault};

const DEFAULT_ENDPOINT: &str = "https://storage.googleapis.com";
const EMULATOR_VARIABLE: &str = "STORAGE_EMULATOR_HOST";
/// Google's sovereign clouds have domains of their own, and sign in differently.
const PUBLIC_UNIVERSE: &str = "googleapis.com";

/// The client of one `google_cloud_platform` connection, which is cheap to clone.
#[derive(Clone)]
pub(crate) struct Gcs(Arc<Shared>);

struct Shared {
    api: StoreApi,
    endpoint: Url,
    /// The buckets that are known to exist.
    known_buckets: Mutex<HashSet<String>>,
}

impl Gcs {
    /// A connection without an id stands for the environment's settings.
    pub fn new(transport: Transport, connection: &Connection) -> Result<Self, Fault> {
        connection.expect_type(&["google_cloud_platform"])?;
        let form = form_of(connection);
        let endpoint = endpoint(form)?;
        let http = client(transport, connection)?;
        // Google's own libraries do not sign in to an emulator either, unless they are given credentials.
        let is_for_emulator = connection.id.is_empty() && variable(EMULATOR_VARIABLE).is_some();
        let credentials = if is_for_emulator { None } else { Credentials::of(form, http.clone())? };
        let api = StoreApi { http, tokens: credentials.map(Tokens::new) };
        Ok(Self(Arc::new(Shared { api, endpoint, known_buckets: Mutex::default() })))
    }

    pub fn bucket(&self, name: &str) -> Result<Bucket, Fault> {
        let vault = &self.0.api.http.transport.vault;
        let is_valid = name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._".contains(letter));
        if !is_valid {
            return Err(vault.mask_fault(Fault::permanent(format!("{name:?} is not a bucket's name"))));
        }
        let client = GcsBucket { shared: self.0.clone(), name: name.to_owned() };
        Ok(Bucket::new(ObjectStore::Gcs, name, client, vault.clone()))
    }

    /// Every request to the store needs a bucket or a project, so this shows only that it signs in and gets an answer.
    pub async fn test(&self) -> Result<String, Fault> {
        let reply = self.0.api.send(Request::get(format!("{}/storage/v1/b", as_base(&self.0.endpoint)))).await?;
        let has_token = self.0.api.tokens.is_some();
        match bucket::refusal(&reply) {
            fault if fault.is_transient() || (has_token && reply.status == 401) => Err(fault),
            _ if has_token => Ok("GCS accepted the credentials".into()),
            _ => Ok("GCS answered; the connection does not sign in".into()),
        }
    }
}

/// Fails unless Pitot reads the connection just as Airflow's hook does.
pub(crate) fn check_as_in_airflow(connection: &Connection) -> Result<(), Fault> {
    let form = form_of(connection);
    // Python takes any text for true.
    if form.get("is_anonymous").is_some() && !form.is_on("is_anonymous") {
        return Err(connection.unlike_airflow("the extra is_anonymous as a text"));
    }
    form.only("project num_retries key_path keyfile_dict scope is_anonymous")
}

/// Returns the address at which the connection reaches GCS, unless that is not valid.
pub(crate) fn address(connection: &Connection) -> Option<String> {
    endpoint(form_of(connection)).ok().map(|url| as_base(&url).to_owned())
}

fn form_of(connection: &Connection) -> Form<'_> {
    Form { connection, old_prefix: "extra__google_cloud_platform__" }
}

fn endpoint(form: Form<'_>) -> Result<Url, Fault> {
    if variable("GOOGLE_CLOUD_UNIVERSE_DOMAIN").is_some_and(|domain| domain != PUBLIC_UNIVERSE) {
        return Err(Fault::permanent("GOOGLE_CLOUD_UNIVERSE_DOMAIN is set, which Pitot does not support"));
    }
    let emulator =
        variable(EMULATOR_VARIABLE).map(|host| if host.contains("://") { host } else { format!("http://{host}") });
    let text = form.text("endpoint_url").or(emulator).or_else(|| variable("API_ENDPOINT_OVERRIDE"));
    // Some of Google's libraries take the address with the API's path, which Pitot adds to each request itself.
    let address = text.as_deref().unwrap_or(DEFAULT_ENDPOINT).trim_end_matches('/');
    plain_url(address.strip_suffix("/storage/v1").unwrap_or(address)).ok_or_else(|| {
        let places = format!("the extra endpoint_url, {EMULATOR_VARIABLE} or API_ENDPOINT_OVERRIDE");
        Fault::permanent(format!("the address of GCS, in {places}, must be a URL such as https://host:4443"))
    })
}
