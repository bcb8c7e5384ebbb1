//! A wait's `newer_than`. An object can arrive with a date from before its arrival: S3 dates a multipart upload by its
//! start, and a file keeps its date when it is moved. So an object also counts if the wait has seen it appear.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;

use pitot_model::time::Time;

use crate::poller::topic;

/// Bounds the memory of a wait that matches a great many old objects.
const REMEMBERED: usize = 10_000;

/// One version of one object: the second of its date, then a hash of its key and version.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(i64, u64);

impl Version {
    pub fn new(modified: Time, key: &str, version: &str) -> Self {
        Self(modified.timestamp(), topic((key, version)))
    }
}

/// The newest of the objects that one check found to be too old.
#[derive(Default)]
pub struct OldObjects(BTreeSet<Version>);

impl OldObjects {
    fn add(&mut self, version: Version) {
        self.0.insert(version);
        if self.0.len() > REMEMBERED {
            self.0.pop_first();
        }
    }

    fn may_include(&self, version: Version) -> bool {
        self.0.contains(&version) || (self.0.len() == REMEMBERED && self.0.first() > Some(&version))
    }
}

/// Thresholds at the same instant are equal, so that their waits share a check and what it has seen.
pub struct Threshold {
    pub at: Time,
    /// What the first complete check after `at` found.
    already_there: OnceLock<OldObjects>,
}

impl Threshold {
    pub fn new(at: Time) -> Self {
        Self { at, already_there: OnceLock::new() }
    }

    /// Returns whether an object that is dated before the threshold has appeared since. The first check collects such
    /// objects in `found`.
    pub fn has_appeared(&self, version: Version, found: &mut OldObjects) -> bool {
        match self.already_there.get() {
            Some(old) => !old.may_include(version),
            None => {
                found.add(version);
                false
            }
        }
    }

    /// Records the old objects that a check found. The check must have had no fault.
    pub fn end_look(&self, found: OldObjects, now: Time) {
        if now >= self.at {
            self.already_there.get_or_init(|| found);
        }
    }
}

impl PartialEq for Threshold {
    fn eq(&self, other: &Self) -> bool {
        self.at == other.at
    }
}

impl Eq for Threshold {}

impl Hash for Threshold {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.at.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(number: usize) -> Time {
        Time::from_timestamp(number as i64, 0).unwrap()
    }

    #[test]
    fn only_what_a_look_after_the_threshold_lacked_has_appeared() {
        let threshold = Threshold::new(second(2 * REMEMBERED));
        let dated = |number, key| Version::new(second(number), key, "1");
        let appeared = |version| threshold.has_appeared(version, &mut OldObjects::default());
        threshold.end_look(OldObjects::default(), second(1));

        let mut found = OldObjects::default();
        assert!(!(0..REMEMBERED + 5).any(|number| threshold.has_appeared(dated(number, "old"), &mut found)));
        threshold.end_look(found, threshold.at);

        assert!(!(0..REMEMBERED + 5).any(|number| appeared(dated(number, "old"))));
        assert!(appeared(dated(REMEMBERED, "late")));
    }
}
