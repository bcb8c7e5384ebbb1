//! Connections and variables from the environment and the store, and the masking of their secrets.

mod entries;
mod key;
mod listing;
mod mask;
mod outcome;
mod secrets;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};

use pitot_core::JsonMap;
use pitot_core::record::{Lookup, Sealed, SecretKind};
use serde_json::Value;

use entries::{Entries, in_environment};
pub use key::SecretKey;
pub use listing::{ListedConnection, ListedVariable, Source};
use mask::Masker;

use crate::{Connection, Fault, lock};

/// Secrets stay masked after they are changed or deleted, since a running task may still print them.
const RETIRED_SECRETS: usize = 1_000;

/// Shorter secrets would match all over ordinary text.
const MIN_CHARS: usize = 4;

/// Every connection and variable. Those of the environment win over stored ones.
pub struct Vault {
    key: SecretKey,
    environment: Entries,
    snapshot: Mutex<Arc<Snapshot>>,
}

#[derive(Default)]
struct Snapshot {
    stored: Entries,
    /// Newest first.
    retired: Vec<String>,
    masker: OnceLock<Option<Masker>>,
    data_masker: OnceLock<Option<Masker>>,
}

impl Vault {
    /// `own_secrets` are further texts to mask, such as the API token. Of a URL, the password is masked too.
    pub fn new(key: SecretKey, env: impl Iterator<Item = (String, String)>, own_secrets: Vec<String>) -> Self {
        let mut environment = Entries::from_environment(env);
        environment.secrets.push(key.encode());
        own_secrets.iter().for_each(|secret| secrets::in_text(secret, true, &mut environment.secrets));
        Self { key, environment, snapshot: Mutex::default() }
    }

    /// Replaces what is known of the store. If some records cannot be read, the others are in force all the same.
    pub fn load(&self, sealed: Vec<Sealed>) -> Result<(), Fault> {
        let stored = Entries::from_store(&self.key, &sealed);
        let fault = stored.first_fault();
        let mut snapshot = lock(&self.snapshot);
        let mut seen: HashSet<_> = stored.secrets.iter().collect();
        let earlier = snapshot.stored.secrets.iter().chain(&snapshot.retired);
        let retired = earlier.filter(|secret| seen.insert(secret)).take(RETIRED_SECRETS).cloned().collect();
        *snapshot = Arc::new(Snapshot { stored, retired, ..Snapshot::default() });
        fault.map_or(Ok(()), Err)
    }

    pub fn seal_connection(&self, connection: &Connection) -> Sealed {
        self.key.seal(SecretKind::Connection, &connection.id, &connection.to_json().to_string())
    }

    pub fn seal_variable(&self, key: &str, value: &str) -> Sealed {
        self.key.seal(SecretKind::Variable, key, value)
    }

    /// Opens what [`Self::seal_variable`] made.
    pub fn open_variable(&self, key: &str, sealed: String) -> Option<String> {
        self.key.open(&Sealed { kind: SecretKind::Variable, key: key.to_owned(), sealed })
    }

    /// `None` if there is none, and an error if there is one that cannot be read.
    pub fn find_connection(&self, id: &str) -> Option<Result<Arc<Connection>, Fault>> {
        let snapshot = self.snapshot();
        in_environment(&self.environment.connections, id).or_else(|| snapshot.stored.connections.get(id)).cloned()
    }

    /// The connection in force under `id`, secrets included.
    pub fn resolve(&self, id: &str) -> Result<Arc<Connection>, Fault> {
        self.find_connection(id).unwrap_or_else(|| {
            let name = id.to_uppercase().replace(['-', '.'], "_");
            let advice = format!("add it with `pitot connections`, or set PITOT_CONN_{name}");
            Err(Fault::lasting(format!("unknown connection {id:?}; {advice}")))
        })
    }

    /// Replaces every known secret of four or more characters with `***`.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.masker(&self.snapshot()).map_or(Cow::Borrowed(text), |masker| masker.mask(text))
    }

    /// Masks every string and key.
    pub fn mask_json(&self, value: &mut Value) {
        if let Some(masker) = self.masker(&self.snapshot()) {
            masker.mask_json(value);
        }
    }

    /// Services quote what they were sent, so every fault passes through here on its way out of the crate.
    pub(crate) fn mask_fault(&self, mut fault: Fault) -> Fault {
        fault.message = self.mask(&fault.message).into_owned();
        fault
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        lock(&self.snapshot).clone()
    }

    fn masker<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a Masker> {
        snapshot.masker.get_or_init(|| Masker::new(self.secrets(snapshot), MIN_CHARS)).as_ref()
    }

    fn secrets<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a String> {
        self.environment.secrets.iter().chain(&snapshot.stored.secrets).chain(&snapshot.retired)
    }
}

impl Lookup for Vault {
    fn variable(&self, key: &str) -> Option<Result<String, String>> {
        let snapshot = self.snapshot();
        let entry = in_environment(&self.environment.variables, key).or_else(|| snapshot.stored.variables.get(key))?;
        Some(entry.clone().map_err(|fault| fault.message))
    }

    fn connection(&self, id: &str) -> Option<JsonMap> {
        let connection = self.resolve(id).ok()?;
        let Value::Object(mut fields) = connection.to_json() else { return None };
        fields.insert("conn_id".into(), id.into());
        fields.insert("uri".into(), connection.uri().into());
        fields.insert("extra_dejson".into(), connection.extra.clone().into());
        Some(fields)
    }
}

/// Whether an environment variable is Pitot's own, so that tasks must not inherit it.
pub fn is_own_variable(name: &str) -> bool {
    ["PITOT_", "AIRFLOW_CONN_", "AIRFLOW_VAR_"].iter().any(|prefix| name.starts_with(prefix))
}
