//! Keeps what each Python file defined on disk, so that a restart need not wait for Python.
//!
//! A description may hold secrets, so it is encrypted. It opens only with the same key, bridge, Python and file.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pitot_connect::Vault;
use pitot_model::digest;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fork_server::SOURCES;
use crate::task_api::SecretRead;

/// A larger entry is not kept, and its file is read at every start.
const MAX_ENTRY_BYTES: usize = 64 << 20;

/// A file's description, with what it was made from.
#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The path and the content's hash of the file itself, and then of all that it read.
    pub inputs: Vec<(PathBuf, u64)>,
    pub secrets_read: Vec<SecretRead>,
    /// The JSON of a `Result`: the file's description, or why its process gave none.
    pub description: Value,
}

pub(crate) struct Cache {
    folder: PathBuf,
    vault: Arc<Vault>,
    /// A digest of this build's release and Python code.
    build: String,
}

impl Cache {
    pub fn new(folder: PathBuf, vault: Arc<Vault>) -> Self {
        let build = digest(SOURCES.iter().map(|(_, text)| *text).chain([env!("CARGO_PKG_VERSION")]));
        Self { folder, vault, build }
    }

    /// `python` is the identity of the Python that would read the file.
    pub fn get(&self, python: &str, file: &Path) -> Option<Entry> {
        let sealed = std::fs::read_to_string(self.folder.join(entry_name(file))).ok()?;
        serde_json::from_str(&self.vault.open_variable(&self.label(python, file), sealed)?).ok()
    }

    /// A write that is cut short leaves an entry that does not open, which is harmless.
    pub fn put(&self, python: &str, file: &Path, entry: &Entry) -> io::Result<()> {
        let plain = serde_json::to_string(entry)?;
        if plain.len() > MAX_ENTRY_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let sealed = self.vault.seal_variable(&self.label(python, file), &plain).sealed;
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let path = self.folder.join(entry_name(file));
        File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?.write_all(sealed.as_bytes())
    }

    /// Deletes the entries of all other files.
    pub fn keep_only<'a>(&self, files: impl Iterator<Item = &'a PathBuf>) {
        let kept = HashSet::<OsString>::from_iter(files.map(|file| entry_name(file).into()));
        for entry in std::fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if !kept.contains(&entry.file_name()) {
                _ = std::fs::remove_file(entry.path());
            }
        }
    }

    fn label(&self, python: &str, file: &Path) -> String {
        digest([self.build.as_str(), python, &*file.to_string_lossy()])
    }
}

fn entry_name(file: &Path) -> String {
    digest([&*file.to_string_lossy()])
}
