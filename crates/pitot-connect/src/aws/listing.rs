//! Reads objects, and pages of them, from S3's replies.

use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::primitives::DateTime;
use pitot_model::time::Time;

use super::form_decode;
use crate::{Object, Page};

pub(super) fn object(key: &str, size: Option<i64>, etag: Option<&str>, modified: Option<&DateTime>) -> Object {
    let modified = modified.and_then(|time| Time::from_timestamp(time.secs(), time.subsec_nanos()));
    let etag = etag.unwrap_or_default().trim_matches('"');
    Object {
        key: key.to_owned(),
        size: size.and_then(|size| size.try_into().ok()).unwrap_or(0),
        etag: etag.to_owned(),
        modified: modified.unwrap_or_default(),
        // S3 dates a multipart upload by its start. Its ETag ends in a dash and the number of its parts.
        is_dated_by_its_start: etag.contains('-'),
        ..Object::default()
    }
}

/// Reads a reply, and leaves the names as the server spelled them.
pub(super) fn page_of(reply: &ListObjectsV2Output) -> Page {
    let read = |entry: &aws_sdk_s3::types::Object| {
        Some(object(entry.key()?, entry.size(), entry.e_tag(), entry.last_modified()))
    };
    let next = reply.next_continuation_token().filter(|next| !next.is_empty() && reply.is_truncated() != Some(false));
    Page {
        objects: reply.contents().iter().filter_map(read).collect(),
        folders: reply.common_prefixes().iter().filter_map(|folder| folder.prefix.clone()).collect(),
        next: next.map(str::to_owned),
    }
}

/// Whether a server may have replaced a character that XML cannot hold.
pub(super) fn has_mangled_names(page: &Page) -> bool {
    let mut names = page.objects.iter().map(|object| &object.key).chain(&page.folders);
    names.any(|name| name.contains(char::REPLACEMENT_CHARACTER))
}

pub(super) fn decode_names(page: &mut Page) {
    for name in page.objects.iter_mut().map(|object| &mut object.key).chain(&mut page.folders) {
        *name = form_decode(name);
    }
}
