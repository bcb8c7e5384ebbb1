//! The temporary folder in which one Pitot lives.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};

use crate::system::temp_folder;

pub(super) struct Root(TempDir);

impl Root {
    pub(super) fn new() -> Self {
        let root = Self(temp_folder("root"));
        for folder in ["dags", "state", "gates", "output"] {
            fs::create_dir(root.path().join(folder)).expect("make a folder");
        }
        root.write("gate", include_str!("gate.sh"));
        root
    }

    pub(super) fn path(&self) -> &Path {
        self.0.path()
    }

    /// Puts the root's path in place of `$ROOT`.
    pub(super) fn expand(&self, text: &str) -> String {
        text.replace("$ROOT", &self.path().to_string_lossy())
    }

    /// Writes a file by a rename, so that no watcher sees half of it.
    pub(super) fn write(&self, path: &str, text: &str) {
        let draft = NamedTempFile::new_in(self.path().join("output")).expect("make a file");
        fs::write(&draft, self.expand(text)).expect("write a file");
        let mode = if text.starts_with("#!") { 0o755 } else { 0o644 };
        fs::set_permissions(&draft, Permissions::from_mode(mode)).expect("set a file's mode");
        let path = self.path().join(path);
        fs::create_dir_all(path.parent().expect("a file's path")).expect("make the file's folder");
        draft.persist(&path).expect("move a file into place");
    }

    /// A new, empty file for a command's input or output.
    pub(super) fn scratch_file(&self) -> PathBuf {
        NamedTempFile::new_in(self.path().join("output")).expect("make a file").keep().expect("keep a file").1
    }
}

pub(super) fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).expect("make a folder");
    for entry in fs::read_dir(from).unwrap_or_else(|error| panic!("cannot read {}: {error}", from.display())) {
        let entry = entry.expect("read a folder");
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).expect("copy a file");
        }
    }
}
