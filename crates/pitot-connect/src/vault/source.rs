//! An outside source of connections and variables, which is asked for each by name.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use pitot_model::record::SecretKind;

use super::source_cache::SourceCache;
use super::{Vault, secrets};
use crate::{Connection, Fault};

/// A place outside this process that has connections and variables. Its futures run on a thread of their own.
pub trait SecretSource: Send + Sync + 'static {
    /// Returns a variable's value, or a connection as a URI or JSON. `None` means that the source has no such entry.
    /// A transient fault means an outage.
    fn fetch<'a>(&'a self, kind: SecretKind, name: &'a str) -> BoxFuture<'a, Result<Option<String>, Fault>>;

    /// Names the source in messages.
    fn label(&self) -> &'static str {
        "the source of secrets"
    }

    /// Returns how long a lookup waits for an answer. With `None`, it waits for as long as [`Self::fetch`] takes.
    fn timeout(&self) -> Option<Duration> {
        Some(Duration::from_secs(10))
    }

    /// Does what the source needs between requests, such as renewing a token. It is called once.
    fn maintain(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// The name of a connection or variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SecretName {
    pub(super) kind: SecretKind,
    pub(super) name: Box<str>,
}

impl SecretName {
    /// Drops the space around `name`.
    pub fn new(kind: SecretKind, name: &str) -> Self {
        Self { kind, name: name.trim().into() }
    }
}

impl fmt::Display for SecretName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the {} {:?}", self.kind, self.name)
    }
}

/// What the source had under a name when a template read it. See [`Vault::is_outdated`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SecretVersion {
    name: SecretName,
    /// A hash of the entry's text. `None` means that the source had no such entry.
    hash: Option<u64>,
}

impl SecretVersion {
    pub(super) fn new(name: &SecretName, entry: Option<&Entry>) -> Self {
        let hash = entry.map(|entry| BuildHasherDefault::<DefaultHasher>::new().hash_one(entry.text()));
        Self { name: name.clone(), hash }
    }
}

/// A connection, or a variable's value.
#[derive(Clone)]
pub(super) enum Entry {
    Connection(Arc<Connection>),
    Variable(String),
}

/// The result of a lookup. `Ok(None)` means that there is no such entry.
pub(super) type Answer = Result<Option<Entry>, Fault>;

impl Entry {
    /// Reads the text that a source has given, and adds the secrets in it to `found`.
    pub fn parse(name: &SecretName, text: String, found: &mut Vec<String>) -> Result<Self, Fault> {
        let entry = match name.kind {
            SecretKind::Connection => Self::Connection(Arc::new(Connection::parse(&name.name, &text)?)),
            SecretKind::Variable => Self::Variable(text),
        };
        entry.find_secrets(name, found);
        Ok(entry)
    }

    pub fn find_secrets(&self, name: &SecretName, found: &mut Vec<String>) {
        match self {
            Self::Connection(connection) => secrets::of_connection(connection, found),
            Self::Variable(value) => secrets::of_variable(&name.name, value, found),
        }
    }

    /// Returns the text that [`Self::parse`] reads.
    pub fn text(&self) -> String {
        match self {
            Self::Connection(connection) => connection.to_json().to_string(),
            Self::Variable(value) => value.clone(),
        }
    }

    pub fn into_connection(self) -> Option<Arc<Connection>> {
        match self {
            Self::Connection(connection) => Some(connection),
            Self::Variable(_) => None,
        }
    }
}

impl Vault {
    /// Makes every lookup ask `source` first. An answer is kept for `cache_for`, also if it is that there is no entry.
    pub fn with_source(self, source: impl SecretSource, cache_for: Duration) -> Self {
        Self { source: Some(SourceCache::start(Arc::new(source), cache_for, self.snapshot.clone())), ..self }
    }

    /// Returns the name of the outside source for a message, or `None` if there is no source.
    pub fn source_label(&self) -> Option<&'static str> {
        self.source.as_ref().map(|source| source.label())
    }

    /// Drops what the source has said about one name, so that the next lookup asks again.
    pub fn forget(&self, kind: SecretKind, name: &str) {
        if let Some(source) = &self.source {
            source.forget(&SecretName::new(kind, name));
        }
    }

    /// Makes the next lookups ask the source again, unless it has only just answered. Call it when a service refuses
    /// credentials, which may have been rotated.
    pub fn expire_answers(&self) {
        if let Some(source) = &self.source {
            source.expire_answers();
        }
    }

    /// Returns whether the source has an entry under that name which differs from `version`. It does not wait: an
    /// answer that has expired is asked for, and counts in a later call.
    pub fn is_outdated(&self, version: &SecretVersion) -> bool {
        match self.source.as_ref().and_then(|source| source.answer_if_cached(&version.name)) {
            Some(Ok(Some(entry))) => SecretVersion::new(&version.name, Some(&entry)) != *version,
            _ => false,
        }
    }

    /// Returns whether the source has an entry, which then takes precedence. Without a source the answer is no.
    pub async fn is_in_source(&self, name: &SecretName) -> Result<bool, Fault> {
        let Some(source) = &self.source else { return Ok(false) };
        Ok(source.recent_answer(name).await?.is_some())
    }

    /// Waits until a lookup of `name` needs no request. Fails only during an outage of the source.
    pub async fn prefetch(&self, name: &SecretName) -> Result<(), Fault> {
        let Some(source) = &self.source else { return Ok(()) };
        source.answer(name).await.err().filter(Fault::is_transient).map_or(Ok(()), Err)
    }
}
