//! The file in which `pitot login` keeps a person's session for one server.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::settings::variable;

pub struct Login {
    folder: PathBuf,
    file: PathBuf,
}

impl Login {
    /// Returns the place for the session at the server with this URL, or `None` if the user has no home folder.
    pub fn at(url: &str) -> Option<Self> {
        let in_home = || variable("HOME").map(|home| PathBuf::from(home).join(".config"));
        let folder = variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(in_home)?.join("pitot/sessions");
        let file = folder.join(pitot_model::digest([url.trim_end_matches('/')]));
        Some(Self { folder, file })
    }

    pub fn token(&self) -> Option<String> {
        std::fs::read_to_string(&self.file).ok()
    }

    /// Only the user may read the file.
    pub fn keep(&self, token: &str) -> Result<()> {
        let write = || -> std::io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let mut draft = NamedTempFile::new_in(&self.folder)?;
            draft.write_all(token.as_bytes())?;
            draft.persist(&self.file)?;
            Ok(())
        };
        write().with_context(|| format!("cannot keep the session in {}", self.folder.display()))
    }

    pub fn forget(&self) -> Result<()> {
        std::fs::remove_file(&self.file).with_context(|| format!("cannot remove {}", self.file.display()))
    }
}
