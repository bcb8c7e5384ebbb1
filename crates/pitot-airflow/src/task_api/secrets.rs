//! Variables and connections, and which of them a file was made from.

use std::sync::{Arc, PoisonError};

use pitot_bus::Notice;
use pitot_model::record::{Lookup, SecretKind};
use pitot_model::text::check_name;
use pitot_model::{digest, limits};
use serde_json::Value;

use super::{TaskApi, retry_transient};

/// A variable or connection as it was when it was asked for.
#[derive(Clone, PartialEq)]
pub(crate) struct Consulted {
    pub kind: SecretKind,
    key: String,
    fingerprint: String,
}

impl TaskApi {
    /// A desk that notes what is asked of it.
    pub(crate) fn noting(&self) -> Self {
        Self { vault: self.vault.noting(), consulted: Some(Arc::default()), ..self.clone() }
    }

    pub(crate) fn consulted(&self) -> Vec<Consulted> {
        self.consulted.iter().flat_map(|all| all.lock().unwrap_or_else(PoisonError::into_inner).clone()).collect()
    }

    pub(crate) fn has_changed(&self, earlier: &Consulted) -> bool {
        fingerprint(&self.look_up(earlier.kind, &earlier.key)) != earlier.fingerprint
    }

    pub(super) fn consult(&self, kind: SecretKind, key: String) -> Result<Value, String> {
        let found = self.look_up(kind, &key);
        if let Some(all) = &self.consulted {
            let one = Consulted { kind, key, fingerprint: fingerprint(&found) };
            let mut all = all.lock().unwrap_or_else(PoisonError::into_inner);
            if !all.contains(&one) {
                all.push(one);
            }
        }
        found
    }

    fn look_up(&self, kind: SecretKind, key: &str) -> Result<Value, String> {
        Ok(match kind {
            SecretKind::Variable => self.vault.variable(key).transpose()?.into(),
            SecretKind::Connection => {
                self.vault.note_connection(key);
                let found = self.vault.find_connection(key).transpose().map_err(|fault| fault.message)?;
                found.map(|connection| connection.to_json()).into()
            }
        })
    }

    /// `None` deletes. A file that is only being checked changes nothing.
    pub(super) async fn set_variable(&self, key: &str, value: Option<String>) -> Result<(), String> {
        let Some((store, bus)) = &self.records else { return Ok(()) };
        check_name("the name of a variable", key, limits::NAME_BYTES)?;
        match value.map(|value| [self.vault.seal_variable(key, &value)]) {
            Some([sealed]) if sealed.sealed.len() > limits::SECRET_BYTES => {
                return Err(format!("the variable {key} is past the limit of {} bytes", limits::SECRET_BYTES));
            }
            Some(sealed) => retry_transient(|| store.put_secrets(&sealed)).await?,
            None => _ = retry_transient(|| store.delete_secret(SecretKind::Variable, key)).await?,
        }
        // The task may read it back at once. Whatever cannot be opened has been logged before.
        _ = self.vault.load(retry_transient(|| store.secrets()).await?);
        bus.notify(Notice::SecretsChanged);
        Ok(())
    }
}

fn fingerprint(found: &Result<Value, String>) -> String {
    digest([format!("{found:?}").as_str()])
}
