//! The state folder.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

const ADDRESS: &str = "address";

/// A value that comes from a variable or else from a file in the state folder, which is made at the first start.
pub struct Kept {
    variable: &'static str,
    file: &'static str,
    generate: fn() -> String,
}

pub const TOKEN: Kept = Kept { variable: "PITOT_TOKEN", file: "token", generate: || random_hex() + &random_hex() };
pub const SECRET_KEY: Kept = Kept {
    variable: "PITOT_SECRET_KEY",
    file: "secret-key",
    generate: || pitot_connect::SecretKey::generate().encode(),
};

fn random_hex() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

impl Kept {
    fn given(&self) -> Option<String> {
        std::env::var(self.variable).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub fn find(&self, state: &Path) -> Result<String> {
        let path = state.join(self.file);
        self.given().map_or_else(|| read(&path), Ok).with_context(|| {
            let (variable, path) = (self.variable, path.display());
            format!("start `pitot up` here, give its folder with --state, or set {variable}: cannot read {path}")
        })
    }
}

fn read(path: &Path) -> Result<String> {
    match std::fs::read_to_string(path)?.trim() {
        "" => bail!("{} is empty", path.display()),
        value => Ok(value.to_owned()),
    }
}

/// The URL of the server that runs on `state`, if one does.
pub fn address(state: &Path) -> Option<String> {
    read(&state.join(ADDRESS)).ok()
}

/// The folder, held by this process alone.
pub struct StateFolder {
    pub path: PathBuf,
    _lock: File,
}

impl StateFolder {
    pub fn lock(path: &Path) -> Result<Self> {
        let cannot = || format!("cannot use {} as the state folder", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(cannot)?;
        let lock = File::create(path.join("lock")).with_context(cannot)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: std::path::absolute(path)?, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                let at = address(path).map(|url| format!(", at {url}")).unwrap_or_default();
                bail!(
                    "another Pitot is already running on the state folder {}{at}; stop it, or give another --state",
                    path.display()
                )
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(cannot),
        }
    }

    pub fn keep(&self, kept: &Kept) -> Result<String> {
        kept.given().map_or_else(|| self.read_or_make(kept.file, kept.generate), Ok)
    }

    /// Names the process that holds this folder, the same at every start.
    pub fn node(&self) -> Result<String> {
        self.read_or_make("node", random_hex)
    }

    /// The default store's file, which only its owner may read.
    pub fn database(&self) -> Result<PathBuf> {
        let path = self.path.join("pitot.db");
        File::options().create(true).append(true).mode(0o600).open(&path)?;
        Ok(path)
    }

    pub fn announce(&self, url: &str) -> Result<()> {
        self.write(ADDRESS, url)
    }

    fn read_or_make(&self, name: &str, generate: fn() -> String) -> Result<String> {
        if !self.path.join(name).exists() {
            self.write(name, &generate())?;
        }
        read(&self.path.join(name))
    }

    /// Whole or not at all, durably, and readable by the owner alone.
    fn write(&self, name: &str, value: &str) -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        writeln!(file, "{value}")?;
        file.as_file().sync_all()?;
        file.persist(self.path.join(name))?;
        Ok(File::open(&self.path)?.sync_all()?)
    }
}

impl Drop for StateFolder {
    fn drop(&mut self) {
        _ = std::fs::remove_file(self.path.join(ADDRESS));
    }
}
