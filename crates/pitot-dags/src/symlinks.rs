//! Resolves the symlinks in paths that need not exist.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

/// Resolves symlinks. It asks the file system about each name only once, so it must not be kept for long.
#[derive(Default)]
pub struct SymlinkResolver(HashMap<OsString, Option<PathBuf>>);

impl SymlinkResolver {
    pub fn resolve(&mut self, path: &Path) -> PathBuf {
        let mut real = PathBuf::new();
        for component in path.components() {
            step(&mut real, component);
            if !self.0.contains_key(real.as_os_str()) {
                let target = if real.is_symlink() { real.canonicalize().ok() } else { None };
                self.0.insert(real.clone().into(), target);
            }
            if let Some(Some(target)) = self.0.get(real.as_os_str()) {
                real.clone_from(target);
            }
        }
        real
    }
}

/// Returns the path without `.` and `..`, as if it held no symlink.
pub fn simplified(path: &Path) -> PathBuf {
    let mut simple = PathBuf::new();
    for component in path.components() {
        step(&mut simple, component);
    }
    simple
}

fn step(path: &mut PathBuf, component: Component) {
    match component {
        Component::CurDir => {}
        Component::ParentDir => {
            path.pop();
        }
        other => path.push(other),
    }
}
