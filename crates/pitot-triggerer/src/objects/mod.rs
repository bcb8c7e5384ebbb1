//! Finding the objects or files that match a pattern, for waits and watchers alike.

pub mod files;
pub mod s3;
pub mod tally;

use pitot_core::pattern::KeyPattern;

/// The folder that every match lies below: the pattern's literal start, up to and including its last slash.
pub fn fixed_folder(pattern: &KeyPattern) -> String {
    folder_of(&pattern.prefix()).to_owned()
}

/// Up to and including the last slash.
pub fn folder_of(key: &str) -> &str {
    &key[..key.rfind('/').map_or(0, |slash| slash + 1)]
}
