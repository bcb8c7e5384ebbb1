//! The kinds of object store, and how the addresses of their objects are written.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use crate::pattern::PatternError;

/// The longest key that a store takes.
const KEY_LENGTH: usize = 1_024;

/// A service that keeps objects in buckets. It is displayed as people call it, such as `S3`.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ObjectStore {
    /// Amazon S3, or a server with its API.
    #[default]
    S3,
    /// Google Cloud Storage.
    Gcs,
}

impl ObjectStore {
    /// Every store.
    pub const ALL: &'static [Self] = Self::VARIANTS;

    /// Returns the name that YAML keys, routes and metrics have for the store, such as `s3`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Returns the schemes that an address may have. Pitot writes the first.
    fn schemes(self) -> &'static [&'static str] {
        match self {
            Self::S3 => &["s3", "s3a", "s3n"],
            Self::Gcs => &["gs", "gcs"],
        }
    }

    /// Returns the address of an object. Watchers remember objects by it, so its form must never change.
    pub fn url(self, bucket: &str, key: &str) -> String {
        format!("{}://{bucket}/{key}", self.schemes()[0])
    }

    /// Splits an address into its bucket and its key, which may be empty. The key is taken as written: `#`, `?` and
    /// `%` are ordinary.
    ///
    /// Errors do not repeat the address, since a mistaken one may hold credentials.
    pub fn split_url(self, url: &str) -> Result<(&str, &str), PatternError> {
        let refuse = |defect: &str| PatternError::Address { store: self, defect: defect.to_owned() };
        let is_own = |scheme: &str| self.schemes().iter().any(|known| known.eq_ignore_ascii_case(scheme));
        let Some((_, rest)) = url.split_once("://").filter(|(scheme, _)| is_own(scheme)) else {
            return Err(refuse(&format!("does not start with {}", self.list_schemes())));
        };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.is_empty() {
            return Err(refuse("has no bucket"));
        }
        if !is_plain_name(bucket) {
            return Err(refuse("has a bucket name with more than letters, digits, '.', '-' and '_'"));
        }
        Ok((bucket, key))
    }

    /// Refuses a key that no object of this store can have.
    pub fn check_key(self, bucket: &str, key: &str) -> Result<(), PatternError> {
        if !(1..=KEY_LENGTH).contains(&key.len()) {
            let url = self.url(bucket, key);
            let bytes = key.len();
            return Err(PatternError::Key(format!("a key has 1 to {KEY_LENGTH} bytes, but that of {url} has {bytes}")));
        }
        Ok(())
    }

    fn list_schemes(self) -> String {
        let starts = Vec::from_iter(self.schemes().iter().map(|scheme| format!("{scheme}://")));
        match starts.split_last() {
            Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
            _ => starts.concat(),
        }
    }
}

fn is_plain_name(name: &str) -> bool {
    name.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-_".contains(letter))
}

impl fmt::Display for ObjectStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::S3 => "S3",
            Self::Gcs => "GCS",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::ObjectStore;

    #[test]
    fn an_address_keeps_its_key_as_written() {
        let split = |url| ObjectStore::S3.split_url(url);
        assert_eq!(split("s3://lake/a b/#1?x=%20"), Ok(("lake", "a b/#1?x=%20")));
        assert_eq!(split("s3a://lake//a"), Ok(("lake", "/a")));
        assert_eq!(split("S3N://lake"), Ok(("lake", "")));
        for url in ["lake/a", "https://lake/a", "s3:///a", "s3://lake-*/a", "s3n://id:hunter2@lake/a"] {
            assert!(!split(url).unwrap_err().to_string().contains("hunter2"), "{url}");
        }
    }
}
