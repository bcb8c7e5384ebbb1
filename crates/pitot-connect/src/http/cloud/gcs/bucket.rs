//! One bucket of Google Cloud Storage.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use pitot_model::time::Time;
use serde::Deserialize;
use serde::de::{Deserializer, Error};
use serde_json::Value;

use super::Shared;
use crate::bucket::{BucketClient, cannot_resume, replaced};
use crate::http::cloud::{as_base, encode_pairs};
use crate::http::{Reply, Request, segment};
use crate::{Content, Fault, Listing, Object, Order, Page, lock};

const SERVICE: &str = "Google Cloud Storage";
/// The fields of [`Resource`]. Asking for just these makes a page several times smaller.
const OBJECT_FIELDS: &str = "name,size,etag,generation,timeCreated,timeFinalized";
/// Bucket names can come from events, so the number remembered is bounded.
const REMEMBERED_BUCKETS: usize = 10_000;

pub(super) struct GcsBucket {
    pub shared: Arc<Shared>,
    pub name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resource {
    name: String,
    #[serde(deserialize_with = "number")]
    size: u64,
    etag: Option<String>,
    #[serde(deserialize_with = "number")]
    generation: u64,
    time_created: Time,
    time_finalized: Option<Time>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resources {
    /// Every other field may be absent, so only this one tells an empty page from any other JSON.
    #[serde(rename = "kind")]
    _kind: String,
    items: Option<Vec<Resource>>,
    prefixes: Option<Vec<String>>,
    next_page_token: Option<String>,
}

/// The API writes a number of 64 bits as a string, and some emulators do not.
fn number<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let value = Value::deserialize(deserializer)?;
    value.as_u64().or_else(|| value.as_str()?.parse().ok()).ok_or_else(|| D::Error::custom("not a number"))
}

impl From<Resource> for Object {
    fn from(resource: Resource) -> Self {
        Self {
            key: resource.name,
            size: resource.size,
            etag: resource.etag.unwrap_or_default(),
            // The field `updated` also moves when the object's metadata or storage class changes.
            modified: resource.time_finalized.unwrap_or(resource.time_created),
            generation: Some(resource.generation),
            ..Self::default()
        }
    }
}

impl GcsBucket {
    /// `api` is the start of the path, which differs for downloads.
    fn objects_url(&self, api: &str) -> String {
        format!("{}/{api}/b/{}/o", as_base(&self.shared.endpoint), self.name)
    }

    async fn look_up(&self, key: &str) -> Result<Option<Object>, Fault> {
        let query = encode_pairs(&[("fields", OBJECT_FIELDS)]);
        let url = format!("{}/{}?{query}", self.objects_url("storage/v1"), segment(key)?);
        let reply = self.shared.api.send(Request::get(url)).await?;
        match reply.status {
            404 => self.verify().await.map(|()| None),
            _ if reply.is_success() => Ok(Some(reply.parse::<Resource>(SERVICE)?.into())),
            _ => Err(refusal(&reply)),
        }
    }

    /// Checks once that the bucket exists, since a missing object and a missing bucket have the same status.
    async fn verify(&self) -> Result<(), Fault> {
        if lock(&self.shared.known_buckets).contains(&self.name) {
            return Ok(());
        }
        if let Err(fault) = self.request_page(&[("maxResults", "1")]).await
            && (fault.is_missing_bucket() || fault.is_transient())
        {
            return Err(fault);
        }
        let mut known = lock(&self.shared.known_buckets);
        if known.len() >= REMEMBERED_BUCKETS {
            known.clear();
        }
        known.insert(self.name.clone());
        Ok(())
    }

    async fn page(&self, listing: &Listing) -> Result<Page, Fault> {
        let mut query = vec![
            ("prefix", listing.prefix.as_str()),
            ("delimiter", if listing.delimiter { "/" } else { "" }),
            ("startOffset", listing.start_after.as_deref().unwrap_or_default()),
            ("pageToken", listing.token.as_deref().unwrap_or_default()),
        ];
        query.retain(|(_, value)| !value.is_empty());
        let resources = self.request_page(&query).await?;
        let mut page = Page {
            objects: resources.items.into_iter().flatten().map(Object::from).collect(),
            folders: resources.prefixes.unwrap_or_default(),
            next: resources.next_page_token.filter(|token| !token.is_empty()),
        };
        // The listing includes the key at `startOffset` itself.
        page.narrow_to(listing);
        Ok(page)
    }

    async fn request_page(&self, query: &[(&str, &str)]) -> Result<Resources, Fault> {
        let fields = format!("kind,nextPageToken,prefixes,items({OBJECT_FIELDS})");
        let mut pairs = vec![("fields", fields.as_str())];
        pairs.extend_from_slice(query);
        let url = format!("{}?{}", self.objects_url("storage/v1"), encode_pairs(&pairs));
        let reply = self.shared.api.send(Request::get(url)).await?;
        match reply.status {
            404 => Err(Fault::missing_bucket(format!("no such bucket {:?}", self.name))),
            _ if reply.is_success() => reply.parse(SERVICE),
            _ => Err(refusal(&reply)),
        }
    }

    async fn download(&self, object: &Object, offset: u64) -> Result<Content, Fault> {
        let generation = object.generation.unwrap_or_default();
        let path = format!("{}/{}", self.objects_url("download/storage/v1"), segment(&object.key)?);
        let mut request = Request::get(format!("{path}?alt=media&ifGenerationMatch={generation}"));
        // Without this header, GCS unpacks an object that is stored with gzip, and then ignores the range.
        request.headers.push(("accept-encoding".into(), "gzip".into()));
        if offset > 0 {
            request.headers.push(("range".into(), format!("bytes={offset}-")));
        }
        let (reply, content) = self.shared.api.download(request).await?;
        match reply.status {
            412 => Err(replaced()),
            200 if offset > 0 => Err(cannot_resume()),
            200 | 206 => Ok(content),
            _ => Err(refusal(&reply)),
        }
    }
}

impl BucketClient for GcsBucket {
    fn order(&self) -> Order {
        Order::Bytewise
    }

    fn head<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Object>, Fault>> {
        self.look_up(key).boxed()
    }

    fn list<'a>(&'a self, listing: &'a Listing) -> BoxFuture<'a, Result<Page, Fault>> {
        self.page(listing).boxed()
    }

    fn read<'a>(&'a self, object: &'a Object, offset: u64) -> BoxFuture<'a, Result<Content, Fault>> {
        self.download(object, offset).boxed()
    }
}

/// Returns a reply as a failure, in the store's own words.
pub(super) fn refusal(reply: &Reply) -> Fault {
    let body = reply.json();
    let Some(message) = body["error"]["message"].as_str() else { return reply.fault() };
    let reason = body["error"]["errors"][0]["reason"].as_str().unwrap_or("error");
    let described = format!("{} {reason}: {message}", reply.status);
    match reason {
        // These limits of a project come with status 403.
        "rateLimitExceeded" | "userRateLimitExceeded" => Fault::of_status(429, reply.retry_after, described),
        _ => Fault::of_status(reply.status, reply.retry_after, described),
    }
}
