//! One name in the DAG folder, and what stands for it in the snapshot and the work folder.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The endings of files that a task may run or import.
const SCRIPTS: &str = "sh bash zsh ksh py pyc so sql awk sed jq js mjs cjs ts rb pl pm php r lua jar mk";
const SCRIPT_NAMES: [&str; 3] = [".env", "Makefile", "makefile"];
/// The endings of the other files that Pitot would load.
const DEFINITIONS: &str = "yaml yml zip";
const IGNORE_FILES: [&str; 2] = [".pitotignore", ".airflowignore"];
/// File systems keep coarse times, so a second write this soon after the first may leave a stamp as it was.
const SETTLE_MILLISECONDS: u64 = 50;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A folder that definitions are read from. Each tree has a folder of its own for it.
    Folder,
    /// Any other folder, such as a watched one.
    LinkedFolder,
    /// A file that a task may run or import. It is copied, and restored when a task has changed it.
    Script,
    /// A file that Pitot loads. It is copied. Nothing loads the copy, so a task's version stays until the author's
    /// changes.
    Definition,
    /// Any other file. Both trees only link to it.
    LinkedFile,
}

impl Kind {
    pub fn of_file(path: &Path, metadata: &Metadata) -> Self {
        let name = path.file_name().unwrap_or_default();
        let ending = path.extension();
        let ends_in = |list: &str| ending.is_some_and(|it| list.split(' ').any(|one| it.eq_ignore_ascii_case(one)));
        let is_program = ending.is_none() && metadata.mode() & 0o111 != 0;
        if !metadata.is_file() {
            Self::LinkedFile
        } else if ends_in(DEFINITIONS) || IGNORE_FILES.iter().any(|one| name == *one) {
            Self::Definition
        } else if is_program || ends_in(SCRIPTS) || SCRIPT_NAMES.iter().any(|one| name == *one) {
            Self::Script
        } else {
            Self::LinkedFile
        }
    }
}

/// The paths of one entry in the DAG folder, in the snapshot and in the work folder.
pub struct Paths {
    pub source: PathBuf,
    pub snapshot: PathBuf,
    pub work: PathBuf,
}

impl Paths {
    pub fn join(&self, below: &Path) -> Self {
        let join = |top: &Path| top.components().chain(below.components()).collect::<PathBuf>();
        Self { source: join(&self.source), snapshot: join(&self.snapshot), work: join(&self.work) }
    }
}

/// The metadata by which a change to a file is noticed without reading it.
#[derive(Clone, Copy, PartialEq)]
pub struct FileStamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl FileStamp {
    fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().map(|it| Self {
            inode: it.ino(),
            size: it.size(),
            modified: (it.mtime(), it.mtime_nsec()),
            changed: (it.ctime(), it.ctime_nsec()),
        })
    }

    /// Returns `None` if the file has changed so recently that a further change might leave the same stamp.
    pub fn settled(path: &Path) -> Option<Self> {
        Self::of(path).filter(|stamp| {
            let (seconds, nanoseconds) = stamp.changed;
            let changed = seconds.saturating_mul(1_000).saturating_add(nanoseconds / 1_000_000);
            pitot_model::time::now().timestamp_millis().abs_diff(changed) > SETTLE_MILLISECONDS
        })
    }
}

pub struct Entry {
    pub kind: Kind,
    paths: Paths,
    /// The stamps of the original and of the copy, from when that was made.
    original: Option<FileStamp>,
    copy: Option<FileStamp>,
}

impl Entry {
    pub fn new(kind: Kind, paths: Paths) -> Self {
        Self { kind, paths, original: None, copy: None }
    }

    /// Whether the entry must be up to date for the very next task, however large the DAG folder is.
    pub fn is_checked_before_each_task(&self) -> bool {
        !matches!(self.kind, Kind::Definition | Kind::LinkedFile)
    }

    pub fn update(&mut self) -> io::Result<()> {
        match self.kind {
            Kind::Folder => return make_folder(&self.paths.snapshot).and_then(|()| make_folder(&self.paths.work)),
            Kind::Script | Kind::Definition => self.update_copy()?,
            Kind::LinkedFolder | Kind::LinkedFile => make_link(&self.paths.source, &self.paths.snapshot)?,
        }
        if !self.is_checked_before_each_task() && self.has_a_newer_saved_file() {
            return Ok(());
        }
        make_link(&self.paths.snapshot, &self.paths.work)
    }

    /// Whether a task has put a file of its own in place of the link, since the original last changed.
    fn has_a_newer_saved_file(&self) -> bool {
        let changed = |path: &Path| FileStamp::of(path).map(|stamp| stamp.changed);
        let is_saved = self.paths.work.symlink_metadata().is_ok_and(|it| !it.is_symlink());
        is_saved && changed(&self.paths.work) >= changed(&self.paths.source)
    }

    fn update_copy(&mut self) -> io::Result<()> {
        let original = FileStamp::settled(&self.paths.source);
        let copy = FileStamp::of(&self.paths.snapshot);
        let is_intact = copy.is_some() && (self.kind == Kind::Definition || copy == self.copy);
        if is_intact && original.is_some() && original == self.original {
            return Ok(());
        }
        match File::open(&self.paths.source) {
            Ok(file) => replace_with_copy(file, &self.paths.snapshot)?,
            // With a link in place of the copy, the task that needs the file gets the true error.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
                self.original = None;
                return make_link(&self.paths.source, &self.paths.snapshot);
            }
            Err(error) => return Err(error),
        }
        self.original = original;
        self.copy = FileStamp::of(&self.paths.snapshot);
        Ok(())
    }
}

/// Replaces `path` in one step, so that a task that is running the earlier copy can go on with it.
fn replace_with_copy(mut original: File, path: &Path) -> io::Result<()> {
    let metadata = original.metadata()?;
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    io::copy(&mut original, draft.as_file_mut())?;
    draft.as_file().set_permissions(metadata.permissions())?;
    // With the original's time, any later write changes the copy's stamp.
    draft.as_file().set_modified(metadata.modified()?)?;
    if path.is_dir() {
        free_name(path)?;
    }
    draft.into_temp_path().persist(path).map_err(|failure| failure.error)
}

fn make_folder(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => return Ok(()),
        Ok(_) => free_name(path)?,
        Err(_) => {}
    }
    fs::create_dir_all(path)
}

fn make_link(target: &Path, path: &Path) -> io::Result<()> {
    if path.read_link().is_ok_and(|found| found == target) {
        return Ok(());
    }
    free_name(path)?;
    symlink(target, path)
}

/// Frees a name. A folder with files in it is set aside, since tasks have saved those.
fn free_name(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        return remove(path);
    }
    let aside = || path.with_added_extension(format!("saved-{}", pitot_model::time::now().timestamp_micros()));
    fs::remove_dir(path).or_else(|_| fs::rename(path, aside()))
}

/// Removes a file or a link, if there is one.
pub fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Moves a file or a folder to a free name. Without `may_copy`, it stays if that is on another file system.
pub fn move_to(from: &Path, to: &Path, may_copy: bool) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    match fs::rename(from, to) {
        Err(error) if error.kind() == ErrorKind::CrossesDevices && !may_copy => Ok(()),
        Err(error) if error.kind() == ErrorKind::CrossesDevices => {
            let moved = Command::new("mv").arg(from).arg(to).output()?;
            let complaint = String::from_utf8_lossy(&moved.stderr).trim().to_owned();
            if moved.status.success() { Ok(()) } else { Err(io::Error::other(complaint)) }
        }
        other => other,
    }
}
