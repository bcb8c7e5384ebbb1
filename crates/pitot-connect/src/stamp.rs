//! Tells when a file that a client was made from has been rewritten.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A file's metadata, which differs after the file is written, replaced, made or removed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct FileStamp {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

impl FileStamp {
    pub fn of(path: impl AsRef<Path>) -> Self {
        let Ok(file) = std::fs::metadata(path) else { return Self::default() };
        Self { inode: file.ino(), size: file.len(), changed: (file.ctime(), file.ctime_nsec()) }
    }
}
