//! Lists what matches one pattern in a bucket, as a stream of pages.

use chrono::SubsecRound;
use futures::{Stream, StreamExt, TryStreamExt};
use pitot_connect::{Bucket, Fault, Listing, Object, Order, Page};
use pitot_model::pattern::{KeyPattern, Segment};
use pitot_model::{JsonMap, ObjectStore};
use serde_json::json;

use super::folder_of;
use crate::endpoint::Metered;

/// How many requests one walk has in flight.
const WIDTH: usize = 16;
const HEADS_PER_PAGE: usize = 256;

/// The two requests that finding objects is made of.
pub trait Objects: Sync {
    fn head(&self, key: &str) -> impl Future<Output = Result<Option<Object>, Fault>> + Send;
    fn list(&self, listing: &Listing) -> impl Future<Output = Result<Page, Fault>> + Send;
    fn order(&self) -> Order;
}

/// A bucket whose requests are capped and counted.
pub struct MeteredBucket<'a> {
    pub bucket: Bucket,
    pub meter: &'a Metered,
}

impl Objects for MeteredBucket<'_> {
    async fn head(&self, key: &str) -> Result<Option<Object>, Fault> {
        self.meter.request(self.bucket.head(key)).await
    }

    async fn list(&self, listing: &Listing) -> Result<Page, Fault> {
        self.meter.request(self.bucket.list(listing)).await
    }

    fn order(&self) -> Order {
        self.bucket.order()
    }
}

pub fn endpoint_name(conn: Option<&str>, bucket: &str) -> String {
    format!("{}/{bucket}", conn.unwrap_or_default())
}

pub fn describe(bucket: &str, object: &Object) -> JsonMap {
    let modified = object.modified.trunc_subsecs(0);
    let fields = [
        ("bucket", json!(ObjectStore::bare_bucket(bucket))),
        ("key", json!(object.key)),
        ("size", json!(object.size)),
        ("etag", json!(object.etag)),
    ];
    // A generation is a text, as in the API of GCS, since some readers of JSON would round it.
    let generation = object.generation.map(|generation| ("generation", json!(generation.to_string())));
    fields
        .into_iter()
        .chain([("modified", json!(modified))])
        .chain(generation)
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

pub fn pages(
    objects: &impl Objects,
    prefix: String,
    delimiter: bool,
) -> impl Stream<Item = Result<Page, Fault>> + Send {
    let prefix = if objects.order() == Order::WholeFolders { folder_of(&prefix).to_owned() } else { prefix };
    async_stream::try_stream! {
        let mut listing = Listing { prefix, start_after: None, delimiter, token: None };
        loop {
            let mut page = objects.list(&listing).await?;
            listing.token = page.next.take();
            yield page;
            if listing.token.is_none() {
                break;
            }
        }
    }
}

/// How a single key is looked up.
#[derive(Clone, Copy, PartialEq)]
pub enum Lookup {
    Head,
    /// A listing costs more than a HEAD, but servers give it a more precise time.
    List,
}

async fn look_up(objects: &impl Objects, key: String, lookup: Lookup) -> Result<Option<Object>, Fault> {
    if lookup == Lookup::List && objects.order() == Order::Bytewise {
        match objects.list(&Listing { prefix: key.clone(), start_after: None, delimiter: true, token: None }).await {
            Ok(page) => return Ok(page.objects.into_iter().find(|object| object.key == key)),
            Err(fault) if fault.is_denied() => {}
            Err(fault) => return Err(fault),
        }
    }
    objects.head(&key).await
}

/// Returns every object that matches. A glob is walked folder by folder, so `out/*/_SUCCESS` reads no part file.
pub fn matching<'a>(
    objects: &'a impl Objects,
    pattern: &'a KeyPattern,
    lookup: Lookup,
) -> impl Stream<Item = Result<Vec<Object>, Fault>> + Send + 'a {
    async_stream::try_stream! {
        let (folders, last) = match (pattern.literal(), pattern.segments()) {
            (Some(key), _) => (vec![String::new()], Segment::Literal(key.into_owned())),
            (None, Some(mut segments)) => {
                let last = segments.pop().unwrap_or(Segment::Rest);
                (descend(objects, &segments).await?, last)
            }
            (None, None) => (vec![pattern.prefix().into_owned()], Segment::Rest),
        };
        let mut found = match last {
            Segment::Literal(name) => {
                let keys = futures::stream::iter(folders).map(move |folder| look_up(objects, folder + &name, lookup));
                let chunks = keys.buffered(WIDTH).try_chunks(HEADS_PER_PAGE).map_err(|error| error.1);
                chunks.map_ok(|chunk| Vec::from_iter(chunk.into_iter().flatten())).boxed()
            }
            Segment::Pattern(name) => listed(objects, folders, name.prefix().into_owned(), true).map_ok(|page| page.objects).boxed(),
            Segment::Rest => listed(objects, folders, String::new(), false).map_ok(|page| page.objects).boxed(),
        };
        while let Some(mut page) = found.try_next().await? {
            page.retain(|object| pattern.matches(&object.key));
            yield page;
        }
    }
}

fn listed(
    objects: &impl Objects,
    folders: Vec<String>,
    start: String,
    delimiter: bool,
) -> impl Stream<Item = Result<Page, Fault>> + Send {
    futures::stream::iter(folders)
        .map(move |folder| pages(objects, folder + &start, delimiter).boxed())
        .flatten_unordered(WIDTH)
}

/// Returns the folders, each ending in a slash, that `segments` lead to.
async fn descend(objects: &impl Objects, segments: &[Segment]) -> Result<Vec<String>, Fault> {
    let mut folders = vec![String::new()];
    for segment in segments {
        match segment {
            Segment::Literal(name) => {
                for folder in &mut folders {
                    *folder += &format!("{name}/");
                }
            }
            Segment::Pattern(name) => {
                let listings = listed(objects, folders, name.prefix().into_owned(), true);
                folders = listings.map_ok(|page| page.folders).try_concat().await?;
                folders.retain(|folder| folder.rsplit('/').nth(1).is_some_and(|own| name.matches(own)));
                folders.sort_unstable();
                folders.dedup();
            }
            Segment::Rest => break,
        }
    }
    Ok(folders)
}
