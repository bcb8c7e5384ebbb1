//! The connections and variables that come from one source: the environment or the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use pitot_model::record::{Sealed, SecretKind};

use super::key::{SecretKey, noun};
use super::mask::is_short;
use super::secrets;
use crate::{Connection, Fault};

/// The environment variables of other programs that hold secrets.
const INHERITED_SECRETS: [&str; 8] = [
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_CLIENT_SECRET",
    "AZURE_STORAGE_CONNECTION_STRING",
    "AZURE_STORAGE_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
    "IDENTITY_HEADER",
    "PGPASSWORD",
];

/// Entries by name. An entry that cannot be read keeps its fault, so that only its own users fail, and with the reason.
pub(super) type Table<T> = BTreeMap<String, Result<T, Fault>>;

#[derive(Default)]
pub(super) struct Entries {
    pub connections: Table<Arc<Connection>>,
    pub variables: Table<String>,
    /// The versions of the stored entries, by the noun of their kind and their name.
    versions: BTreeMap<(&'static str, String), String>,
    pub secrets: Vec<String>,
    /// The secrets that tasks inherit with the environment, by name.
    pub inherited: Vec<(String, String)>,
}

impl Entries {
    /// Reads the `PITOT_` and `AIRFLOW_` connections and variables of the environment. Names are kept in lower case.
    pub fn from_environment(environment: impl Iterator<Item = (String, String)>) -> Self {
        let mut entries = Self::default();
        // In this order `PITOT_` comes after `AIRFLOW_`, and wins.
        for (name, value) in environment.collect::<BTreeMap<_, _>>() {
            let own = name.strip_prefix("PITOT_").or(name.strip_prefix("AIRFLOW_")).unwrap_or_default().to_lowercase();
            if let Some(id) = own.strip_prefix("conn_").filter(|_| !value.is_empty()) {
                entries.add_connection(id, Ok(value));
            } else if let Some(key) = own.strip_prefix("var_") {
                entries.add_variable(key, Ok(value));
            } else if INHERITED_SECRETS.contains(&name.as_str()) {
                entries.add_inherited(name, value);
            }
        }
        entries
    }

    /// Names are kept without the space around them. If that makes two equal, the one stored without space wins.
    pub fn from_store(key: &SecretKey, records: &[Sealed]) -> Self {
        let mut entries = Self::default();
        let (exact, padded): (Vec<&Sealed>, Vec<&Sealed>) =
            records.iter().partition(|record| record.key.trim() == record.key.as_str());
        for record in padded.into_iter().chain(exact) {
            let opened = key.open(record).ok_or_else(|| {
                Fault::permanent(format!(
                    "the stored {} {:?} cannot be decrypted: set PITOT_SECRET_KEY to the key that it was stored with, \
                     or store it again",
                    noun(&record.kind),
                    record.key
                ))
            });
            entries.versions.insert((noun(&record.kind), record.key.trim().to_owned()), record.version());
            match record.kind {
                SecretKind::Connection => entries.add_connection(record.key.trim(), opened),
                SecretKind::Variable => entries.add_variable(record.key.trim(), opened),
            }
        }
        entries
    }

    pub fn version(&self, kind: SecretKind, name: &str) -> Option<String> {
        self.versions.get(&(noun(&kind), name.to_owned())).cloned()
    }

    pub fn first_fault(&self) -> Option<Fault> {
        let connections = self.connections.values().filter_map(|entry| entry.as_ref().err());
        connections.chain(self.variables.values().filter_map(|entry| entry.as_ref().err())).next().cloned()
    }

    fn add_connection(&mut self, id: &str, text: Result<String, Fault>) {
        let parsed = text.and_then(|text| Connection::parse(id, &text).inspect_err(|_| self.secrets.push(text)));
        if let Ok(connection) = &parsed {
            secrets::of_connection(connection, &mut self.secrets);
        }
        self.connections.insert(id.to_owned(), parsed.map(Arc::new));
    }

    fn add_inherited(&mut self, name: String, value: String) {
        // A short secret is not masked by itself, but any task may print its environment, so `NAME=value` is.
        if !value.is_empty() && is_short(&value) {
            self.secrets.push(format!("{name}={value}"));
        }
        self.secrets.push(value.clone());
        self.inherited.push((name, value));
    }

    fn add_variable(&mut self, key: &str, value: Result<String, Fault>) {
        if let Ok(value) = &value {
            secrets::of_variable(key, value, &mut self.secrets);
        }
        self.variables.insert(key.to_owned(), value);
    }
}

/// Finds `name` among the environment's entries. A shell cannot set a name with `-` or `.`, so `_` stands for them.
pub(super) fn in_environment<'a, T>(table: &'a Table<T>, name: &str) -> Option<&'a Result<T, Fault>> {
    let name = name.to_lowercase();
    table.get(&name).or_else(|| table.get(&name.replace(['-', '.'], "_")))
}
