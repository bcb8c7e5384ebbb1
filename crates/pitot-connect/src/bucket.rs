//! The interface to the buckets of every object store: looking up, listing and reading objects.

use std::sync::Arc;

use futures::future::BoxFuture;
use pitot_model::ObjectStore;
use pitot_model::time::Time;
use tokio::io::AsyncRead;

use crate::{Fault, Vault};

/// What the client of one store does for one bucket. [`Bucket`] describes each method, and adds the object's address to
/// each fault.
pub(crate) trait BucketClient: Send + Sync {
    fn order(&self) -> Order;
    fn head<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Object>, Fault>>;
    fn list<'a>(&'a self, listing: &'a Listing) -> BoxFuture<'a, Result<Page, Fault>>;
    fn read<'a>(&'a self, object: &'a Object, offset: u64) -> BoxFuture<'a, Result<Content, Fault>>;
}

/// The bytes of an object, as they arrive.
pub type Content = Box<dyn AsyncRead + Send + Unpin>;

/// A client for one bucket of any store, which is cheap to clone. Each call is one request, apart from those that sign
/// in, that find the bucket's region or existence once, or that explain a refusal.
#[derive(Clone)]
pub struct Bucket {
    store: ObjectStore,
    name: Arc<str>,
    client: Arc<dyn BucketClient>,
    vault: Arc<Vault>,
}

impl Bucket {
    /// `vault` must mask the secrets of the client's connection.
    pub(crate) fn new(store: ObjectStore, name: &str, client: impl BucketClient + 'static, vault: Arc<Vault>) -> Self {
        Self { store, name: name.into(), client: Arc::new(client), vault }
    }

    /// Returns the address of the object with this key.
    pub fn url(&self, key: &str) -> String {
        self.store.url(&self.name, key)
    }

    /// Returns the order in which listings come.
    pub fn order(&self) -> Order {
        self.client.order()
    }

    /// Looks up one object. Returns `None` only when the key is known not to be there.
    pub async fn head(&self, key: &str) -> Result<Option<Object>, Fault> {
        self.client.head(key).await.map_err(|fault| self.fault("HEAD", key, fault))
    }

    /// Returns one page of the objects and folders that `listing` asks for.
    pub async fn list(&self, listing: &Listing) -> Result<Page, Fault> {
        self.client.list(listing).await.map_err(|fault| self.fault("LIST", &listing.prefix, fault))
    }

    /// Streams the object's content from byte `offset` on. Refuses any other version than the one listed.
    pub async fn read(&self, object: &Object, offset: u64) -> Result<Content, Fault> {
        self.client.read(object, offset).await.map_err(|fault| self.fault("GET", &object.key, fault))
    }

    fn fault(&self, action: &str, key: &str, fault: Fault) -> Fault {
        self.vault.mask_fault(fault.context(format!("{action} {}", self.url(key))))
    }
}

/// Returns the fault of a read that has found another version than the one listed.
pub(crate) fn replaced() -> Fault {
    Fault::permanent("the object was replaced while it was being read")
}

/// Returns the fault of a read from an offset, to which the server has answered with the whole object.
pub(crate) fn cannot_resume() -> Fault {
    Fault::permanent("the server cannot resume a download that broke off")
}

/// The order of a bucket's listings, which decides how many patterns can share one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// Keys come in the order of their bytes, and a listing can start after any key.
    #[default]
    Bytewise,
    /// The server lists any prefix, but in an order of its own, and only from the start.
    Unspecified,
    /// Keys come in no order, and the server lists only whole folders, as for S3's directory buckets.
    WholeFolders,
}

/// The metadata of one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Object {
    /// The whole key, not encoded.
    pub key: String,
    /// The size in bytes.
    pub size: u64,
    /// The entity tag, without its quotes.
    pub etag: String,
    /// When the object was written. A HEAD may report whole seconds where a listing is more precise.
    pub modified: Time,
    /// Whether `modified` is when the upload began, so that the object may have appeared much later.
    pub is_dated_by_its_start: bool,
    /// The number that GCS gives to each content of a key. Unlike the ETag there, it stays when only metadata changes.
    pub generation: Option<u64>,
    /// Whether the entry only stands for a folder, though its key has no slash at its end. Azure has such entries.
    pub is_folder: bool,
}

impl Object {
    /// Returns the text that tells versions of one key apart. It is the same whether the object came from a HEAD or a
    /// listing. Watchers remember it, so its form must never change.
    pub fn version(&self) -> String {
        match self.generation {
            Some(generation) => generation.to_string(),
            None => format!("{}/{}/{}", self.etag, self.size, self.modified.timestamp()),
        }
    }
}

/// A request for one page of a bucket's keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Listing {
    /// Only keys that start with this are listed.
    pub prefix: String,
    /// Leaves out this key and those before it.
    pub start_after: Option<String>,
    /// Rolls keys with a further `/` up into folders.
    pub delimiter: bool,
    /// The previous page's `next`.
    pub token: Option<String>,
}

/// Up to 1,000 entries. Only `next` tells whether more follow: even an empty page can have one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// The objects, in the bucket's [`Order`].
    pub objects: Vec<Object>,
    /// Whole prefixes, each ending in `/`.
    pub folders: Vec<String>,
    /// The [`Listing::token`] of the next page, or `None` on the last one.
    pub next: Option<String>,
}

impl Page {
    /// Drops the entries that `listing` did not ask for, after a wider request.
    pub(crate) fn narrow_to(&mut self, listing: &Listing) {
        let after = listing.start_after.as_deref().unwrap_or_default();
        self.objects.retain(|object| object.key.starts_with(&listing.prefix) && object.key.as_str() > after);
        let reaches_past = |folder: &str| folder > after || after.starts_with(folder);
        self.folders.retain(|folder| folder.starts_with(&listing.prefix) && reaches_past(folder));
    }
}
