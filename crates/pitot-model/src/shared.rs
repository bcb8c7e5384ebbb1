//! Stored data that many tasks read. They share one copy of it, and one copy with its secrets decrypted.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A value that never changes. A clone costs the same whatever the value's size.
pub struct Shared<T>(Arc<Inner<T>>);

struct Inner<T> {
    value: T,
    opened: OnceLock<Option<Opened<T>>>,
}

/// What the vault has made of a shared value that holds sealed secrets.
pub struct Opened<T> {
    /// The value with its secrets in the clear.
    pub value: Shared<T>,
    /// The secrets that each of its readers must mask.
    pub secrets: BTreeSet<String>,
}

impl<T> Shared<T> {
    /// Returns where the vault keeps its result, so that it goes through the value only once. A result of `None` means
    /// that the value holds no secret.
    pub fn opened(&self) -> &OnceLock<Option<Opened<T>>> {
        &self.0.opened
    }

    /// Whether a clone of this value exists.
    pub fn has_clones(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}

impl<T> From<T> for Shared<T> {
    fn from(value: T) -> Self {
        Self(Arc::new(Inner { value, opened: OnceLock::new() }))
    }
}

impl<T: Default> Default for Shared<T> {
    fn default() -> Self {
        Self::from(T::default())
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0.value, out)
    }
}

impl<T: Serialize> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.value.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Shared<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::from)
    }
}
