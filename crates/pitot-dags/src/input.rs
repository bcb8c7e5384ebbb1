//! Reads a file, and tells later whether it has changed.

use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::limits;
use crate::report::{Diagnostic, Position};

/// File systems keep coarse times, so a second write this soon after the first may leave the stamp as it was.
const SETTLE_MILLISECONDS: i64 = 2_000;

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    size: u64,
    inode: (u64, u64),
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.size(),
            inode: (metadata.dev(), metadata.ino()),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    fn is_settled(&self) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let changed = seconds.saturating_mul(1_000).saturating_add(nanoseconds / 1_000_000);
        pitot_model::time::now().timestamp_millis().saturating_sub(changed) > SETTLE_MILLISECONDS
    }
}

/// A file that a definition was read from.
pub struct Input {
    /// The path that was read, with its symlinks unresolved.
    pub path: PathBuf,
    /// The file's metadata. It is `None` unless equal metadata would prove equal content.
    stamp: Option<Stamp>,
    content_hash: u64,
}

impl Input {
    /// Reads the file, up to one byte past the limit.
    pub fn read(path: PathBuf) -> (Self, io::Result<Vec<u8>>) {
        let mut stamp = None;
        let content = fs::metadata(&path).and_then(|metadata| {
            let content = read_bounded(&path, &metadata);
            stamp =
                Some(Stamp::of(&metadata)).filter(|stamp| stamp.is_settled() && (content.is_ok() || metadata.is_dir()));
            content
        });
        let mut hasher = DefaultHasher::new();
        // A folder has no content, so the names of its entries are hashed.
        if content.is_err()
            && let Ok(entries) = fs::read_dir(&path)
        {
            std::collections::BTreeSet::from_iter(entries.flatten().map(|entry| entry.file_name())).hash(&mut hasher);
        }
        content.as_ref().map_err(io::Error::kind).hash(&mut hasher);
        (Self { path, stamp, content_hash: hasher.finish() }, content)
    }

    /// Returns a hash of the content at the last read. It is the same in every process of one build.
    pub fn content_hash(&self) -> u64 {
        self.content_hash
    }

    /// Whether the path is a regular file whose content or metadata changed at or after `time`.
    pub fn has_changed_since(&self, time: pitot_model::time::Time) -> bool {
        let time = (time.timestamp(), i64::from(time.timestamp_subsec_nanos()));
        fs::metadata(&self.path).is_ok_and(|now| now.is_file() && Stamp::of(&now).changed >= time)
    }

    /// Whether the content is what it was at the last read. Unless the metadata proves that, it reads the file again
    /// and remembers the new content, so a change is reported only once.
    pub fn is_unchanged(&mut self) -> bool {
        if self.stamp.is_some_and(|stamp| fs::metadata(&self.path).is_ok_and(|now| Stamp::of(&now) == stamp)) {
            return true;
        }
        let before = self.content_hash;
        (*self, _) = Self::read(self.path.clone());
        self.content_hash == before
    }
}

fn read_bounded(path: &Path, metadata: &Metadata) -> io::Result<Vec<u8>> {
    // Opening a pipe would block.
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::with_capacity(metadata.len().min(limits::FILE_BYTES) as usize + 1);
    fs::File::open(path)?.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Returns the text of a file without its byte order mark, or why it is not usable text.
pub fn decode(bytes: &[u8]) -> Result<&str, (Position, Diagnostic)> {
    let resave = |message: &str| Diagnostic::new(message).help("save it as UTF-8");
    if bytes.len() as u64 > limits::FILE_BYTES {
        let message = format!("the file is larger than {} MiB", limits::FILE_BYTES >> 20);
        return Err((Position::START, Diagnostic::new(message).help("split it")));
    }
    if let [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [0, 1..=0xFF, 0, ..] | [1..=0xFF, 0, _, 0, ..] = bytes {
        return Err((Position::START, resave("the file is UTF-16")));
    }
    let text = str::from_utf8(bytes)
        .map_err(|error| (position_after(&bytes[..error.valid_up_to()]), resave("the file is not valid UTF-8")))?;
    match text.find('\0') {
        Some(offset) => Err((position_after(&bytes[..offset]), resave("the file holds a NUL character"))),
        None => Ok(text.strip_prefix('\u{FEFF}').unwrap_or(text)),
    }
}

fn position_after(bytes: &[u8]) -> Position {
    let text = String::from_utf8_lossy(bytes);
    let column = text.chars().rev().take_while(|character| *character != '\n').count();
    Position { line: text.matches('\n').count() as u32 + 1, column: column as u32 + 1 }
}
