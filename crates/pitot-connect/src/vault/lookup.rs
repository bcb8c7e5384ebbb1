//! Finds a connection or variable by name: in the outside source, then in the environment, then in the store.
//!
//! A fault of the source ends the search, so a later place never stands in for it. A synchronous lookup
//! blocks its thread until the source answers. So code that many waits or tasks run at once uses the async methods, or a
//! [`Prefetch`](super::Prefetch).

use std::sync::Arc;

use pitot_model::JsonMap;
use pitot_model::record::{Lookup, SecretKind, UnreadableSecret};
use serde_json::Value;

use super::Vault;
use super::entries::in_environment;
use super::source::{Answer, Entry, SecretName};
use crate::{Connection, Fault};

impl Vault {
    /// Returns the connection in force under `id`, secrets included. An unknown id is a permanent fault.
    pub async fn fetch_connection(&self, id: &str) -> Result<Arc<Connection>, Fault> {
        let name = SecretName::new(SecretKind::Connection, id);
        let from_source = match &self.source {
            Some(source) => source.answer(&name).await,
            None => Ok(None),
        };
        self.required_connection(&name, from_source)
    }

    /// Returns a variable's value or a connection's JSON, for a task. The source's answer is at most a second old.
    pub async fn find_text(&self, kind: SecretKind, name: &str) -> Result<Option<String>, Fault> {
        let name = SecretName::new(kind, name);
        let from_source = match &self.source {
            Some(source) => source.recent_answer(&name).await,
            None => Ok(None),
        };
        self.text_in_force(&name, from_source)
    }

    /// Does what [`Self::find_text`] does, with any answer that is cached. Without one, it blocks this thread.
    pub fn find_text_blocking(&self, kind: SecretKind, name: &str) -> Result<Option<String>, Fault> {
        let name = SecretName::new(kind, name);
        self.text_in_force(&name, self.ask_source(&name))
    }

    /// Does what [`Self::find_text_blocking`] does, but returns `None` where that would block. A later call then has
    /// the answer.
    pub fn find_text_if_cached(&self, kind: SecretKind, name: &str) -> Option<Result<Option<String>, Fault>> {
        let name = SecretName::new(kind, name);
        let from_source = match &self.source {
            Some(source) => source.answer_if_cached(&name)?,
            None => Ok(None),
        };
        Some(self.text_in_force(&name, from_source))
    }

    /// Looks up a connection. Returns `None` if there is none, and an error if there may be one that cannot be read.
    pub fn find_connection(&self, id: &str) -> Option<Result<Arc<Connection>, Fault>> {
        let name = SecretName::new(SecretKind::Connection, id);
        self.in_force(&name, self.ask_source(&name)).map(|entry| entry.and_then(Entry::into_connection)).transpose()
    }

    /// Returns a connection as it was last known, without asking the source.
    pub(crate) fn last_known_connection(&self, id: &str) -> Option<Arc<Connection>> {
        let name = SecretName::new(SecretKind::Connection, id);
        let from_source = match &self.source {
            Some(source) => source.last_answer(&name)?,
            None => Ok(None),
        };
        self.in_force(&name, from_source).ok()??.into_connection()
    }

    pub(super) fn required_connection(&self, name: &SecretName, from_source: Answer) -> Result<Arc<Connection>, Fault> {
        self.in_force(name, from_source)?.and_then(Entry::into_connection).ok_or_else(|| {
            let id = &name.name;
            let variable = id.to_uppercase().replace(['-', '.'], "_");
            let in_source = self.source_label().map(|label| format!("to {label} or ")).unwrap_or_default();
            let advice = format!("add it {in_source}with `pitot connections`, or set PITOT_CONN_{variable}");
            Fault::permanent(format!("unknown connection {id:?}; {advice}"))
        })
    }

    pub(super) fn variable_for_template(
        &self,
        name: &SecretName,
        from_source: Answer,
    ) -> Option<Result<String, UnreadableSecret>> {
        self.text_in_force(name, from_source).map_err(|fault| UnreadableSecret(fault.message)).transpose()
    }

    pub(super) fn connection_for_template(
        &self,
        name: &SecretName,
        from_source: Answer,
    ) -> Option<Result<JsonMap, UnreadableSecret>> {
        let connection = match self.noted(name, from_source) {
            Ok(entry) => entry?.into_connection()?,
            Err(fault) => return Some(Err(UnreadableSecret(fault.message))),
        };
        let Value::Object(mut fields) = connection.to_json() else { return None };
        fields.insert("conn_id".into(), Value::from(&*name.name));
        fields.insert("uri".into(), connection.uri().into());
        fields.insert("extra_dejson".into(), connection.extra.clone().into());
        Some(Ok(fields))
    }

    fn ask_source(&self, name: &SecretName) -> Answer {
        self.source.as_ref().map_or(Ok(None), |source| source.answer_blocking(name))
    }

    fn text_in_force(&self, name: &SecretName, from_source: Answer) -> Result<Option<String>, Fault> {
        Ok(self.noted(name, from_source)?.map(|entry| entry.text()))
    }

    /// Returns the entry in force, and makes this handle mask its short secrets.
    fn noted(&self, name: &SecretName, from_source: Answer) -> Answer {
        let entry = self.in_force(name, from_source)?;
        if let Some(entry) = &entry {
            self.note_short(|found| entry.find_secrets(name, found));
        }
        Ok(entry)
    }

    /// Returns the source's answer, unless that is that it has no such entry.
    fn in_force(&self, name: &SecretName, from_source: Answer) -> Answer {
        if !matches!(from_source, Ok(None)) {
            return from_source;
        }
        let key = &*name.name;
        let snapshot = self.snapshot();
        let found = match name.kind {
            SecretKind::Connection => in_environment(&self.environment.connections, key)
                .or_else(|| snapshot.stored.connections.get(key))
                .map(|connection| connection.clone().map(Entry::Connection)),
            SecretKind::Variable => in_environment(&self.environment.variables, key)
                .or_else(|| snapshot.stored.variables.get(key))
                .map(|value| value.clone().map(Entry::Variable)),
        };
        found.transpose()
    }
}

impl Lookup for Vault {
    fn variable(&self, key: &str) -> Option<Result<String, UnreadableSecret>> {
        let name = SecretName::new(SecretKind::Variable, key);
        self.variable_for_template(&name, self.ask_source(&name))
    }

    fn connection(&self, id: &str) -> Option<Result<JsonMap, UnreadableSecret>> {
        let name = SecretName::new(SecretKind::Connection, id);
        self.connection_for_template(&name, self.ask_source(&name))
    }
}
