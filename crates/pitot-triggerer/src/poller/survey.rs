//! Counts and searches all waits of a source. It locks the index for a chunk at a time, so that checks go on meanwhile.

use std::collections::{BTreeSet, HashMap};
use std::fmt::{Display, Write};
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use pitot_bus::WaitSearch;
use pitot_connect::Vault;
use pitot_model::Name;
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

    /// Returns false if nothing that is a part of `texts` can match. This is far quicker than testing each part.
    fn may_find_within(&self, texts: &str) -> bool {
        match (&self.search.text, &self.text) {
            (Some(text), _) if text.is_ascii() && texts.is_ascii() => {
                texts.to_ascii_lowercase().contains(&text.to_ascii_lowercase())
            }
            (_, pattern) => pattern.as_ref().is_none_or(|pattern| pattern.is_match(texts)),
        }
    }

    fn finds_in_findings<T>(&self, check: &Check<T>) -> bool {
        [check.seen.as_deref(), check.error.as_deref()].into_iter().flatten().any(|said| self.finds(said))
    }
}

/// Tells which checks a query is about, whatever its text. It remembers its answer for each place.
struct Scope<'a> {
    query: &'a Query,
    places: HashMap<Name, bool>,
}

impl Scope<'_> {
    fn includes<T>(&mut self, check: &Check<T>) -> bool {
        let Query { search, vault, .. } = self.query;
        let place = &check.endpoint.name;
        let is_there = || search.place.iter().all(|wanted| *wanted == vault.mask(place));
        (!search.only_failing || check.error.is_some()) && *self.places.entry(place.clone()).or_insert_with(is_there)
    }
}

pub fn groups<T: Hash + Eq + Display>(source: &str, index: &Mutex<Index<T>>) -> Vec<WaitGroup> {
    let mut groups = HashMap::new();
    let mut count = |check: &Check<T>, checks: u32| {
        let group = groups.entry(check.endpoint.name.clone()).or_insert_with(|| WaitGroup {
            source: source.to_owned(),
            place: check.endpoint.name.to_string(),
            ..WaitGroup::default()
        });
        group.checks += u64::from(checks);
        group.waits += u64::from(check.live);
        if let Some(error) = &check.error {
            group.failing += u64::from(check.live);
            group.error.get_or_insert_with(|| error.to_string());
        }
    };
    for start in (0..).step_by(CHUNK) {
        let index = lock(index);
        let places = index.check_places();
        for check in places.iter().skip(start).take(CHUNK).flatten() {
            count(check, 1);
        }
        if start + CHUNK >= places.len() {
            for family in index.dormant().families().values() {
                count(&family.check, family.keys);
            }
            break;
        }
    }
    groups.into_values().collect()
}

/// Returns at least the first `limit` waits that match, in no particular order.
pub fn search<T: Hash + Eq + Display>(source: &str, index: &Mutex<Index<T>>, query: &Query) -> Vec<Attempt> {
    if !query.covers(source) {
        return Vec::new();
    }
    let mut scope = Scope { query, places: HashMap::new() };
    // A wait that becomes dormant between the two passes is found by both.
    let mut found = search_checks(index, &mut scope);
    found.extend(search_dormant(index, &mut scope));
    found.into_iter().collect()
}

fn search_checks<T: Hash + Eq + Display>(index: &Mutex<Index<T>>, scope: &mut Scope) -> BTreeSet<Attempt> {
    let query = scope.query;
    let mut found = BTreeSet::new();
    let mut seeks = String::new();
    let mut next = Some(query.search.after);
    while let Some(after) = next.take().filter(|_| found.len() < query.search.limit) {
        for (attempt, check) in lock(index).after(after).take(CHUNK) {
            next = Some(attempt);
            if scope.includes(check) {
                seeks.clear();
                _ = write!(seeks, "{}", check.target);
                found.extend((query.finds(&seeks) || query.finds_in_findings(check)).then_some(attempt));
            }
        }
    }
    found
}

fn search_dormant<T: Hash + Eq + Display>(index: &Mutex<Index<T>>, scope: &mut Scope) -> BTreeSet<Attempt> {
    let query = scope.query;
    let mut found = BTreeSet::new();
    for at in 0.. {
        let index = lock(index);
        let Some(place) = index.dormant().chunks().places().get(at) else { break };
        let Some(chunk) = place else { continue };
        let check = &index.dormant().families()[&chunk.family].check;
        let finds_all = query.finds_in_findings(check);
        if !scope.includes(check) || !(finds_all || query.may_find_within(&chunk.text)) {
            continue;
        }
        for (wait, seeks) in chunk.waits().filter(|(wait, _)| wait.attempt > query.search.after) {
            let is_among_first = found.len() < query.search.limit || found.last() > Some(&wait.attempt);
            if is_among_first && (finds_all || query.finds(seeks)) {
                found.insert(wait.attempt);
                if found.len() > query.search.limit {
                    found.pop_last();
                }
            }
        }
    }
    found
}
