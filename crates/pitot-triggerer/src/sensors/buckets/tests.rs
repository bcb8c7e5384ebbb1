//! Criteria of what a search finds in a bucket, and of how many requests it takes.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::FutureExt;
use pitot_connect::{Fault, Listing, Object, Order, Page};
use pitot_model::definition::Match;
use pitot_model::pattern::KeyPattern;

use super::search::search;
use crate::objects::bucket::Objects;

/// A bucket in memory that counts its requests.
#[derive(Default)]
struct Model {
    keys: BTreeSet<String>,
    page_size: usize,
    /// Listing is allowed only below this.
    listable: &'static str,
    order: Order,
    heads: AtomicUsize,
    lists: AtomicUsize,
}

fn object(key: &str) -> Object {
    Object { key: key.to_owned(), size: 1, ..Object::default() }
}

impl Objects for Model {
    async fn head(&self, key: &str) -> Result<Option<Object>, Fault> {
        self.heads.fetch_add(1, Relaxed);
        Ok(self.keys.get(key).map(|key| object(key)))
    }

    async fn list(&self, Listing { prefix, start_after, delimiter, token }: &Listing) -> Result<Page, Fault> {
        self.lists.fetch_add(1, Relaxed);
        if !prefix.starts_with(self.listable) {
            return Err(Fault::denied("denied"));
        }
        assert!(start_after.is_none() || self.order == Order::Bytewise, "this bucket cannot leap");
        let after = token.clone().or(start_after.clone()).unwrap_or_default();
        let mut page = Page { objects: Vec::new(), folders: Vec::new(), next: None };
        let mut last = String::new();
        let from = prefix.clone().max(after.clone());
        for key in self.keys.range(from..).filter(|key| **key > after).take_while(|key| key.starts_with(prefix)) {
            let folder = key[prefix.len()..]
                .find('/')
                .filter(|_| *delimiter)
                .map(|slash| key[..=prefix.len() + slash].to_owned());
            match folder {
                Some(folder) if page.folders.last() == Some(&folder) => {}
                _ if page.objects.len() + page.folders.len() == self.page_size => {
                    return Ok(Page { next: Some(last), ..page });
                }
                Some(folder) => page.folders.push(folder),
                None if self.order == Order::Unspecified => page.objects.insert(0, object(key)),
                None => page.objects.push(object(key)),
            }
            last = key.clone();
        }
        Ok(page)
    }

    fn order(&self) -> Order {
        self.order
    }
}

impl Model {
    fn of(keys: impl IntoIterator<Item = String>) -> Self {
        Self { keys: keys.into_iter().collect(), page_size: 1_000, ..Self::default() }
    }

    /// Asserts that the search finds each match once, and returns how many HEADs and listings it took.
    fn requests_for(&self, patterns: impl IntoIterator<Item = (String, Match)>) -> (usize, usize) {
        let patterns =
            Vec::from_iter(patterns.into_iter().map(|(source, mode)| KeyPattern::new(&source, mode).unwrap()));
        let mut found = vec![Vec::new(); patterns.len()];
        let mut take = |which: usize, finding: Result<&Object, &Fault>| found[which].push(finding.unwrap().key.clone());
        let all = Vec::from_iter(&patterns);
        let mut searching = search(self, &all, 4, &mut take).boxed();
        while (&mut searching).now_or_never().is_none() {}
        drop(searching);
        for (pattern, mut found) in patterns.iter().zip(found) {
            found.sort();
            let candidates =
                self.keys.range(pattern.prefix().into_owned()..).take_while(|key| key.starts_with(&*pattern.prefix()));
            assert_eq!(found, Vec::from_iter(candidates.filter(|key| pattern.matches(key)).cloned()), "{pattern}");
        }
        (self.heads.swap(0, Relaxed), self.lists.swap(0, Relaxed))
    }
}

fn exact(numbers: impl Iterator<Item = usize>) -> impl Iterator<Item = (String, Match)> {
    numbers.map(|number| (format!("in/{number:06}"), Match::Exact))
}

#[test]
fn many_keys_under_a_sparse_prefix_share_one_listing() {
    let bucket =
        Model::of(exact((0..10_000).step_by(100)).map(|(key, _)| key).chain((0..5_000).map(|n| format!("other/{n}"))));
    assert_eq!(bucket.requests_for(exact(0..10_000)), (0, 1));
    assert_eq!(bucket.requests_for((0..1_000).map(|n| (format!("in/{n:05}*"), Match::Wildcard))), (0, 1));
}

#[test]
fn a_dense_prefix_costs_little_more_than_the_cheaper_way() {
    let bucket = Model::of(exact(0..100_000).map(|(key, _)| key));
    assert_eq!(bucket.requests_for(exact([5, 50_000, 200_000].into_iter())), (3, 0));
    assert_eq!(bucket.requests_for(exact(40_000..43_000)), (0, 3));
    let (heads, lists) = bucket.requests_for(exact((0..100_000).step_by(500)));
    assert!(heads <= 200 && lists <= 4, "{heads} HEADs and {lists} listings");
}

#[test]
fn a_bucket_that_cannot_leap_shares_the_listings_of_prefixes() {
    let of = |numbers: std::iter::StepBy<std::ops::Range<usize>>| Model {
        order: Order::Unspecified,
        ..Model::of(exact(numbers).map(|(key, _)| key))
    };
    let sparse = of((0..10_000).step_by(100));
    assert_eq!(sparse.requests_for(exact(0..10_000)), (0, 1));
    assert_eq!(sparse.requests_for((0..1_000).map(|n| (format!("in/{n:05}*"), Match::Wildcard))), (0, 1));

    let dense = of((0..30_000).step_by(1));
    assert_eq!(dense.requests_for(exact([5, 20_000, 200_000].into_iter())), (3, 0));
    assert_eq!(dense.requests_for(exact(10_000..13_000)), (0, 8));
    assert_eq!(dense.requests_for(exact((0..30_000).step_by(500))), (60, 6));
    assert_eq!(dense.requests_for(exact(0..20).chain([("in/00*".to_owned(), Match::Wildcard)])), (0, 10));

    let narrow = Model { listable: "in/0000", ..sparse };
    assert_eq!(narrow.requests_for(exact(0..200)), (200, 1));
}

#[test]
fn a_glob_of_folders_reads_no_part_file() {
    let parts = (0..3).flat_map(|day| (0..5_000).map(move |part| format!("out/{day}/part-{part}")));
    let bucket = Model::of(parts.chain(["out/1/_SUCCESS".to_owned()]));
    assert_eq!(bucket.requests_for([("out/*/_SUCCESS".to_owned(), Match::Glob)]), (3, 1));
}

#[test]
fn a_policy_that_forbids_the_common_prefix_costs_no_match() {
    let bucket = Model { listable: "in/", ..Model::of(["in/000003", "in/x/1", "up/1"].map(String::from)) };
    let others = [("up/1".to_owned(), Match::Exact), ("in/x/*".to_owned(), Match::Wildcard)];
    assert_eq!(bucket.requests_for(exact(0..20).chain(others)), (21, 2));
}

#[test]
fn any_patterns_find_just_their_matches_in_any_bucket() {
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text = |alphabet: &[&str]| {
            (0..random.usize(1..6)).map(|_| alphabet[random.usize(..alphabet.len())]).collect::<String>()
        };
        let letters = ["a", "b", "0", "/", "-", "é", "~"];
        let keys = Vec::from_iter((0..150).map(|_| text(&letters)));
        let mut patterns = Vec::from_iter((0..seed % 40).map(|_| (text(&letters), Match::Exact)));
        let wild = ["a", "b", "/", "é", "*", "?", "/**/"];
        patterns.extend((0..seed % 13).map(|n| (text(&wild), [Match::Glob, Match::Wildcard][n as usize % 2])));
        let order = match seed % 10 {
            0 => Order::WholeFolders,
            1..=4 => Order::Unspecified,
            _ => Order::Bytewise,
        };
        Model { page_size: 1 + seed as usize % 9, order, ..Model::of(keys) }.requests_for(patterns);
    }
}
