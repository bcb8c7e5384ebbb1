//! What the API shows of connections and variables.

use pitot_model::JsonMap;
use pitot_model::sealed::MASK;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::entries::{Table, in_environment};
use super::{Vault, secrets};
use crate::{Connection, Fault};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Environment,
    Store,
}

/// A connection with its secrets replaced by `***`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListedConnection {
    pub id: String,
    pub source: Source,
    pub conn_type: String,
    pub description: Option<String>,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub login: Option<String>,
    pub password: Option<String>,
    pub schema: Option<String>,
    pub extra: Value,
    /// Why it cannot be read. The other fields are then empty.
    pub error: Option<String>,
}

/// A variable with its secrets replaced by `***`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListedVariable {
    pub key: String,
    pub source: Source,
    pub value: String,
    /// Whether its key marks the whole value as a secret.
    pub secret: bool,
    /// Why it cannot be read.
    pub error: Option<String>,
}

impl Vault {
    /// The connections in force, by id.
    pub fn connections(&self) -> Vec<ListedConnection> {
        let snapshot = self.snapshot();
        let blank = Connection::default();
        let masked = |field: &Option<String>| field.as_deref().map(|text| self.listed(text));
        let entries = in_force(&self.environment.connections, &snapshot.stored.connections);
        let listed = entries.into_iter().map(|(id, source, entry)| {
            let connection = entry.as_deref().unwrap_or(&blank);
            let mut extra = Value::Object(connection.extra.clone());
            secrets::hide_sensitive(&mut extra);
            self.mask_json(&mut extra);
            ListedConnection {
                id: id.clone(),
                source,
                conn_type: connection.conn_type.clone(),
                description: masked(&connection.description),
                host: masked(&connection.host),
                port: connection.port,
                login: masked(&connection.login),
                password: connection.password.as_ref().map(|_| MASK.into()),
                schema: masked(&connection.schema),
                extra,
                error: entry.as_ref().err().map(Fault::to_string),
            }
        });
        listed.collect()
    }

    /// The variables in force, by key.
    pub fn variables(&self) -> Vec<ListedVariable> {
        let snapshot = self.snapshot();
        let entries = in_force(&self.environment.variables, &snapshot.stored.variables);
        let listed = entries.into_iter().map(|(key, source, entry)| {
            let secret = secrets::is_sensitive(key);
            let value = if secret { MASK.into() } else { self.listed(entry.as_deref().unwrap_or_default()) };
            ListedVariable {
                key: key.clone(),
                source,
                value,
                secret,
                error: entry.as_ref().err().map(Fault::to_string),
            }
        });
        listed.collect()
    }

    /// A short secret is hidden by its place alone. Hiding a login that equals the password would give both away.
    fn listed(&self, text: &str) -> String {
        self.mask(&secrets::hide_in_text(text)).into_owned()
    }

    /// The stored connections with their secrets, as `airflow connections import` reads them.
    pub fn export_connections(&self) -> Result<JsonMap, Fault> {
        export(&self.snapshot().stored.connections, |connection| connection.to_json())
    }

    /// The stored variables with their secrets, as `airflow variables import` reads them.
    pub fn export_variables(&self) -> Result<JsonMap, Fault> {
        export(&self.snapshot().stored.variables, |value| value.as_str().into())
    }
}

fn export<T>(table: &Table<T>, to_json: impl Fn(&T) -> Value) -> Result<JsonMap, Fault> {
    table.iter().map(|(name, entry)| Ok((name.clone(), to_json(entry.as_ref().map_err(Fault::clone)?)))).collect()
}

fn in_force<'a, T>(environment: &'a Table<T>, stored: &'a Table<T>) -> Vec<(&'a String, Source, &'a Result<T, Fault>)> {
    let stored = stored.iter().filter(|(name, _)| in_environment(environment, name).is_none());
    let mut entries: Vec<_> = stored.map(|(name, entry)| (name, Source::Store, entry)).collect();
    entries.extend(environment.iter().map(|(name, entry)| (name, Source::Environment, entry)));
    entries.sort_by_key(|(name, ..)| *name);
    entries
}
