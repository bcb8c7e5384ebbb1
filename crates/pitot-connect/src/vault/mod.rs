//! Holds the connections and variables from the environment, the store and an outside source, and keeps their secrets
//! out of sight.
//!
//! Text for people is masked, which cannot be undone. Data is sealed where it enters, and opened for the task that
//! reads it: see [`pitot_model::sealed`].

mod attempts;
mod editing;
mod entries;
mod key;
mod listing;
mod lookup;
mod mask;
mod opening;
mod prefetch;
mod sealing;
mod secrets;
mod source;
mod source_cache;
#[cfg(test)]
mod source_tests;
#[cfg(test)]
mod tests;
mod used;

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};

use pitot_model::JsonMap;
use pitot_model::record::{Sealed, SecretKind};
use pitot_model::sealed::{self, MASK};
use serde_json::Value;

use entries::Entries;
pub use key::SecretKey;
use mask::{MADE_TOKENS, Masker, is_short, searched_parts};
pub use prefetch::Prefetch;
pub use source::{SecretName, SecretSource, SecretVersion};
use source_cache::SourceCache;
use used::Used;

use crate::{Connection, Fault, lock};

/// How many former secrets are remembered. Secrets stay masked after they are changed or deleted, since a running task
/// may still print them, and data from before they were secrets may hold them.
const RETIRED_SECRETS: usize = 1_000;
/// How many of the secrets that the source has given are masked, beginning with the newest.
const FETCHED_SECRETS: usize = 10_000;

/// Every connection and variable. As in Airflow, the outside source comes first, then the environment, then the store.
pub struct Vault {
    key: SecretKey,
    environment: Arc<Entries>,
    /// Pitot's own secrets, such as its key and token, which no task is given.
    own_secrets: Arc<[String]>,
    snapshot: Arc<Mutex<Arc<Snapshot>>>,
    source: Option<Arc<SourceCache>>,
    /// The short secrets that were read through this handle. Only a handle from [`Self::noting`] records them.
    used: Option<Mutex<Used>>,
}

#[derive(Default)]
struct Snapshot {
    stored: Arc<Entries>,
    /// Secrets that the source has given, newest first. They include those that it has replaced since.
    fetched: Arc<[String]>,
    /// Secrets that have been changed or deleted, newest first.
    retired: Vec<String>,
    /// Finds the secrets that are masked everywhere. It is built on first use.
    masker: OnceLock<Option<Arc<Masker>>>,
    has_short: OnceLock<bool>,
}

impl Snapshot {
    fn with_stored<'a>(&self, stored: Arc<Entries>, earlier: impl Iterator<Item = &'a String>) -> Arc<Self> {
        let mut seen = HashSet::<String>::from_iter(stored.secrets.iter().cloned());
        let retired =
            earlier.filter(|secret| seen.insert(String::clone(secret))).take(RETIRED_SECRETS).cloned().collect();
        Arc::new(Self { stored, fetched: self.fetched.clone(), retired, ..Self::default() })
    }

    /// Returns `None` if none of the secrets is new, so that the masker need not be built again.
    fn with_fetched(&self, mut secrets: Vec<String>) -> Option<Arc<Self>> {
        secrets.retain(|secret| !self.fetched.contains(secret));
        if secrets.is_empty() {
            return None;
        }
        let fetched = secrets.into_iter().chain(self.fetched.iter().cloned()).take(FETCHED_SECRETS).collect();
        Some(Arc::new(Self { stored: self.stored.clone(), fetched, retired: self.retired.clone(), ..Self::default() }))
    }
}

impl Vault {
    /// Makes a vault that knows the environment `env`; [`Self::load`] adds the store. `own_secrets` are further texts
    /// to mask, such as the API token. If one is a URL, its password is masked too.
    pub fn new(key: SecretKey, env: impl Iterator<Item = (String, String)>, own_secrets: Vec<String>) -> Self {
        let mut found = vec![key.encode()];
        for secret in &own_secrets {
            secrets::in_text(secret, true, &mut found);
        }
        let environment = Arc::new(Entries::from_environment(env));
        Self { key, environment, own_secrets: found.into(), snapshot: Arc::default(), source: None, used: None }
    }

    /// Replaces what is known of the store. If some records cannot be read, the others are in force all the same.
    pub fn load(&self, sealed: Vec<Sealed>) -> Result<(), Fault> {
        let stored = Entries::from_store(&self.key, &sealed);
        let fault = stored.first_fault();
        let mut snapshot = lock(&self.snapshot);
        *snapshot = snapshot.with_stored(Arc::new(stored), snapshot.stored.secrets.iter().chain(&snapshot.retired));
        fault.map_or(Ok(()), Err)
    }

    /// Returns the secrets of the environment and the store, each encrypted, for the store to remember.
    pub fn secrets_in_force(&self) -> Vec<String> {
        let snapshot = self.snapshot();
        let secrets = self.environment.secrets.iter().chain(&snapshot.stored.secrets);
        secrets.map(|secret| self.key.seal_text(secret)).collect()
    }

    /// Goes on masking secrets that [`Self::secrets_in_force`] once returned. `retired` has the newest first.
    pub fn recall(&self, retired: &[String]) {
        let recalled = Vec::from_iter(retired.iter().filter_map(|sealed| self.key.open_text(sealed)));
        let mut snapshot = lock(&self.snapshot);
        *snapshot = snapshot.with_stored(snapshot.stored.clone(), snapshot.retired.iter().chain(&recalled));
    }

    /// Encrypts a connection for the store, under its id without the space around it.
    pub fn seal_connection(&self, connection: &Connection) -> Sealed {
        self.key.seal(SecretKind::Connection, connection.id.trim(), &connection.to_json().to_string())
    }

    /// Encrypts a variable for the store, under its key without the space around it.
    pub fn seal_variable(&self, key: &str, value: &str) -> Sealed {
        self.key.seal(SecretKind::Variable, key.trim(), value)
    }

    /// Decrypts what [`Self::seal_variable`] made. Returns `None` if it was made with another name or secret key.
    pub fn open_variable(&self, key: &str, sealed: String) -> Option<String> {
        self.key.open(&Sealed { kind: SecretKind::Variable, key: key.trim().to_owned(), sealed })
    }

    /// Replaces with `***` every long secret, and the short ones that this handle has noted.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for masker in self.maskers() {
            if masker.finds_any(&text) {
                let masked = masker.replace(&text, |_| MASK.to_owned()).into_owned();
                text = Cow::Owned(masked);
            }
        }
        text
    }

    /// Like [`Self::mask`], and also masks the secrets of records that are yet to be stored, short ones included.
    pub fn mask_with(&self, text: &str, records: &[Sealed]) -> String {
        let coming = Entries::from_store(&self.key, records);
        let snapshot = self.snapshot();
        // One masker finds both kinds, since a secret of either kind may be part of one of the other.
        let known = self.secrets(&snapshot).flat_map(searched_parts).filter(|part| !is_short(part));
        let parts = known.chain(coming.secrets.iter().map(String::as_str).flat_map(searched_parts));
        let masker = Masker::new(parts);
        let masked = masker.map_or(Cow::Borrowed(text), |masker| masker.replace(text, |_| MASK.to_owned()));
        self.mask(&masked).into_owned()
    }

    /// Masks every string and key, and a number that is a secret.
    pub fn mask_json(&self, value: &mut Value) {
        for masker in self.maskers() {
            sealed::edit_texts(value, &mut |text| {
                masker.finds_any(text).then(|| masker.replace(text, |_| MASK.to_owned()).into_owned())
            });
            each_scalar(value, &mut |scalar| {
                if scalar.is_number() && masker.is_secret(&scalar.to_string()) {
                    *scalar = MASK.into();
                }
            });
        }
    }

    /// Whether the text holds a secret that is masked everywhere.
    pub fn finds_a_long_secret(&self, text: &str) -> bool {
        MADE_TOKENS.finds_any(text) || self.long_masker().is_some_and(|masker| masker.finds_any(text))
    }

    /// Returns a number that changes with what [`Self::finds_a_long_secret`] finds. It must not leave the process.
    pub fn long_secrets_fingerprint(&self) -> u64 {
        self.long_masker().map_or(0, |masker| masker.fingerprint())
    }

    /// Masks a fault's message. Services quote what they were sent, so every fault is masked before it leaves the
    /// crate.
    pub(crate) fn mask_fault(&self, mut fault: Fault) -> Fault {
        fault.message = self.mask(&fault.message).into_owned();
        fault
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        lock(&self.snapshot).clone()
    }

    /// Returns the maskers to apply, in order. The long secrets come first, since a short one may be part of one.
    fn maskers(&self) -> Vec<Arc<Masker>> {
        let noted = self.used.as_ref().and_then(|used| lock(used).masker.clone());
        self.long_masker().into_iter().chain([Arc::clone(&MADE_TOKENS)]).chain(noted).collect()
    }

    fn long_masker(&self) -> Option<Arc<Masker>> {
        let snapshot = self.snapshot();
        let masker = snapshot.masker.get_or_init(|| {
            let secrets = self.secrets(&snapshot).chain(self.own_secrets.iter().map(String::as_str));
            Masker::new(secrets.flat_map(searched_parts).filter(|part| !is_short(part))).map(Arc::new)
        });
        masker.clone()
    }

    fn secrets<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a str> {
        let in_force = self.environment.secrets.iter().chain(&snapshot.stored.secrets).chain(snapshot.fetched.iter());
        in_force.chain(&snapshot.retired).map(String::as_str)
    }
}

/// Visits every nested value that is neither a list nor an object.
fn each_scalar(value: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_scalar(item, visit)),
        Value::Object(map) => map.values_mut().for_each(|item| each_scalar(item, visit)),
        scalar => visit(scalar),
    }
}

/// Lets `edit` work on a map as a JSON value. `edit` must leave the value an object.
fn as_value<T>(map: &mut JsonMap, edit: impl FnOnce(&mut Value) -> T) -> T {
    let mut value = Value::Object(std::mem::take(map));
    let result = edit(&mut value);
    if let Value::Object(edited) = value {
        *map = edited;
    }
    result
}

/// Whether an environment variable is Pitot's own, so that tasks must not inherit it.
pub fn is_own_variable(name: &str) -> bool {
    ["PITOT_", "AIRFLOW_CONN_", "AIRFLOW_VAR_"].iter().any(|prefix| name.starts_with(prefix))
}
