//! Answers requests for variables and connections, and records which of them a DAG file was made from.

use std::sync::{Arc, PoisonError};

use pitot_bus::{Notice, Outage};
use pitot_connect::Fault;
use pitot_model::record::SecretKind;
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

    /// Never waits for the outside source of secrets. What that has not answered counts as unchanged.
    pub(crate) fn has_changed(&self, earlier: &SecretRead) -> bool {
        match self.vault.find_text_if_cached(earlier.kind, &earlier.key) {
            None => false,
            Some(Err(fault)) if fault.is_transient() => false,
            Some(found) => fingerprint(&found) != earlier.fingerprint,
        }
    }

    /// Waits for the outside source of secrets, and returns false if that does not answer.
    pub(crate) fn is_known_to_be_unchanged(&self, earlier: &SecretRead) -> bool {
        fingerprint(&self.vault.find_text_blocking(earlier.kind, &earlier.key)) == earlier.fingerprint
    }

    /// A task or trigger waits out an outage of the source of secrets. A file's load fails instead, because other files
    /// wait for their turn behind it.
    pub(super) async fn read_secret(&self, kind: SecretKind, key: String) -> Result<Value, Error> {
        let may_wait = self.secrets_read.is_none() && self.store().is_ok();
        let ends_the_search = |fault: &Fault| !(may_wait && fault.is_transient());
        let find = || self.vault.find_text(kind, &key);
        let found = Outage::retry_transient("read a secret for a Python task", ends_the_search, find).await;
        if let Some(all) = &self.secrets_read {
            let one = SecretRead { kind, key, fingerprint: fingerprint(&found) };
            let mut all = all.lock().unwrap_or_else(PoisonError::into_inner);
            if !all.contains(&one) {
                all.push(one);
            }
        }
        match (kind, found?) {
            (SecretKind::Connection, Some(json)) => serde_json::from_str(&json).map_err(Error::invalid),
            (_, text) => Ok(text.into()),
        }
    }

    /// A `value` of `None` deletes the variable. A file that is only being checked changes nothing.
    pub(super) async fn set_variable(&self, key: &str, value: Option<String>) -> Result<(), Error> {
        let Some((store, bus)) = &self.records else { return Ok(()) };
        check_name("the name of a variable", key, limits::NAME_BYTES).map_err(Error::invalid)?;
        let author = self.author().await?;
        match value.map(|value| [self.vault.seal_variable(key, &value)]) {
            Some([sealed]) if sealed.sealed.len() > limits::SECRET_BYTES => {
                let limit = limits::SECRET_BYTES;
                return Err(Error::Invalid(format!("the variable {key} is past the limit of {limit} bytes")));
            }
            Some(sealed) => {
                let stored = retry_transient(|| store.secrets()).await?;
                let changed = self.vault.changed_among(&sealed, &stored);
                if !changed.is_empty() {
                    retry_transient(|| store.put_secrets(&changed, &author)).await?;
                }
            }
            None => _ = retry_transient(|| store.delete_secret(SecretKind::Variable, key, &author)).await?,
        }
        // The task may read the variable back at once. A secret that cannot be decrypted has been logged before.
        _ = self.vault.load(retry_transient(|| store.secrets()).await?);
        bus.notify(Notice::SecretsChanged);
        Ok(())
    }
}

fn fingerprint(found: &Result<Option<String>, Fault>) -> String {
    digest([format!("{found:?}").as_str()])
}
