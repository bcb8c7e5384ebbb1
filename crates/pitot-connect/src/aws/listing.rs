//! Objects, and pages of them.

use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::primitives::DateTime;
use pitot_model::time::Time;

use super::form_decode;

/// The metadata of one S3 object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    /// The whole key, not encoded.
    pub key: String,
    /// The size in bytes.
    pub size: u64,
    /// The entity tag, without its quotes.
    pub etag: String,
    /// When the object was written. A HEAD reports whole seconds, and a listing may be more precise.
    pub modified: Time,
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
    /// The objects, in key order unless the bucket is a directory bucket.
    pub objects: Vec<Object>,
    /// Whole prefixes, each ending in `/`.
    pub folders: Vec<String>,
    /// The [`Listing::token`] of the next page, or `None` on the last one.
    pub next: Option<String>,
}

impl Object {
    pub(super) fn new(key: &str, size: Option<i64>, etag: Option<&str>, modified: Option<&DateTime>) -> Self {
        let modified = modified.and_then(|time| Time::from_timestamp(time.secs(), time.subsec_nanos()));
        Self {
            key: key.to_owned(),
            size: size.and_then(|size| size.try_into().ok()).unwrap_or(0),
            etag: etag.unwrap_or_default().trim_matches('"').to_owned(),
            modified: modified.unwrap_or_default(),
        }
    }
}

impl Page {
    /// Reads a reply, and leaves the names as the server spelled them.
    pub(super) fn from_reply(reply: &ListObjectsV2Output) -> Self {
        let object = |entry: &aws_sdk_s3::types::Object| {
            Some(Object::new(entry.key()?, entry.size(), entry.e_tag(), entry.last_modified()))
        };
        let next =
            reply.next_continuation_token().filter(|next| !next.is_empty() && reply.is_truncated() != Some(false));
        Self {
            objects: reply.contents().iter().filter_map(object).collect(),
            folders: reply.common_prefixes().iter().filter_map(|folder| folder.prefix.clone()).collect(),
            next: next.map(str::to_owned),
        }
    }

    /// Whether a server may have replaced a character that XML cannot hold.
    pub(super) fn has_mangled_names(&self) -> bool {
        let mut names = self.objects.iter().map(|object| &object.key).chain(&self.folders);
        names.any(|name| name.contains(char::REPLACEMENT_CHARACTER))
    }

    pub(super) fn decode(&mut self) {
        for name in self.objects.iter_mut().map(|object| &mut object.key).chain(&mut self.folders) {
            *name = form_decode(name);
        }
    }

    /// Drops the entries that `listing` did not ask for, after a wider request.
    pub(super) fn narrow_to(&mut self, listing: &Listing) {
        let after = listing.start_after.as_deref().unwrap_or_default();
        self.objects.retain(|object| object.key.starts_with(&listing.prefix) && object.key.as_str() > after);
        let reaches_past = |folder: &str| folder > after || after.starts_with(folder);
        self.folders.retain(|folder| folder.starts_with(&listing.prefix) && reaches_past(folder));
    }
}
