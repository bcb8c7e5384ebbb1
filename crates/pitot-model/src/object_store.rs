//! The kinds of object store, and how the addresses of their objects are written.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use crate::definition::Match;
use crate::pattern::{self, PatternError};
use crate::text::{self, Piece};

/// The longest key that a store takes.
const KEY_LENGTH: usize = 1_024;
/// The domains of Azure's clouds. An address can name no other host, so it cannot lead a token astray.
const AZURE_DOMAINS: [&str; 3] = ["core.windows.net", "core.usgovcloudapi.net", "core.chinacloudapi.cn"];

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
    /// Azure Blob Storage, whose buckets are called containers.
    Azure,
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
            Self::Azure => &["az", "azure", "wasb", "wasbs", "abfs", "abfss"],
        }
    }

    /// Returns the address of an object. Watchers remember objects by it, so its form must never change.
    pub fn url(self, bucket: &str, key: &str) -> String {
        format!("{}://{bucket}/{key}", self.schemes()[0])
    }

    /// Returns an address that shows people the form, such as `s3://bucket/key`.
    pub(crate) fn example_url(self) -> String {
        self.url(if self == Self::Azure { "container" } else { "bucket" }, "key")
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
        match self {
            _ if self.is_bucket(bucket) => Ok((bucket, key)),
            Self::Azure => Err(refuse("has neither a container's name nor container@account.dfs.core.windows.net")),
            _ => Err(refuse("has a bucket name with more than letters, digits, '.', '-' and '_'")),
        }
    }

    /// Splits a rendered address into its bucket and the source of its key's pattern. Outside text may supply any part
    /// of the address, but in the key it matches only itself.
    pub fn split_rendered(self, pieces: &[Piece], matching: Match) -> Result<(String, String), PatternError> {
        let url = text::join(pieces, str::to_owned);
        let (bucket, key) = self.split_url(&url)?;
        let mut before_key = url.len() - key.len();
        let mut source = String::new();
        for piece in pieces {
            let (skipped, in_key) = piece.text().split_at(before_key.min(piece.text().len()));
            before_key -= skipped.len();
            match piece {
                Piece::Own(_) => source += in_key,
                Piece::Outside { .. } => source += &pattern::escape(in_key, matching),
            }
        }
        Ok((bucket.to_owned(), source))
    }

    /// Returns whether an address may have this text as its bucket. On Azure, `@` and an [`AzureHost`] may follow the
    /// container's name.
    pub fn is_bucket(self, text: &str) -> bool {
        let consists_of = |name: &str, marks: &str| {
            !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || marks.contains(letter))
        };
        match (self, text.split_once('@')) {
            (Self::Azure, Some((container, host))) => consists_of(container, "-$") && AzureHost::parse(host).is_some(),
            (Self::Azure, None) => consists_of(text, "-$"),
            _ => consists_of(text, ".-_"),
        }
    }

    /// Returns a bucket's name without the account that an Azure address may add to it.
    pub fn bare_bucket(bucket: &str) -> &str {
        bucket.split_once('@').map_or(bucket, |(name, _)| name)
    }

    /// Refuses a key that no object of this store can have.
    pub fn check_key(self, bucket: &str, key: &str) -> Result<(), PatternError> {
        let (length, unit) =
            if self == Self::Azure { (key.chars().count(), "characters") } else { (key.len(), "bytes") };
        let url = || self.url(bucket, key);
        if !(1..=KEY_LENGTH).contains(&length) {
            return Err(PatternError::Key(format!(
                "a key has 1 to {KEY_LENGTH} {unit}, but that of {} has {length}",
                url()
            )));
        }
        // Azure has the key in a URL's path, where such a key would name another blob.
        if self == Self::Azure && (key.contains('\\') || key.split('/').any(|name| matches!(name, "." | ".."))) {
            return Err(PatternError::Key(format!("{} has a backslash, or . or .. between slashes", url())));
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

/// The host of an Azure storage account, such as `sales.dfs.core.windows.net`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AzureHost<'a> {
    /// The account's name, such as `sales`.
    pub account: &'a str,
    /// The domain of its cloud, such as `core.windows.net`.
    pub domain: &'a str,
}

impl<'a> AzureHost<'a> {
    /// Reads the host of an account's Blob or Data Lake service.
    pub fn parse(host: &'a str) -> Option<Self> {
        let (account, rest) = host.split_once('.')?;
        let domain = rest.strip_prefix("blob.").or_else(|| rest.strip_prefix("dfs."))?;
        let is_name = !account.is_empty() && account.chars().all(|letter| letter.is_ascii_alphanumeric());
        (is_name && AZURE_DOMAINS.contains(&domain)).then_some(Self { account, domain })
    }
}

impl fmt::Display for ObjectStore {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::S3 => "S3",
            Self::Gcs => "GCS",
            Self::Azure => "Azure",
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::ObjectStore;
    use crate::definition::Match;
    use crate::pattern::KeyPattern;
    use crate::text::Piece;

    #[test]
    fn outside_text_may_name_the_bucket_and_matches_only_itself_in_the_key() {
        let outside = Piece::Outside { text: "my-lake.eu/a*[1]".into(), value: Value::Null };
        for (matching, rest) in [(Match::Glob, "/*.csv"), (Match::Regex, r"/.*\.csv")] {
            let pieces = [Piece::Own("s3://".into()), outside.clone(), Piece::Own(rest.into())];
            let (bucket, source) = ObjectStore::S3.split_rendered(&pieces, matching).unwrap();
            assert_eq!(bucket, "my-lake.eu");
            let pattern = KeyPattern::new(&source, matching).unwrap();
            assert!(pattern.matches("a*[1]/x.csv") && !pattern.matches("aa1/x.csv"));
        }
    }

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

    #[test]
    fn an_azure_address_may_name_an_account_and_no_other_host() {
        let split = |url| ObjectStore::Azure.split_url(url);
        assert_eq!(split("az://$web/a@b"), Ok(("$web", "a@b")));
        assert_eq!(split("abfss://lake@sales.dfs.core.windows.net/a"), Ok(("lake@sales.dfs.core.windows.net", "a")));
        for url in ["az://../a", "wasbs://lake@sales.blob.example.com/a", "az://lake@a?.blob.core.windows.net/a"] {
            assert!(split(url).unwrap_err().to_string().ends_with("az://container/key"), "{url}");
        }
    }
}
