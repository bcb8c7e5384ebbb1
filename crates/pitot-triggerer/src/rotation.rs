//! Remembers which waits were rendered from which entries of the outside source of secrets. A wait whose entry has
//! changed must be rendered again, or it would go on sending a secret that has been rotated.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use pitot_connect::{SecretVersion, Vault};
use pitot_model::record::{Attempt, RunKey};

use crate::attempts_of;

#[derive(Default)]
pub struct RenderedSecrets {
    by_wait: BTreeMap<Attempt, Arc<[SecretVersion]>>,
    /// Each list once. Most waits share their list with many others.
    distinct: HashSet<Arc<[SecretVersion]>>,
}

impl RenderedSecrets {
    pub fn note(&mut self, attempt: Attempt, versions: Vec<SecretVersion>) {
        if versions.is_empty() {
            return;
        }
        let shared = self.distinct.get(versions.as_slice()).cloned().unwrap_or_else(|| versions.into());
        self.distinct.insert(shared.clone());
        self.by_wait.insert(attempt, shared);
    }

    pub fn forget(&mut self, attempts: &[Attempt]) {
        for attempt in attempts {
            self.by_wait.remove(attempt);
        }
    }

    /// Forgets the waits of these runs that are not among `attempts`.
    pub fn keep_only(&mut self, runs: RangeInclusive<RunKey>, attempts: &HashSet<Attempt>) {
        self.by_wait.extract_if(attempts_of(runs), |attempt, _| !attempts.contains(attempt)).for_each(drop);
    }

    pub fn is_empty(&self) -> bool {
        self.distinct.is_empty()
    }

    /// Forgets the waits that were rendered from an entry that has changed since, and returns them.
    pub fn take_outdated(&mut self, vault: &Vault) -> Vec<Attempt> {
        self.distinct.retain(|versions| Arc::strong_count(versions) > 1);
        let is_outdated = |versions: &Arc<[SecretVersion]>| versions.iter().any(|version| vault.is_outdated(version));
        let outdated: HashSet<_> = self.distinct.extract_if(is_outdated).collect();
        if outdated.is_empty() {
            return Vec::new();
        }
        let waits = self.by_wait.iter().filter(|(_, versions)| outdated.contains(*versions));
        let attempts = Vec::from_iter(waits.map(|(attempt, _)| *attempt));
        self.forget(&attempts);
        attempts
    }
}
