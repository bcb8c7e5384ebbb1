//! Which keys a watch of objects or files covers.

use pitot_connect::Fault;
use pitot_core::definition::ObjectFilter;
use pitot_core::pattern::{Exclusions, KeyPattern, is_staging};

use crate::lasting;
use crate::objects::fixed_folder;

pub struct Filter {
    pub pattern: KeyPattern,
    exclude: Exclusions,
    exclude_staging: bool,
    /// The length of the folder that the author named, within which nothing counts as staging.
    fixed: usize,
    pub min_size: u64,
}

impl Filter {
    pub fn new(objects: &ObjectFilter) -> Result<Self, Fault> {
        let pattern = KeyPattern::new(&objects.path, objects.matching).map_err(lasting)?;
        Ok(Self {
            exclude: Exclusions::new(&objects.exclude).map_err(lasting)?,
            exclude_staging: objects.exclude_staging && pattern.literal().is_none(),
            fixed: fixed_folder(&pattern).len(),
            min_size: objects.min_size,
            pattern,
        })
    }

    /// `is_temporary` tells further staging names, given the key below the fixed folder.
    pub fn covers(&self, key: &str, is_temporary: impl Fn(&str) -> bool) -> bool {
        let is_staged = || key.get(self.fixed..).is_some_and(|below| is_staging(below) || is_temporary(below));
        self.pattern.matches(key) && !self.exclude.excludes(key) && !(self.exclude_staging && is_staged())
    }
}
