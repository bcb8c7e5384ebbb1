//! One container of Azure Blob Storage.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use percent_encoding::utf8_percent_encode;
use pitot_model::ObjectStore;

use super::account::{Account, error_code, refusal};
use super::listing::{Properties, read_page};
use crate::bucket::{BucketClient, cannot_resume, replaced};
use crate::http::{Reply, UNRESERVED};
use crate::{Content, Fault, Listing, Object, Order, Page};

/// Azure would give up to 5,000 entries, in several megabytes.
const PAGE_SIZE: &str = "1000";

pub(super) struct Container {
    pub account: Arc<Account>,
    pub name: String,
}

impl Container {
    fn path(&self) -> String {
        format!("/{}", utf8_percent_encode(&self.name, UNRESERVED))
    }

    fn path_of(&self, key: &str) -> Result<String, Fault> {
        ObjectStore::Azure.check_key(&self.name, key).map_err(|error| Fault::permanent(error.to_string()))?;
        let segments = key.split('/').map(|segment| utf8_percent_encode(segment, UNRESERVED).to_string());
        Ok(format!("{}/{}", self.path(), Vec::from_iter(segments).join("/")))
    }

    async fn look_up(&self, key: &str) -> Result<Option<Object>, Fault> {
        let reply = self.account.api.send(self.account.request("HEAD", &self.path_of(key)?, &[], 0)).await?;
        if matches!(error_code(&reply), Some("BlobNotFound" | "PathNotFound" | "ParentNotFound")) {
            return Ok(None);
        }
        if !reply.is_success() {
            return Err(self.refusal(&reply));
        }
        let header = |name: &str| reply.header(name).map(str::to_owned);
        let properties = Properties {
            size: header("content-length"),
            etag: header("etag"),
            modified: header("last-modified"),
            resource_type: header("x-ms-resource-type"),
            folder_mark: header("x-ms-meta-hdi_isfolder"),
        };
        properties.into_object(key.to_owned()).map(Some).ok_or_else(|| not_azure(&reply))
    }

    async fn page(&self, listing: &Listing) -> Result<Page, Fault> {
        let mut query = vec![
            ("restype", "container"),
            ("comp", "list"),
            ("include", "metadata"),
            ("maxresults", PAGE_SIZE),
            ("prefix", listing.prefix.as_str()),
            ("delimiter", if listing.delimiter { "/" } else { "" }),
            ("marker", listing.token.as_deref().unwrap_or_default()),
        ];
        query.retain(|(_, value)| !value.is_empty());
        let reply = self.account.api.send(self.account.request("GET", &self.path(), &query, 0)).await?;
        if !reply.is_success() {
            return Err(self.refusal(&reply));
        }
        let mut page = read_page(&reply.body).ok_or_else(|| not_azure(&reply))?;
        page.narrow_to(listing);
        Ok(page)
    }

    async fn download(&self, object: &Object, offset: u64) -> Result<Content, Fault> {
        let request = self.account.request("GET", &self.path_of(&object.key)?, &[], offset);
        let (reply, content) = self.account.api.download(request).await?;
        let is_listed_version = reply.header("etag").is_some_and(|etag| etag.trim_matches('"') == object.etag);
        match reply.status {
            200 | 206 if !is_listed_version => Err(replaced()),
            200 if offset > 0 => Err(cannot_resume()),
            200 | 206 => Ok(content),
            _ => Err(self.refusal(&reply)),
        }
    }

    fn refusal(&self, reply: &Reply) -> Fault {
        match error_code(reply) {
            Some("ContainerNotFound") => Fault::missing_bucket(format!("no such container {:?}", self.name)),
            // Azure does not tell a request without credentials whether a private container exists.
            Some("ResourceNotFound") => {
                Fault::missing_bucket(format!("no such container {:?}, or it is not public", self.name))
            }
            _ => refusal(reply),
        }
    }
}

impl BucketClient for Container {
    /// An account with a hierarchical namespace sorts `/` before all other characters. Only recent versions of the API
    /// can start a listing at a name, and Azurite ignores that. So nothing may depend on the order.
    fn order(&self) -> Order {
        Order::Unspecified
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

fn not_azure(reply: &Reply) -> Fault {
    Fault::permanent(format!("{}, but not as Azure Blob Storage does; check the address", reply.summary))
}
