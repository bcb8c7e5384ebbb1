//! The process-wide cache of compiled templates, keyed by their source.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use super::Compiled;
use crate::error::Result;
use crate::limits;

static CACHE: LazyLock<RwLock<Cache>> = LazyLock::new(RwLock::default);

pub fn compiled(source: &str) -> Result<Arc<Compiled>> {
    if let Some(compiled) = CACHE.read().unwrap_or_else(PoisonError::into_inner).templates.get(source) {
        return Ok(compiled.clone());
    }
    let compiled = Arc::new(Compiled::new(source)?);
    CACHE.write().unwrap_or_else(PoisonError::into_inner).keep(source, compiled.clone());
    Ok(compiled)
}

#[derive(Default)]
struct Cache {
    templates: HashMap<Box<str>, Arc<Compiled>>,
    bytes: usize,
}

impl Cache {
    fn keep(&mut self, source: &str, compiled: Arc<Compiled>) {
        // Dropping at random needs no write on a hit, and keeps part of a working set that is too large.
        while self.bytes + weight(source) > limits::CACHE_BYTES && !self.templates.is_empty() {
            self.templates.retain(|_, _| fastrand::u8(..8) != 0);
            self.bytes = self.templates.keys().map(|source| weight(source)).sum();
        }
        if self.templates.insert(source.into(), compiled).is_none() {
            self.bytes += weight(source);
        }
    }
}

/// Estimates the bytes that a compiled template takes. minijinja reserves room for 256 instructions, however few there
/// are.
fn weight(source: &str) -> usize {
    12 * 1024 + 16 * source.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_compiled_once() {
        assert!(Arc::ptr_eq(&compiled("{{ 1 }} once").unwrap(), &compiled("{{ 1 }} once").unwrap()));
    }

    #[test]
    fn a_full_cache_drops_some_templates() {
        let mut cache = Cache::default();
        let template = compiled("{{ 1 }}").unwrap();
        for number in 0..20_000 {
            cache.keep(&number.to_string(), template.clone());
        }
        assert!(cache.bytes <= limits::CACHE_BYTES);
        assert!((4_000..5_500).contains(&cache.templates.len()), "{}", cache.templates.len());
    }
}
