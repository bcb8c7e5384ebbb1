//! Checks the dormant waits of a bucket, by listings that leap from one awaited key to the next.

use pitot_connect::{Fault, Listing};
use pitot_model::definition::Match;
use pitot_model::pattern::KeyPattern;

use super::search::{HEADS_PER_PAGE, common_prefix, just_before, next_objects};
use super::{Buckets, Path, Target};
use crate::objects::bucket::Objects;
use crate::poller::{FamilyRound, Key, Keyed, Unlisted};

pub const KEYED: Keyed<Target> = Keyed { key_of, with_key };

fn key_of(target: &Target) -> Option<Key<'_>> {
    let [Path { pattern, .. }] = &*target.paths else { return None };
    // A regular expression is costly to compile again, and `newer_than` remembers what each check has seen.
    if pattern.mode() == Match::Regex || target.criteria.remembers_checks() {
        return None;
    }
    let text = pattern.source();
    let start_bytes = common_prefix(text, &pattern.prefix()).len().try_into().ok()?;
    Some(Key { text, start_bytes, is_exact: pattern.literal().is_some_and(|literal| literal == text) })
}

fn with_key(target: &Target, key: &str) -> Target {
    let Path { place, pattern } = &target.paths[0];
    let pattern = KeyPattern::new(key, pattern.mode()).expect("the key has been a pattern of this mode before");
    Target { paths: Box::new([Path { place: place.clone(), pattern }]), criteria: target.criteria.clone() }
}

/// Lists wherever a dormant wait could have a match, and wakes those that have one. Returns false if it gives up,
/// because looking up each key would cost less.
pub async fn list_for(objects: &impl Objects, round: &FamilyRound<Buckets>) -> Result<bool, Fault> {
    let mut listed: Option<String> = None;
    let mut pages = 0;
    while let Some(Unlisted { first_start, last_start, keys }) = round.beyond(listed.as_deref()) {
        pages += 1;
        if pages * HEADS_PER_PAGE > keys {
            return Ok(false);
        }
        let prefix = common_prefix(&first_start, &last_start).to_owned();
        let leap = (first_start != prefix).then(|| just_before(&first_start));
        let listing = Listing { prefix, start_after: leap.max(listed), delimiter: false, token: None };
        let mut page = next_objects(objects, listing).await?;
        let names = page.objects.iter().map(|object| object.key.as_str());
        round.found(names, |target, name| target.paths[0].pattern.matches(name));
        if page.next.is_none() {
            break;
        }
        listed = page.objects.pop().map(|object| object.key);
    }
    Ok(true)
}
