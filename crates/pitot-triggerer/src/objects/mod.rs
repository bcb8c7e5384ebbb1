//! Finds the objects or files that match a pattern, for waits and watchers alike.

pub mod bucket;
pub mod files;
pub mod home;
pub mod python_glob;
pub mod tally;
mod threshold;

use pitot_model::pattern::{KeyPattern, is_staging};

/// Returns the folder that every match lies below: the pattern's literal start, up to and including its last slash.
pub fn fixed_folder(pattern: &KeyPattern) -> String {
    folder_of(&pattern.prefix()).to_owned()
}

/// Returns `key` up to and including its last slash.
pub fn folder_of(key: &str) -> &str {
    &key[..key.rfind('/').map_or(0, |slash| slash + 1)]
}

/// Returns the part of `key` below the folder that the author named. Only there can a name count as staging.
fn open_part<'a>(pattern: &KeyPattern, key: &'a str) -> &'a str {
    let fixed = pattern.literal().map_or_else(|| fixed_folder(pattern).len(), |literal| literal.len());
    key.get(fixed..).unwrap_or_default()
}

/// Whether `key` belongs to a write that is still under way, or only marks a folder.
pub fn is_staged_object(pattern: &KeyPattern, key: &str) -> bool {
    is_staging(open_part(pattern, key)) || (key.ends_with('/') && !pattern.source().ends_with('/'))
}

/// Among files, hidden and half-copied ones count as staging too, unless the pattern asks for their kind.
pub fn is_staged_file(pattern: &KeyPattern, key: &str) -> bool {
    const TEMPORARY_ENDINGS: [&str; 6] = [".tmp", ".part", ".partial", ".filepart", ".crdownload", "~"];
    let open = open_part(pattern, key);
    let asked = open_part(pattern, pattern.source());
    let has_hidden = |path: &str| path.split('/').any(|name| name.starts_with('.'));
    is_staging(open)
        || (has_hidden(open) && !has_hidden(asked))
        || TEMPORARY_ENDINGS.iter().any(|ending| open.ends_with(ending) && !asked.ends_with(ending))
}
