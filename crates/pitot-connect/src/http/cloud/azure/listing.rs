//! Reads blobs, and the XML of a page of them. The reader of XML is the one that the AWS SDK has brought.

use aws_smithy_xml::decode::{Document, ScopedDecoder, try_data};
use chrono::DateTime;
use percent_encoding::percent_decode_str;

use crate::{Object, Page};

/// What Azure says of a blob, in a listing or in the headers of a reply.
#[derive(Default)]
pub(super) struct Properties {
    pub size: Option<String>,
    pub etag: Option<String>,
    pub modified: Option<String>,
    /// Only an account with a hierarchical namespace has this.
    pub resource_type: Option<String>,
    /// The metadata by which Hadoop marks a blob as a folder.
    pub folder_mark: Option<String>,
}

impl Properties {
    /// Returns `None` if a property that every blob has is missing or malformed.
    pub fn into_object(self, key: String) -> Option<Object> {
        let is_marked = self.folder_mark.is_some_and(|mark| mark.eq_ignore_ascii_case("true"));
        Some(Object {
            key,
            size: self.size?.parse().ok()?,
            // A header has the ETag in quotes, and a listing does not.
            etag: self.etag?.trim_matches('"').to_owned(),
            modified: DateTime::parse_from_rfc2822(&self.modified?).ok()?.to_utc(),
            is_folder: is_marked || self.resource_type.as_deref() == Some("directory"),
            ..Object::default()
        })
    }
}

/// Returns `None` unless the text is a whole page.
pub(super) fn read_page(xml: &str) -> Option<Page> {
    let mut document = Document::new(xml.trim_start_matches('\u{FEFF}'));
    let mut results = document.root_element().ok()?;
    let mut page = Page::default();
    // Every page ends with this element, which is empty on the last one. The reader stops at a defect without an error.
    let mut next_marker = None;
    while let Some(mut element) = results.next_tag() {
        if element.start_el().matches("Blobs") {
            read_entries(&mut element, &mut page)?;
        } else if element.start_el().matches("NextMarker") {
            next_marker = text(&mut element);
        }
    }
    page.next = Some(next_marker?).filter(|marker| !marker.is_empty());
    Some(page)
}

fn read_entries(blobs: &mut ScopedDecoder<'_, '_>, page: &mut Page) -> Option<()> {
    while let Some(mut entry) = blobs.next_tag() {
        let is_prefix = entry.start_el().matches("BlobPrefix");
        let mut name = None;
        let mut properties = Properties::default();
        while let Some(mut part) = entry.next_tag() {
            if part.start_el().matches("Name") {
                name = read_name(&mut part);
            } else if part.start_el().matches("Properties") {
                read_properties(&mut part, &mut properties);
            } else if part.start_el().matches("Metadata") {
                properties.folder_mark = read_folder_mark(&mut part);
            }
        }
        if is_prefix {
            page.folders.push(name?);
        } else {
            page.objects.push(properties.into_object(name?)?);
        }
    }
    Some(())
}

/// Azure percent-encodes a name that XML cannot hold, and says so.
fn read_name(element: &mut ScopedDecoder<'_, '_>) -> Option<String> {
    let is_encoded = element.start_el().attr("Encoded") == Some("true");
    let name = text(element)?;
    Some(if is_encoded { percent_decode_str(&name).decode_utf8_lossy().into_owned() } else { name })
}

fn read_properties(element: &mut ScopedDecoder<'_, '_>, properties: &mut Properties) {
    while let Some(mut property) = element.next_tag() {
        let place = match property.start_el().local() {
            "Content-Length" => &mut properties.size,
            "Etag" => &mut properties.etag,
            "Last-Modified" => &mut properties.modified,
            "ResourceType" => &mut properties.resource_type,
            _ => continue,
        };
        *place = text(&mut property);
    }
}

fn read_folder_mark(metadata: &mut ScopedDecoder<'_, '_>) -> Option<String> {
    while let Some(mut entry) = metadata.next_tag() {
        if entry.start_el().local().eq_ignore_ascii_case("hdi_isfolder") {
            return text(&mut entry);
        }
    }
    None
}

fn text(element: &mut ScopedDecoder<'_, '_>) -> Option<String> {
    Some(try_data(element).ok()?.into_owned())
}
