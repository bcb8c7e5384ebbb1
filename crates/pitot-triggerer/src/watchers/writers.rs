//! Finds the files that processes hold open for writing.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// Returns those of `paths` that are being written, as far as `/proc` shows: on Linux, by processes that this one may
/// inspect.
pub fn being_written(paths: &[PathBuf]) -> HashSet<PathBuf> {
    const OWNER_WRITE: u32 = 0o200;
    let entries = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let processes = entries("/proc".into()).filter(|entry| entry.file_name().to_string_lossy().parse::<u32>().is_ok());
    // A descriptor's link has the mode in which it was opened. Its target is not examined, since that would hang on a
    // dead mount.
    let descriptors = processes.flat_map(|process| entries(process.path().join("fd")));
    let writable =
        descriptors.filter(|link| link.metadata().is_ok_and(|own| own.permissions().mode() & OWNER_WRITE != 0));
    let written: HashSet<PathBuf> = writable.filter_map(|link| std::fs::read_link(link.path()).ok()).collect();
    paths.iter().filter(|path| path.canonicalize().is_ok_and(|real| written.contains(&real))).cloned().collect()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn only_a_writer_counts() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["written", "read", "closed"].map(|name| folder.path().join(name));
        for path in &paths {
            std::fs::write(path, "x").unwrap();
        }
        let _held = (std::fs::File::options().append(true).open(&paths[0]), std::fs::File::open(&paths[1]));
        assert_eq!(super::being_written(&paths), [paths[0].clone()].into());
    }
}
