//! Lists the files that match one pattern. Everything here blocks.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pitot_connect::Fault;
use pitot_model::JsonMap;
use pitot_model::pattern::{KeyPattern, Segment};
use pitot_model::time::Time;
use serde_json::json;
use walkdir::WalkDir;

use super::fixed_folder;

#[derive(Clone, Debug)]
pub struct File {
    /// The path as the pattern spells it, so relative if that is.
    pub key: String,
    pub path: PathBuf,
    pub size: u64,
    pub modified: Time,
    /// When it was last written, moved or otherwise changed. Unlike `modified`, no copying tool can set this back.
    pub changed: Time,
}

impl File {
    fn new(key: String, path: PathBuf, metadata: &Metadata) -> Self {
        let time = |seconds, nanoseconds| Time::from_timestamp(seconds, nanoseconds as u32).unwrap_or_default();
        let modified = time(metadata.mtime(), metadata.mtime_nsec());
        let changed = time(metadata.ctime(), metadata.ctime_nsec());
        Self { key, path, size: metadata.len(), modified, changed }
    }

    /// Returns the file at `key` below `base`, or `None` if there is none.
    pub fn at(base: &Path, key: &str) -> Result<Option<Self>, Fault> {
        let path = base.join(key);
        let metadata = unless_absent(&path, std::fs::metadata(&path))?;
        Ok(metadata.filter(Metadata::is_file).map(|metadata| Self::new(key.to_owned(), path, &metadata)))
    }

    pub fn version(&self) -> String {
        format!("{}/{}", self.size, self.modified.timestamp_micros())
    }

    pub fn describe(&self) -> JsonMap {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let modified = chrono::SubsecRound::trunc_subsecs(self.modified, 6);
        let fields = [("path", json!(self.path.to_string_lossy())), ("key", json!(self.key)), ("name", json!(name))];
        let fields = fields.into_iter().chain([("size", json!(self.size)), ("modified", json!(modified))]);
        fields.map(|(name, value)| (name.to_owned(), value)).collect()
    }
}

/// What a walk through folders comes across.
pub enum Found {
    File(File),
    Unreadable(Unreadable),
}

/// A subfolder or link that may lead to matches, but that Pitot has no permission to read.
pub struct Unreadable {
    /// The path as the pattern spells it.
    pub key: String,
    /// The fault is transient, since the walk goes on without this place and its permissions may change.
    pub fault: Fault,
}

impl Unreadable {
    /// Returns the key that an arbitrary file in this folder would have, to test whether the whole folder is excluded.
    pub fn sample_key(&self) -> String {
        format!("{}/{}", self.key.trim_end_matches('/'), char::REPLACEMENT_CHARACTER)
    }
}

/// Turns an I/O error into a fault, except that a path that does not exist yet is `None`.
pub fn unless_absent<T>(path: &Path, outcome: io::Result<T>) -> Result<Option<T>, Fault> {
    let describe = |error: &io::Error| format!("cannot read {}: {error}", path.display());
    outcome.map(Some).or_else(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Ok(None),
        ErrorKind::PermissionDenied | ErrorKind::InvalidInput | ErrorKind::InvalidFilename => {
            Err(Fault::permanent(describe(&error)))
        }
        _ => Err(Fault::transient(describe(&error))),
    })
}

/// Returns the segments below a pattern's fixed folder, if it is a glob.
fn open_segments(pattern: &KeyPattern) -> Option<Vec<Segment>> {
    Some(pattern.segments()?.into_iter().skip(fixed_folder(pattern).matches('/').count()).collect())
}

/// Whether matches may lie in folders below the pattern's fixed one.
pub fn reaches_down(pattern: &KeyPattern) -> bool {
    pattern.literal().is_none() && !matches!(open_segments(pattern).as_deref(), Some([Segment::Pattern(_)]))
}

/// Returns the files that match, sorted by name. A relative pattern starts at `base`.
pub fn matching<'a>(
    base: &Path,
    pattern: &'a KeyPattern,
) -> Box<dyn Iterator<Item = Result<Found, Fault>> + Send + 'a> {
    if let Some(key) = pattern.literal() {
        return Box::new(File::at(base, &key).map(|file| file.map(Found::File)).transpose().into_iter());
    }
    let segments = open_segments(pattern);
    let prefix = pattern.prefix().into_owned();
    let folder = fixed_folder(pattern);
    let name_start = prefix[folder.len()..].to_owned();
    let may_hold_a_match = move |depth: usize, name: &str| {
        let Some(depth) = depth.checked_sub(1) else { return true };
        match segments.as_ref().map(|segments| (segments.get(depth), segments.last())) {
            Some((Some(Segment::Literal(literal)), _)) => literal == name,
            Some((Some(Segment::Pattern(segment)), _)) => segment.matches(name),
            Some((_, last)) => last == Some(&Segment::Rest),
            None => depth > 0 || name.starts_with(&name_start),
        }
    };
    let depth = open_segments(pattern)
        .filter(|segments| segments.last() != Some(&Segment::Rest))
        .map(|segments| segments.len());
    Box::new(walk(base, folder, depth, may_hold_a_match, |key| pattern.matches(key)))
}

/// Returns every file below `folder`, which ends in a slash.
pub fn below(base: &Path, folder: String) -> impl Iterator<Item = Result<Found, Fault>> + use<> {
    walk(base, folder, None, |_, _| true, |_| true)
}

/// Walks `folder` down to `max_depth`. `enter` is given each entry's depth and name, and `wanted` each file's key.
fn walk<Enter, Wanted>(
    base: &Path,
    folder: String,
    max_depth: Option<usize>,
    enter: Enter,
    wanted: Wanted,
) -> impl Iterator<Item = Result<Found, Fault>> + use<Enter, Wanted>
where
    Enter: Fn(usize, &str) -> bool + Clone,
    Wanted: Fn(&str) -> bool,
{
    let root = base.join(&folder);
    let max_depth = max_depth.unwrap_or(usize::MAX);
    let enter_entry = enter.clone();
    let entries = WalkDir::new(&root).follow_links(true).max_depth(max_depth).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(move |entry| enter_entry(entry.depth(), &entry.file_name().to_string_lossy()));
    entries.filter_map(move |entry| {
        let key_of = |path: &Path| format!("{folder}{}", path.strip_prefix(&root).unwrap_or(path).to_string_lossy());
        let file = entry.and_then(|entry| {
            let key = key_of(entry.path());
            let is_wanted = entry.depth() > 0 && entry.file_type().is_file() && wanted(&key);
            is_wanted.then(|| Ok(File::new(key, entry.path().to_owned(), &entry.metadata()?))).transpose()
        });
        let error: walkdir::Error = match file {
            Ok(file) => return file.map(|file| Ok(Found::File(file))),
            Err(error) => error,
        };
        let depth = error.depth();
        let path = error.path().map(Path::to_owned);
        // A loop of links has no I/O error, and is skipped.
        let error = error.into_io_error()?;
        if depth == 0 || error.kind() != ErrorKind::PermissionDenied {
            return unless_absent(path.as_deref().unwrap_or(&root), Err(error)).transpose();
        }
        let (key, place) = match path {
            Some(path) => {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                // The root of a mounted disk has a lost+found that only root may read, and no data lands there.
                if name == "lost+found" || !enter(depth, &name) {
                    return None;
                }
                (key_of(&path), path.display().to_string())
            }
            // walkdir names no path for a link to a folder that cannot be opened.
            None if depth < max_depth => (folder.clone(), format!("a linked folder below {}", root.display())),
            None => return None,
        };
        let fault = Fault::transient(format!("cannot read {place}: {error}"));
        Some(Ok(Found::Unreadable(Unreadable { key, fault })))
    })
}

/// Returns a fault if the DAG file's folder is missing on this machine, which must not be mistaken for files that have
/// yet to arrive.
pub fn missing_dag_folder(folder: &std::path::Path) -> Option<pitot_connect::Fault> {
    let cause = || format!("the DAG file's folder {} does not exist on this triggerer", folder.display());
    (!folder.is_dir()).then(|| pitot_connect::Fault::transient(cause()))
}

#[cfg(test)]
mod tests {
    use pitot_model::definition::Match;

    use super::*;

    #[test]
    fn a_walk_finds_just_what_the_pattern_matches() {
        let root = tempfile::tempdir().unwrap();
        let keys = ["in/a.csv", "in/b.txt", "in/x/a.csv", "in/x/y/a.csv", "in/z/done", "inner/a.csv", "top.csv"];
        for key in keys {
            std::fs::create_dir_all(root.path().join(key).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(key), key).unwrap();
        }
        let globs =
            ["*.csv", "in/*.csv", "in*/a.csv", "in/*/done", "in/**", "**/a.csv", "in/*/*/*", "in/a.csv", "in", "no/*"];
        let others = [("in/*.csv", Match::Wildcard), ("in.*/a", Match::Regex), ("in/(x|z)/[^/]*$", Match::Regex)];
        for (source, mode) in globs.map(|glob| (glob, Match::Glob)).into_iter().chain(others) {
            let pattern = KeyPattern::new(source, mode).unwrap();
            let found = Vec::from_iter(matching(root.path(), &pattern).map(|found| match found.unwrap() {
                Found::File(file) => file.key,
                Found::Unreadable(unreadable) => panic!("{}", unreadable.fault),
            }));
            assert_eq!(found, Vec::from_iter(keys.into_iter().filter(|key| pattern.matches(key))), "{source}");
        }
    }
}
