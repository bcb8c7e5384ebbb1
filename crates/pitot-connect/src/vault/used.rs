//! The short secrets that one run, or one client, has used. They are masked for that user alone.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use pitot_model::definition::Task;
use serde_json::{Value, json};

use super::mask::{Masker, is_short, searched_parts};
use super::{Vault, secrets};
use crate::{Connection, lock};

#[derive(Clone, Default)]
pub(super) struct Used {
    secrets: BTreeSet<String>,
    pub masker: Option<Arc<Masker>>,
}

impl Vault {
    /// Returns a handle on the same vault that notes the secrets which are read through it, and masks the short ones
    /// too. It begins with those that this handle has noted.
    pub fn noting(&self) -> Arc<Self> {
        let used = self.used.as_ref().map(|used| lock(used).clone()).unwrap_or_default();
        Arc::new(Self {
            key: self.key.clone(),
            environment: self.environment.clone(),
            own_secrets: self.own_secrets.clone(),
            snapshot: self.snapshot.clone(),
            source: self.source.clone(),
            used: Some(Mutex::new(used)),
        })
    }

    /// Returns a noting handle for a run, which begins with what [`Self::used_secrets`] returned in its earlier tasks.
    pub fn for_run(&self, used: &[String]) -> Arc<Self> {
        let vault = self.noting();
        vault.note(used.iter().filter_map(|sealed| self.key.open_text(sealed)));
        vault
    }

    /// Returns a noting handle for the client of a connection, whose service may quote the password.
    pub(crate) fn for_connection(&self, connection: &Connection) -> Arc<Self> {
        let vault = self.noting();
        vault.note_short(|found| secrets::of_connection(connection, found));
        vault
    }

    /// Returns the secrets that this handle has noted, encrypted.
    pub fn used_secrets(&self) -> Vec<String> {
        let Some(used) = &self.used else { return Vec::new() };
        lock(used).secrets.iter().map(|secret| self.key.seal_text(secret)).collect()
    }

    /// Returns whether any secret is too short to be masked everywhere. If none is, nobody needs to know what a run has
    /// used. An outside source may have given such a secret to another process, so with a source the answer is yes.
    pub fn has_short_secrets(&self) -> bool {
        if self.source.is_some() {
            return true;
        }
        let snapshot = self.snapshot();
        *snapshot.has_short.get_or_init(|| self.secrets(&snapshot).flat_map(searched_parts).any(is_short))
    }

    /// Notes the connections that a task names, and the inherited secrets such as `PGPASSWORD` that it mentions.
    pub fn note_task(&self, task: &Task) {
        if self.has_short_secrets() {
            self.note_settings(&json!(task.action));
        }
    }

    /// Makes this handle mask the connection's short secrets. An unknown or unreadable connection is ignored, and so is
    /// one that the source has not given yet.
    pub fn note_connection(&self, id: &str) {
        if let Some(connection) = self.last_known_connection(id) {
            self.note_short(|found| secrets::of_connection(&connection, found));
        }
    }

    fn note_settings(&self, settings: &Value) {
        match settings {
            Value::String(text) => {
                let mentioned = self.environment.inherited.iter().filter(|(name, _)| text.contains(name.as_str()));
                self.note_short(|found| found.extend(mentioned.map(|(_, value)| value.clone())));
            }
            Value::Array(items) => items.iter().for_each(|item| self.note_settings(item)),
            Value::Object(map) => {
                if let Some(id) = map.get("conn").and_then(Value::as_str) {
                    self.note_connection(id);
                }
                map.values().for_each(|item| self.note_settings(item));
            }
            _ => {}
        }
    }

    pub(super) fn note_short(&self, find: impl FnOnce(&mut Vec<String>)) {
        if self.used.is_some() && self.has_short_secrets() {
            let mut found = Vec::new();
            find(&mut found);
            self.note(
                found.iter().flat_map(|secret| searched_parts(secret)).filter(|part| is_short(part)).map(str::to_owned),
            );
        }
    }

    pub(super) fn note(&self, secrets: impl IntoIterator<Item = String>) {
        let Some(used) = &self.used else { return };
        let mut used = lock(used);
        let known = used.secrets.len();
        used.secrets.extend(secrets);
        if used.secrets.len() > known {
            let masker = Masker::new(used.secrets.iter().map(String::as_str));
            used.masker = masker.map(Arc::new);
        }
    }
}
