//! Lets patterns share listings in a bucket whose order is unspecified, and whose listings cannot leap.
//!
//! The prefix that a group of patterns has in common is listed. If it turns out to hold too many objects, that listing
//! is given up, and the group is split by the character that follows the prefix.

use std::collections::BTreeSet;

use pitot_connect::{Fault, Listing, Object};
use pitot_model::pattern::KeyPattern;

use super::search::{HEADS_PER_PAGE, SearchResult, Sought, common_prefix};
use crate::objects::bucket::Objects;

/// For each HEAD that a listing would save, it may read this many objects. That is about half of what the HEAD costs.
const OBJECTS_PER_HEAD: usize = 40;
/// Objects are held until their listing ends, so no listing that may be given up reads more than this many.
const MOST_OBJECTS_HELD: usize = 5_000;

/// Answers the patterns for which shared listings pay, and removes them from `needs`, which must be sorted by their
/// starts. Fails if no further request should be made in this round.
pub async fn share_listings(
    objects: &impl Objects,
    patterns: &[&KeyPattern],
    needs: &mut Vec<Sought<'_>>,
    take: &mut (impl FnMut(usize, SearchResult) + Send),
) -> Result<(), Fault> {
    let mut groups = vec![Group::of(patterns, std::mem::take(needs))];
    while let Some(mut group) = groups.pop() {
        if group.cost_in_heads() <= HEADS_PER_PAGE {
            needs.append(&mut group.needs);
            continue;
        }
        let outcome = group.list(objects, take).await;
        match outcome {
            Ok(()) if group.has_told => {}
            Ok(()) => groups.extend(group.split(needs)),
            Err(fault) => {
                // A pattern that has been given a part of its matches cannot be looked up again.
                if group.has_told {
                    for need in &group.needs {
                        take(need.which as usize, Err(&fault));
                    }
                } else {
                    needs.append(&mut group.needs);
                }
                // Any other fault may concern just this prefix, so single lookups may still work.
                if fault.is_transient() || fault.is_missing_bucket() {
                    needs.extend(groups.into_iter().flat_map(|group| group.needs));
                    return Err(fault);
                }
            }
        }
    }
    Ok(())
}

/// Patterns that one listing may answer.
struct Group<'p, 'n> {
    patterns: &'p [&'p KeyPattern],
    /// They are sorted by their starts.
    needs: Vec<Sought<'n>>,
    /// What all of them start with.
    prefix: String,
    /// Whether they have been given any matches, or have been found to have none.
    has_told: bool,
}

impl<'p, 'n> Group<'p, 'n> {
    fn of(patterns: &'p [&'p KeyPattern], needs: Vec<Sought<'n>>) -> Self {
        let prefix = match (needs.first(), needs.last()) {
            (Some(first), Some(last)) => common_prefix(&first.start, &last.start).to_owned(),
            _ => String::new(),
        };
        Self { patterns, needs, prefix, has_told: false }
    }

    /// Returns what it costs at the least to look up each pattern on its own.
    fn cost_in_heads(&self) -> usize {
        self.needs.iter().map(|need| if need.exact { 1 } else { HEADS_PER_PAGE }).sum()
    }

    /// Lists the prefix and tells each pattern its matches, unless the prefix holds too many objects.
    async fn list(
        &mut self,
        objects: &impl Objects,
        take: &mut (impl FnMut(usize, SearchResult) + Send),
    ) -> Result<(), Fault> {
        let is_all_needed = self.starting_at(&self.prefix).iter().any(|need| !need.exact);
        let most_objects = (self.cost_in_heads() * OBJECTS_PER_HEAD).min(MOST_OBJECTS_HELD);
        let mut listing = Listing { prefix: self.prefix.clone(), ..Listing::default() };
        let mut held = Vec::new();
        loop {
            let mut page = objects.list(&listing).await?;
            held.append(&mut page.objects);
            if is_all_needed || page.next.is_none() {
                self.tell(&held, take);
                self.has_told = true;
                held.clear();
            }
            if page.next.is_none() || held.len() >= most_objects {
                return Ok(());
            }
            listing.token = page.next;
        }
    }

    fn tell(&self, found: &[Object], take: &mut impl FnMut(usize, SearchResult)) {
        let lengths = BTreeSet::from_iter(self.needs.iter().filter(|need| !need.exact).map(|need| need.start.len()));
        for object in found {
            let key = object.key.as_str();
            let exact = self.starting_at(key).iter().filter(|need| need.exact);
            let starts = lengths.iter().filter_map(|length| key.get(..*length));
            let open = starts.flat_map(|start| self.starting_at(start));
            let matching = open.filter(|need| !need.exact && self.patterns[need.which as usize].matches(key));
            for need in exact.chain(matching) {
                take(need.which as usize, Ok(object));
            }
        }
    }

    fn starting_at(&self, start: &str) -> &[Sought<'n>] {
        let first = self.needs.partition_point(|need| *need.start < *start);
        let end = self.needs.partition_point(|need| *need.start <= *start);
        &self.needs[first..end]
    }

    /// Divides the group by the character after its prefix. A key that is the prefix itself goes to `singly`.
    fn split(self, singly: &mut Vec<Sought<'n>>) -> Vec<Self> {
        let mut parts = Vec::<(char, Vec<Sought<'n>>)>::new();
        for need in self.needs {
            let next = need.start[self.prefix.len()..].chars().next();
            match (next, parts.last_mut()) {
                (None, _) => singly.push(need),
                (Some(letter), Some((last_letter, part))) if letter == *last_letter => part.push(need),
                (Some(letter), _) => parts.push((letter, vec![need])),
            }
        }
        let patterns = self.patterns;
        parts.into_iter().map(|(_, part)| Self::of(patterns, part)).collect()
    }
}
