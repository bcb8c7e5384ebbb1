//! The types that all of Pitot shares: definitions, records, timetables, key patterns, and the messages between roles.
//!
//! This crate must not know how anything is scheduled, stored or sent, and depends on no other crate of Pitot. It is
//! synchronous and does no I/O, apart from reading the clock in [`time`].

#![warn(missing_docs)]

pub mod cluster;
pub mod definition;
mod ids;
pub mod json;
pub mod limits;
mod object_store;
mod packed;
pub mod partition;
pub mod pattern;
pub mod record;
pub mod rollup;
pub mod scheduling;
pub mod sealed;
mod shared;
pub mod text;
pub mod time;
pub mod timetable;

use std::sync::Arc;

pub use ids::{DagId, DatasetName, RunId, WorkerId};
pub use object_store::{AzureHost, ObjectStore};
pub use packed::PackedMap;
pub use shared::{Opened, Shared};

/// An identifier that many records share, so that a copy costs no allocation.
pub type Name = Arc<str>;

/// A JSON object that keeps the order of its keys.
pub type JsonMap = serde_json::Map<String, serde_json::Value>;

/// A stable 128-bit digest of `parts`, in hex. Stored identities are made of it, so it must never change.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    use sha2::Digest;
    let mut hasher = sha2::Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hasher.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_digest_tells_part_boundaries_apart() {
        assert_ne!(super::digest(["ab", "c"]), super::digest(["a", "bc"]));
        assert_eq!(super::digest([]), "e3b0c44298fc1c149afbf4c8996fb924");
    }
}
