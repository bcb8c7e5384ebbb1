//! Looks for files as Airflow's `FileSensor` does, by the rules of Python's `glob`. Everything here blocks.
//!
//! As in Python, a folder that cannot be read counts as empty.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use pitot_model::definition::Match;
use pitot_model::pattern::KeyPattern;
use walkdir::{DirEntry, WalkDir};

/// How `**` is read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Glob {
    /// `**` is the same as `*`.
    Flat,
    /// `**` between two slashes stands for any number of folders.
    Recursive,
}

impl Glob {
    /// Whether `pattern` matches a file, or a folder with a file anywhere below it. A relative one starts at `base`.
    pub fn finds_a_file(self, base: &Path, pattern: &str) -> bool {
        let root = if pattern.starts_with('/') { Path::new("/") } else { base };
        let mut paths = vec![root.to_owned()];
        for segment in pattern.split('/') {
            paths = paths.iter().flat_map(|folder| self.step(folder, segment)).collect();
            // Two `**` reach the same folder in many ways.
            paths.sort_unstable();
            paths.dedup();
        }
        paths.iter().any(|path| path.is_file() || holds_a_file(path))
    }

    /// Returns the paths in or below `folder` that one segment of a pattern stands for.
    fn step(self, folder: &Path, segment: &str) -> Vec<PathBuf> {
        if !segment.contains(['*', '?', '[']) {
            return vec![folder.join(segment)];
        }
        if self == Self::Recursive && segment == "**" {
            // The slash that `join` adds keeps a file from matching.
            let entries = WalkDir::new(folder.join("")).follow_links(true).into_iter();
            let visible = entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.file_name()));
            return visible.flatten().map(DirEntry::into_path).collect();
        }
        let Ok(pattern) = KeyPattern::new(segment, Match::Wildcard) else { return Vec::new() };
        let names = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let visible = names.filter(|name| segment.starts_with('.') || !is_hidden(name));
        visible.filter(|name| pattern.matches(&name.to_string_lossy())).map(|name| folder.join(name)).collect()
    }
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}

/// Like Python's `os.walk`, this follows no link to a folder, and takes all that is no folder for a file.
fn holds_a_file(folder: &Path) -> bool {
    WalkDir::new(folder).min_depth(1).into_iter().flatten().any(|entry| !entry.path().is_dir())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_airflows_sensor_finds() {
        let root = tempfile::tempdir().unwrap();
        for key in ["batch_1/deep/part", "marked/.done", "busy/export.tmp", "{a,b}.csv", ".secret/key.pem"] {
            std::fs::create_dir_all(root.path().join(key).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(key), "").unwrap();
        }
        std::fs::create_dir_all(root.path().join("hollow/inner")).unwrap();
        let finds = |glob: Glob, pattern: &str| glob.finds_a_file(root.path(), pattern);

        for pattern in ["batch_*", "marked", "marked/", "marked/.*", "busy/*", "{a,b}.csv", "**/deep", "[!x]usy"] {
            assert!(finds(Glob::Flat, pattern), "{pattern}");
        }
        for pattern in ["hollow", "marked/*", "**/part", "*/key.pem", "busy/export.tmp/", "absent/*"] {
            assert!(!finds(Glob::Flat, pattern), "{pattern}");
        }
        assert!(finds(Glob::Recursive, "**/part") && finds(Glob::Recursive, "busy/**/*.tmp"));
        assert!(!finds(Glob::Recursive, "**/key.pem"));
        assert!(Glob::Flat.finds_a_file(Path::new("/absent"), &format!("{}/busy", root.path().display())));
    }
}
