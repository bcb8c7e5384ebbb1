//! Counts and searches all waits of a source. It locks the index for a chunk at a time, so that checks go on meanwhile.

use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use pitot_bus::WaitSearch;
use pitot_connect::Vault;
use pitot_model::record::{Attempt, WaitGroup};
use regex::{Regex, RegexBuilder};

use super::CHUNK;
use super::check::Check;
use super::index::Index;
use crate::lock;

pub struct Query {
    pub search: WaitSearch,
    text: Option<Regex>,
    vault: Arc<Vault>,
}

impl Query {
    pub fn new(search: WaitSearch, vault: Arc<Vault>) -> Result<Self, regex::Error> {
        let anywhere = |text| RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build();
        Ok(Self { text: search.text.as_deref().map(anywhere).transpose()?, search, vault })
    }

    pub fn covers(&self, source: &str) -> bool {
        self.search.source.as_deref().is_none_or(|wanted| wanted == source)
    }

    /// Returns whether `said` matches. It must also match when masked, or a search could spell out a secret letter by
    /// letter.
    pub fn finds(&self, said: &str) -> bool {
        self.text.as_ref().is_none_or(|text| text.is_match(said) && text.is_match(&self.vault.mask(said)))
    }

    fn finds_check<T: Display>(&self, check: &Check<T>, seeks: &mut String) -> bool {
        if self.search.only_failing && check.error.is_none() {
            return false;
        }
        seeks.clear();
        _ = write!(seeks, "{}", check.target);
        [Some(&**seeks), check.seen.as_deref(), check.error.as_deref()]
            .into_iter()
            .flatten()
            .any(|said| self.finds(said))
    }
}

pub fn groups<T: Hash + Eq + Display>(source: &str, index: &Mutex<Index<T>>) -> Vec<WaitGroup> {
    let mut groups = HashMap::new();
    for start in (0..).step_by(CHUNK) {
        let index = lock(index);
        let Some(rest) = index.check_places().get(start..) else { break };
        for check in rest.iter().take(CHUNK).flatten() {
            let group = groups.entry(check.endpoint.name.clone()).or_insert_with(|| WaitGroup {
                source: source.to_owned(),
                place: check.endpoint.name.to_string(),
                ..WaitGroup::default()
            });
            group.checks += 1;
            group.waits += u64::from(check.live);
            if let Some(error) = &check.error {
                group.failing += u64::from(check.live);
                group.error.get_or_insert_with(|| error.to_string());
            }
        }
    }
    groups.into_values().collect()
}

pub fn search<T: Hash + Eq + Display>(source: &str, index: &Mutex<Index<T>>, query: &Query) -> Vec<Attempt> {
    let mut found = Vec::new();
    let mut seeks = String::new();
    let mut places = HashMap::new();
    let mut next = Some(query.search.after).filter(|_| query.covers(source));
    while let Some(after) = next.take().filter(|_| found.len() < query.search.limit) {
        for (attempt, check) in lock(index).after(after).take(CHUNK) {
            let place = &check.endpoint.name;
            let is_there = |wanted: &String| *wanted == query.vault.mask(place);
            let is_there = *places.entry(place.clone()).or_insert_with(|| query.search.place.iter().all(is_there));
            if is_there && query.finds_check(check, &mut seeks) {
                found.push(attempt);
            }
            next = Some(attempt);
        }
    }
    found
}
