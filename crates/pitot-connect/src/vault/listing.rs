//! What the API shows of connections and variables.

use pitot_model::JsonMap;
use pitot_model::record::{DefinedIn, ListedConnection, ListedVariable, SecretKind};
use pitot_model::sealed::MASK;
use serde_json::Value;

use super::entries::{Table, in_environment};
use super::{Vault, secrets};
use crate::{Connection, Fault};

impl Vault {
    /// Returns the connections in force, sorted by id, with their secrets masked.
    pub fn connections(&self) -> Vec<ListedConnection> {
        let snapshot = self.snapshot();
        let blank = Connection::default();
        let entries = in_force(&self.environment.connections, &snapshot.stored.connections);
        let listed = entries.into_iter().map(|(id, source, entry)| {
            let connection = self.masked_connection(entry.as_deref().unwrap_or(&blank));
            ListedConnection {
                id: id.clone(),
                source,
                conn_type: connection.conn_type,
                description: connection.description,
                host: connection.host,
                port: connection.port,
                login: connection.login,
                password: connection.password,
                schema: connection.schema,
                extra: Value::Object(connection.extra),
                version: snapshot.stored.version(SecretKind::Connection, id).filter(|_| source == DefinedIn::Store),
                error: entry.as_ref().err().map(Fault::to_string),
            }
        });
        listed.collect()
    }

    /// Returns the variables in force, sorted by key, with their secrets masked.
    pub fn variables(&self) -> Vec<ListedVariable> {
        let snapshot = self.snapshot();
        let entries = in_force(&self.environment.variables, &snapshot.stored.variables);
        let listed = entries.into_iter().map(|(key, source, entry)| ListedVariable {
            key: key.clone(),
            source,
            value: self.masked_variable(key, entry.as_deref().unwrap_or_default()),
            secret: secrets::is_sensitive(key),
            version: snapshot.stored.version(SecretKind::Variable, key).filter(|_| source == DefinedIn::Store),
            error: entry.as_ref().err().map(Fault::to_string),
        });
        listed.collect()
    }

    pub(super) fn masked_connection(&self, connection: &Connection) -> Connection {
        let masked = |field: &Option<String>| field.as_deref().map(|text| self.listed(text));
        let mut extra = Value::Object(connection.extra.clone());
        secrets::hide_sensitive(&mut extra);
        self.mask_json(&mut extra);
        Connection {
            description: masked(&connection.description),
            host: masked(&connection.host),
            login: masked(&connection.login),
            password: connection.password.as_ref().map(|_| MASK.into()),
            schema: masked(&connection.schema),
            extra: extra.as_object().cloned().unwrap_or_default(),
            ..connection.clone()
        }
    }

    pub(super) fn masked_variable(&self, key: &str, value: &str) -> String {
        if secrets::is_sensitive(key) { MASK.into() } else { self.listed(value) }
    }

    /// Masks a field for a listing. A short secret is hidden only where its position marks it as one, because hiding a
    /// login that equals the password would reveal both.
    fn listed(&self, text: &str) -> String {
        self.mask(&secrets::hide_in_text(text)).into_owned()
    }

    /// Returns the stored connections with their secrets, as `airflow connections import` reads them.
    pub fn export_connections(&self) -> Result<JsonMap, Fault> {
        export(&self.snapshot().stored.connections, |connection| connection.to_json())
    }

    /// Returns the stored variables with their secrets, as `airflow variables import` reads them.
    pub fn export_variables(&self) -> Result<JsonMap, Fault> {
        export(&self.snapshot().stored.variables, |value| value.as_str().into())
    }
}

fn export<T>(table: &Table<T>, to_json: impl Fn(&T) -> Value) -> Result<JsonMap, Fault> {
    table.iter().map(|(name, entry)| Ok((name.clone(), to_json(entry.as_ref().map_err(Fault::clone)?)))).collect()
}

fn in_force<'a, T>(
    environment: &'a Table<T>,
    stored: &'a Table<T>,
) -> Vec<(&'a String, DefinedIn, &'a Result<T, Fault>)> {
    let stored = stored.iter().filter(|(name, _)| in_environment(environment, name).is_none());
    let mut entries: Vec<_> = stored.map(|(name, entry)| (name, DefinedIn::Store, entry)).collect();
    entries.extend(environment.iter().map(|(name, entry)| (name, DefinedIn::Environment, entry)));
    entries.sort_by_key(|(name, ..)| *name);
    entries
}
