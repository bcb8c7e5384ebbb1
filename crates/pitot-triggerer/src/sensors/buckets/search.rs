//! Finds the matches of many patterns in one bucket, in few requests.
//!
//! A page of a listing costs as much as 12.5 HEADs, and covers 1,000 keys. So the patterns are sorted by where they
//! start, and the bucket is listed from the first that is unanswered, leaping over what lies between them. Where a page
//! answers too few exact keys to pay for itself, the next ones are asked by HEAD, more of them after each such page.
//!
//! A bucket whose listings cannot leap shares them in the way of [`super::by_prefix`].

use std::borrow::Cow;

use futures::{StreamExt, TryStreamExt};
use pitot_connect::{Fault, Listing, Object, Order, Page};
use pitot_model::pattern::{KeyPattern, Segment};

use super::by_prefix::share_listings;
use crate::objects::bucket::{Lookup, Objects, matching};

/// The most HEADs that cost less than a page.
pub const HEADS_PER_PAGE: usize = 12;
/// Up to this many different globs are each walked by their folders. More share one listing.
const WALKS: usize = 8;

/// An object that matches, or why the pattern's matches are unknown.
pub type SearchResult<'a> = Result<&'a Object, &'a Fault>;

pub struct Sought<'a> {
    /// The key itself, or what every match starts with.
    pub start: Cow<'a, str>,
    pub exact: bool,
    /// The pattern's number.
    pub which: u32,
}

/// Calls `take` with the number of a pattern and each of its matches. At most `width` single lookups are in flight.
pub async fn search(
    objects: &impl Objects,
    patterns: &[&KeyPattern],
    width: usize,
    take: &mut (impl FnMut(usize, SearchResult) + Send),
) {
    let numbered = (0..).zip(patterns);
    let mut needs = Vec::from_iter(numbered.map(|(which, one)| Sought {
        start: one.prefix(),
        exact: one.literal().is_some(),
        which,
    }));
    needs.sort_unstable_by(|a, b| a.start.cmp(&b.start));
    let is_walkable =
        |need: &Sought| !need.exact && patterns[need.which as usize].segments().is_some_and(|all| spares_folders(&all));
    let few_walks = needs.iter().filter(|need| is_walkable(need)).nth(WALKS).is_none();
    let mut singly = Vec::from_iter(
        needs.extract_if(.., |need| objects.order() == Order::WholeFolders || (few_walks && is_walkable(need))),
    );

    if objects.order() == Order::Unspecified {
        let outcome = share_listings(objects, patterns, &mut needs, take).await;
        singly.append(&mut needs);
        match outcome {
            Ok(()) => one_by_one(objects, patterns, singly, width, take).await,
            Err(fault) => {
                for need in singly {
                    take(need.which as usize, Err(&fault));
                }
            }
        }
        return;
    }

    let last_start = needs.last().map(|need| need.start.to_string()).unwrap_or_default();
    let mut scan =
        Scan { patterns, needs: needs.into_iter().peekable(), open: Vec::new(), singly: &mut singly, cursor: None };
    if let Err(fault) = scan.run(objects, &last_start, take).await {
        let Scan { needs, open, .. } = scan;
        for need in open {
            take(need.which as usize, Err(&fault));
        }
        singly.extend(needs);
        // After a denial the rest are tried singly: a policy may allow each key or prefix, but not their common prefix.
        if !fault.is_denied() {
            for need in singly {
                take(need.which as usize, Err(&fault));
            }
            return;
        }
    }
    one_by_one(objects, patterns, singly, width, take).await;
}

/// Whether a delimiter listing would skip objects that a flat one reads.
fn spares_folders(segments: &[Segment]) -> bool {
    segments.iter().any(|segment| matches!(segment, Segment::Pattern(_)))
}

struct Scan<'a, 'b> {
    patterns: &'a [&'a KeyPattern],
    /// The patterns that the listing has not reached.
    needs: std::iter::Peekable<std::vec::IntoIter<Sought<'a>>>,
    /// The patterns that the listing is in the midst of.
    open: Vec<Sought<'a>>,
    singly: &'b mut Vec<Sought<'a>>,
    /// The last key listed.
    cursor: Option<String>,
}

impl Scan<'_, '_> {
    async fn run(
        &mut self,
        objects: &impl Objects,
        last_start: &str,
        take: &mut (impl FnMut(usize, SearchResult) + Send),
    ) -> Result<(), Fault> {
        let mut owed_heads = 0usize;
        let mut penalty = 2 * HEADS_PER_PAGE;
        loop {
            while self.open.is_empty() && (owed_heads > 0 || self.needs.len() <= HEADS_PER_PAGE) {
                let Some(need) = self.needs.next_if(|need| need.exact) else { break };
                self.singly.push(need);
                owed_heads = owed_heads.saturating_sub(1);
            }
            let unreached = self.needs.len();
            let leaping = self.open.is_empty();
            let Some(first) = self.open.first().or(self.needs.peek()) else { return Ok(()) };
            let for_an_exact_key = first.exact;
            let prefix = common_prefix(&first.start, if unreached > 0 { last_start } else { &first.start }).to_owned();
            let leap = (leaping && first.start != prefix).then(|| just_before(&first.start));
            let start_after = leap.max(self.cursor.clone());
            if !self.read_page(objects, Listing { prefix, start_after, delimiter: false, token: None }, take).await? {
                return Ok(());
            }
            match for_an_exact_key && unreached - self.needs.len() <= HEADS_PER_PAGE {
                true => {
                    owed_heads = penalty;
                    penalty *= 2;
                }
                false => penalty = 2 * HEADS_PER_PAGE,
            }
        }
    }

    /// Reads one page of the listing, and returns whether more keys follow.
    async fn read_page(
        &mut self,
        objects: &impl Objects,
        listing: Listing,
        take: &mut (impl FnMut(usize, SearchResult) + Send),
    ) -> Result<bool, Fault> {
        let mut page = next_objects(objects, listing).await?;
        for object in &page.objects {
            while let Some(need) = self.needs.next_if(|need| *need.start <= *object.key) {
                self.open.push(need);
            }
            self.open.retain(
                |need| if need.exact { need.start == object.key } else { object.key.starts_with(&*need.start) },
            );
            let matched =
                self.open.iter().filter(|need| need.exact || self.patterns[need.which as usize].matches(&object.key));
            for need in matched {
                take(need.which as usize, Ok(object));
            }
        }
        self.open.retain(|need| !need.exact);
        self.cursor = page.objects.pop().map(|object| object.key);
        Ok(page.next.is_some())
    }
}

/// Returns the first page of a listing that holds any objects, or else its last page.
pub async fn next_objects(objects: &impl Objects, mut listing: Listing) -> Result<Page, Fault> {
    let mut page = objects.list(&listing).await?;
    while page.objects.is_empty() && page.next.is_some() {
        listing.token = page.next;
        page = objects.list(&listing).await?;
    }
    Ok(page)
}

pub fn common_prefix<'a>(a: &'a str, b: &str) -> &'a str {
    &a[..a.floor_char_boundary(a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count())]
}

/// Returns a text that sorts before `key`, with hardly any key between the two. It stays printable, which servers echo
/// safely.
pub fn just_before(key: &str) -> String {
    let mut before = key.to_owned();
    let lower = before.pop().and_then(|last| char::from_u32(u32::from(last).checked_sub(1)?));
    // Some servers refuse a marker that looks like a path to another folder.
    before.extend(
        lower.filter(|lower| !lower.is_control() && !"/\\".contains(*lower)).into_iter().flat_map(|lower| [lower, '~']),
    );
    before
}

/// Looks up each pattern on its own. Equal patterns, which waits with different criteria may have, are asked for once.
async fn one_by_one(
    objects: &impl Objects,
    patterns: &[&KeyPattern],
    mut needs: Vec<Sought<'_>>,
    width: usize,
    take: &mut (impl FnMut(usize, SearchResult) + Send),
) {
    let pattern = |need: &Sought| patterns[need.which as usize];
    needs.sort_by_key(|need| pattern(need).source());
    let groups = Vec::from_iter(needs.chunk_by(|a, b| pattern(a) == pattern(b)));
    let mut unfinished = vec![true; groups.len()];
    let searches = futures::stream::iter(0..groups.len()).map(|at| {
        let pages = matching(objects, pattern(&groups[at][0]), Lookup::Head).map_ok(Some);
        pages.chain(futures::stream::iter([Ok(None)])).map(move |page| (at, page)).boxed()
    });
    let mut pages = searches.boxed().flatten_unordered(width);
    while let Some((at, page)) = pages.next().await {
        let mut tell = |at: usize, finding: SearchResult| {
            for need in groups[at] {
                take(need.which as usize, finding);
            }
        };
        match page {
            Ok(Some(found)) => {
                for object in &found {
                    tell(at, Ok(object));
                }
            }
            Ok(None) => unfinished[at] = false,
            // After a transient fault the server is sent no more requests in this round.
            Err(fault) if fault.is_transient() => {
                for at in (0..groups.len()).filter(|at| unfinished[*at]) {
                    tell(at, Err(&fault));
                }
                return;
            }
            Err(fault) => tell(at, Err(&fault)),
        }
    }
}
