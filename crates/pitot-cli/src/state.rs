//! The state folder, which holds the token, the secret key, the default store, and each process's lock and address.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use pitot_store::Location;
use tempfile::NamedTempFile;

use crate::node::Role;
use crate::settings;

const ADDRESS: &str = "address";
const OTHER_STORE: &str = "other-store";
const LOCK: &str = "lock";
/// Each process that a restart in place has started holds a shared lock on this file.
const GENERATIONS_LOCK: &str = "generations.lock";
const NODE: &str = "node";
/// How long a start waits for the processes of a killed Pitot to end.
const GENERATIONS_WAIT: Duration = Duration::from_secs(10);

/// A secret that comes from a variable or else from a file in the state folder, which is made at the first start.
pub struct StateSecret {
    variable: &'static str,
    file: &'static str,
    generate: fn() -> String,
}

pub const TOKEN: StateSecret =
    StateSecret { variable: "PITOT_TOKEN", file: "token", generate: || random_hex() + &random_hex() };
pub const SECRET_KEY: StateSecret = StateSecret {
    variable: "PITOT_SECRET_KEY",
    file: "secret-key",
    generate: || pitot_connect::SecretKey::generate().encode(),
};

fn random_hex() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

impl StateSecret {
    fn given(&self) -> Option<String> {
        settings::variable(self.variable)
    }

    pub fn find(&self, state: &Path) -> Result<String> {
        let path = state.join(self.file);
        self.given().map_or_else(|| read(&path), Ok).with_context(|| {
            let variable = self.variable;
            let path = path.display();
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

/// Returns the URL of a server that runs on `state`, if one does. A killed server leaves its address file behind, but
/// unlocked.
pub fn address(state: &Path) -> Option<String> {
    let mut files = std::iter::once(state.to_owned()).chain(parts(state, Role::Server)).map(|part| part.join(ADDRESS));
    read(&files.find(|path| File::open(path).is_ok_and(|file| file.try_lock_shared().is_err()))?).ok()
}

/// Returns the subfolders in which processes of `role` run, or have run.
pub fn parts(state: &Path, role: Role) -> impl Iterator<Item = PathBuf> {
    (1..).map(move |number| part(state, role, number)).take_while(|part| part.is_dir())
}

/// Returns a short name for the Pitot that holds the part `own`. A copy of the folder gets another name.
pub fn unique_name(own: &Path) -> Result<String> {
    let lock = own.join(LOCK).metadata()?;
    let place = format!("{}:{}", lock.dev(), lock.ino());
    Ok(pitot_model::digest([read(&own.join(NODE))?.as_str(), place.as_str()]).chars().take(24).collect())
}

fn part(state: &Path, role: Role, number: u32) -> PathBuf {
    state.join(format!("{role}-{number}"))
}

/// Returns the path of the default store's file.
pub fn database(state: &Path) -> PathBuf {
    state.join("pitot.db")
}

/// Returns the default store's file, or fails if Pitot has since run on another store. The error suggests `flag`.
pub fn current_database(state: &Path, flag: &str) -> Result<PathBuf> {
    let note = state.join(OTHER_STORE);
    if !note.try_exists().with_context(|| format!("cannot read {}", note.display()))? {
        return Ok(database(state));
    }
    let other = read(&note).map(|other| format!(", {other}")).unwrap_or_default();
    bail!("Pitot last ran in {} on another store{other}; say which you mean with {flag}", state.display())
}

/// The store that a URL names, or else the state folder's.
pub enum ChosenStore {
    Named(String),
    Default(PathBuf),
}

impl ChosenStore {
    pub fn new(url: Option<String>, default: impl FnOnce() -> Result<PathBuf>) -> Result<Self> {
        url.map_or_else(|| default().map(Self::Default), |url| Ok(Self::Named(url)))
    }

    pub fn location(&self) -> Result<Location<'_>> {
        Ok(match self {
            Self::Named(url) => Location::parse(url)?,
            Self::Default(path) => Location::Sqlite(path),
        })
    }
}

/// The state folder, with a lock on the part of it (`own`) that only this Pitot uses.
pub struct StateFolder {
    path: PathBuf,
    pub own: PathBuf,
    /// A copy of this file keeps the lock too.
    pub lock: File,
    /// Whether an earlier process of this Pitot holds the folder and the store for this one.
    pub is_inherited: bool,
}

impl StateFolder {
    /// Locks the whole folder, as `pitot up` does.
    pub fn lock(path: &Path) -> Result<Self> {
        Self::hold(path, path)?.with_context(|| {
            let at = address(path).map(|url| format!(", at {url}")).unwrap_or_default();
            let folder = path.display();
            format!(
                "another Pitot is already running on the state folder {folder}{at}; stop it, or give another --state"
            )
        })
    }

    /// Locks the first free subfolder for `role`, so that the roles on one machine can share a token and a secret key.
    pub fn share(path: &Path, role: Role) -> Result<Self> {
        let mut parts = (1..).map(|number| Self::hold(path, &part(path, role, number)));
        parts.find_map(Result::transpose).context("no part of the state folder is free")?
    }

    fn hold(path: &Path, own: &Path) -> Result<Option<Self>> {
        let cannot = || format!("cannot use {} as the state folder", path.display());
        DirBuilder::new().recursive(true).mode(0o700).create(own).with_context(cannot)?;
        let lock = File::create(own.join(LOCK)).with_context(cannot)?;
        match lock.try_lock() {
            Ok(()) => {
                let path = std::path::absolute(path)?;
                let own = std::path::absolute(own)?;
                wait_for_earlier_generations(&own)?;
                Ok(Some(Self { path, own, lock, is_inherited: false }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(cannot),
        }
    }

    /// Uses the part `own` of the folder, which the process that has started this one keeps locked.
    pub fn inherit(path: &Path, own: PathBuf) -> Result<Self> {
        let lock = File::create(own.join(GENERATIONS_LOCK))
            .with_context(|| format!("cannot use {} as the state folder", path.display()))?;
        lock.lock_shared()?;
        Ok(Self { path: std::path::absolute(path)?, own, lock, is_inherited: true })
    }

    pub fn secret(&self, secret: &StateSecret) -> Result<String> {
        secret.given().map_or_else(|| read_or_make(&self.path, secret.file, secret.generate), Ok)
    }

    /// Returns this process's node name, which is the same at every start on this part of the folder.
    pub fn node(&self) -> Result<String> {
        read_or_make(&self.own, NODE, random_hex)
    }

    /// The default store's file, which only its owner may read.
    pub fn database(&self) -> Result<PathBuf> {
        let path = database(&self.path);
        File::options().create(true).append(true).mode(0o600).open(&path)?;
        Ok(path)
    }

    /// Records which store is in use, so that later commands do not mistake an abandoned default store for it.
    pub fn note_store(&self, store: Location<'_>) -> Result<()> {
        let note = self.path.join(OTHER_STORE);
        let default = database(&self.path).canonicalize().ok();
        if !matches!(store, Location::Sqlite(path) if path.canonicalize().ok() == default) {
            synced_temp_file(&self.path, &store.to_string())?.persist(note)?;
        } else if note.exists() {
            std::fs::remove_file(note)?;
        }
        Ok(())
    }

    /// Tells the command line where the API is, for as long as the result is kept.
    pub fn write_address(&self, url: &str) -> Result<AddressFile> {
        let draft = synced_temp_file(&self.own, url)?;
        draft.as_file().lock()?;
        let path = self.own.join(ADDRESS);
        Ok(AddressFile { file: draft.persist(&path)?, path })
    }
}

/// The locked file that holds the API's address. Dropping it removes the file, unless a later one has taken its place.
pub struct AddressFile {
    file: File,
    path: PathBuf,
}

impl Drop for AddressFile {
    fn drop(&mut self) {
        if self.file.metadata().is_ok_and(|file| file.nlink() > 0) {
            _ = std::fs::remove_file(&self.path);
        }
    }
}

/// When a Pitot that was restarted in place is killed, its other processes keep the port and the store a moment longer.
fn wait_for_earlier_generations(own: &Path) -> Result<()> {
    let Ok(lock) = File::open(own.join(GENERATIONS_LOCK)) else { return Ok(()) };
    let began = Instant::now();
    while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
        if began.elapsed() > GENERATIONS_WAIT {
            bail!("a process of an earlier Pitot still uses the state folder {}; end it first", own.display());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// Reads a file of the folder, and first makes it if it is missing. Processes that start together all get the first
/// one's value.
fn read_or_make(folder: &Path, name: &str, generate: fn() -> String) -> Result<String> {
    let path = folder.join(name);
    if !path.exists() {
        match synced_temp_file(folder, &generate())?.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => return Err(failure.into()),
            _ => File::open(folder)?.sync_all()?,
        }
    }
    read(&path)
}

/// Writes `value` to a temporary file that only its owner may read, and syncs it. The caller gives the file its name.
fn synced_temp_file(folder: &Path, value: &str) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(file, "{value}")?;
    file.as_file().sync_all()?;
    Ok(file)
}
