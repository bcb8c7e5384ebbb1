//! Answers requests for variables and connections, and records which of them a DAG file was made from.

use std::sync::{Arc, PoisonError};

use pitot_bus::Notice;
use pitot_model::record::{Lookup, SecretKind};
use pitot_model::text::check_name;
use pitot_model::{digest, limits};
use serde_json::Value;

use super::{TaskApi, retry_transient};
use crate::Error;

/// A variable or connection that Python has asked for, with a digest of the answer that it got.
#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct SecretRead {
    pub kind: SecretKind,
    key: String,
    fingerprint: String,
}

impl TaskApi {
    /// Returns a copy that records which variables and connections it is asked for.
    pub(crate) fn recording_reads(&self) -> Self {
        Self { vault: self.vault.noting(), secrets_read: Some(Arc::default()), ..self.clone() }
    }

    pub(crate) fn secrets_read(&self) -> Vec<SecretRead> {
        self.secrets_read.iter().flat_map(|all| all.lock().unwrap_or_else(PoisonError::into_inner).clone()).collect()
    }

    pub(crate) fn has_changed(&self, earlier: &SecretRead) -> bool {
        fingerprint(&self.look_up(earlier.kind, &earlier.key)) != earlier.fingerprint
    }

    pub(super) fn read_secret(&self, kind: SecretKind, key: String) -> Result<Value, Error> {
        let found = self.look_up(kind, &key);
        if let Some(all) = &self.secrets_read {
            let one = SecretRead { kind, key, fingerprint: fingerprint(&found) };
            let mut all = all.lock().unwrap_or_else(PoisonError::into_inner);
            if !all.contains(&one) {
                all.push(one);
            }
        }
        found
    }

    fn look_up(&self, kind: SecretKind, key: &str) -> Result<Value, Error> {
        Ok(match kind {
            SecretKind::Variable => self.vault.variable(key).transpose().map_err(Error::invalid)?.into(),
            SecretKind::Connection => {
                self.vault.note_connection(key);
                let found = self.vault.find_connection(key).transpose()?;
                found.map(|connection| connection.to_json()).into()
            }
        })
    }

    /// A `value` of `None` deletes the variable. A file that is only being checked changes nothing.
    pub(super) async fn set_variable(&self, key: &str, value: Option<String>) -> Result<(), Error> {
        let Some((store, bus)) = &self.records else { return Ok(()) };
        check_name("the name of a variable", key, limits::NAME_BYTES).map_err(Error::invalid)?;
        match value.map(|value| [self.vault.seal_variable(key, &value)]) {
            Some([sealed]) if sealed.sealed.len() > limits::SECRET_BYTES => {
                let limit = limits::SECRET_BYTES;
                return Err(Error::Invalid(format!("the variable {key} is past the limit of {limit} bytes")));
            }
            Some(sealed) => retry_transient(|| store.put_secrets(&sealed)).await?,
            None => _ = retry_transient(|| store.delete_secret(SecretKind::Variable, key)).await?,
        }
        // The task may read the variable back at once. A secret that cannot be decrypted has been logged before.
        _ = self.vault.load(retry_transient(|| store.secrets()).await?);
        bus.notify(Notice::SecretsChanged);
        Ok(())
    }
}

fn fingerprint(found: &Result<Value, Error>) -> String {
    digest([format!("{found:?}").as_str()])
}
