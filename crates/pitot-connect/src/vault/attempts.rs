//! What the vault does for an attempt that runs in a pod, which has no secret key: it makes the attempt's token, and
//! tells the other side which parts of the data that they exchange are secret.

use std::cell::RefCell;
use std::collections::BTreeSet;

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use pitot_model::record::Attempt;
use pitot_model::sealed;
use serde_json::Value;

use super::{Vault, each_scalar};

const TOKEN_PREFIX: &str = "pitot_attempt_";

impl Vault {
    /// Returns the token that opens the task API for one attempt in the store of `installation`. The token holds the
    /// attempt's name and a signature, so nothing needs to be stored for it.
    pub fn attempt_token(&self, installation: &str, attempt: Attempt) -> String {
        let Attempt { run, instance_index, serial } = attempt;
        let name = format!("{run}.{instance_index}.{serial}");
        // The signing key is derived, so that no key serves two purposes.
        let key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.key.encode().as_bytes()), b"attempts");
        let signed = format!("{installation}/{name}");
        let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_ref()), signed.as_bytes());
        format!("{TOKEN_PREFIX}{name}.{}", URL_SAFE_NO_PAD.encode(signature))
    }

    /// Returns the attempt that a token names, if [`Self::attempt_token`] made it with this key and `installation`.
    pub fn attempt_of_token(&self, installation: &str, token: &str) -> Option<Attempt> {
        let mut parts = token.strip_prefix(TOKEN_PREFIX)?.split('.');
        let run = parts.next()?.parse().ok()?;
        let instance_index = parts.next()?.parse().ok()?;
        let serial = parts.next()?.parse().ok()?;
        let attempt = Attempt { run, instance_index, serial };
        let expected = self.attempt_token(installation, attempt);
        aws_lc_rs::constant_time::verify_slices_are_equal(token.as_bytes(), expected.as_bytes()).ok()?;
        Some(attempt)
    }

    /// Returns the secrets that `value` holds in the clear. The value is not changed.
    pub fn secrets_in(&self, value: &mut Value) -> Vec<String> {
        let found = RefCell::new(BTreeSet::new());
        for masker in self.maskers() {
            sealed::edit_texts(value, &mut |text| {
                masker.replace(text, |secret| {
                    found.borrow_mut().insert(secret.to_owned());
                    String::new()
                });
                None
            });
            each_scalar(value, &mut |scalar| {
                if scalar.is_number() && masker.is_secret(&scalar.to_string()) {
                    found.borrow_mut().insert(scalar.to_string());
                }
            });
        }
        found.into_inner().into_iter().collect()
    }

    /// Makes a handle from [`Self::noting`] mask and seal the secrets that another vault has found with
    /// [`Self::secrets_in`].
    pub fn note_secrets(&self, mut secrets: Vec<String>) {
        let maskers = self.maskers();
        secrets.retain(|secret| !secret.is_empty() && !maskers.iter().any(|masker| masker.is_secret(secret)));
        self.note(secrets);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::SecretKey;

    fn vault(own_secrets: &[&str]) -> Vault {
        Vault::new(SecretKey::generate(), std::iter::empty(), own_secrets.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn a_token_names_one_attempt_of_one_installation() {
        let signer = vault(&[]);
        let attempt = Attempt { run: 7, instance_index: 2, serial: 3 };
        let token = signer.attempt_token("here", attempt);
        assert_eq!(signer.attempt_of_token("here", &token), Some(attempt));

        assert_eq!(signer.attempt_of_token("elsewhere", &token), None);
        assert_eq!(vault(&[]).attempt_of_token("here", &token), None);
        for changed in [token.replace("7.2.3.", "7.2.4."), format!("{token}."), token[..token.len() - 1].to_owned()] {
            assert_eq!(signer.attempt_of_token("here", &changed), None, "{changed}");
        }
    }

    #[test]
    fn the_receiver_of_data_learns_only_the_secrets_in_it() {
        let sender = vault(&["first-secret-1", "second-secret-2", "123456789012"]);
        let secrets = sender.secrets_in(&mut json!({"text": "a first-secret-1 b", "number": 123_456_789_012_u64}));
        assert_eq!(secrets, ["123456789012", "first-secret-1"]);

        let receiver = vault(&[]).noting();
        receiver.note_secrets(secrets);
        assert_eq!(receiver.mask("first-secret-1 second-secret-2"), "*** second-secret-2");
    }
}
