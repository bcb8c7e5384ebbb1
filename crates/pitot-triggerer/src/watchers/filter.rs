//! Which keys a watch of objects or files covers.

use pitot_connect::Fault;
use pitot_model::definition::ObjectFilter;
use pitot_model::pattern::{Exclusions, KeyPattern};

use crate::permanent;

pub struct Filter {
    pub pattern: KeyPattern,
    exclude: Exclusions,
    exclude_staging: bool,
    pub min_size: u64,
}

impl Filter {
    pub fn new(objects: &ObjectFilter) -> Result<Self, Fault> {
        let pattern = KeyPattern::new(&objects.path, objects.matching).map_err(permanent)?;
        Ok(Self {
            exclude: Exclusions::new(&objects.exclude).map_err(permanent)?,
            exclude_staging: objects.exclude_staging,
            min_size: objects.min_size,
            pattern,
        })
    }

    pub fn covers(&self, key: &str, is_staged: fn(&KeyPattern, &str) -> bool) -> bool {
        self.pattern.matches(key) && !self.leaves_out(key, is_staged)
    }

    /// Returns whether `key` is excluded or counts as staging, whether or not the pattern matches it.
    pub fn leaves_out(&self, key: &str, is_staged: fn(&KeyPattern, &str) -> bool) -> bool {
        self.exclude.excludes(key) || (self.exclude_staging && is_staged(&self.pattern, key))
    }
}
