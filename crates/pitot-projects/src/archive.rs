//! A project's code as a tar archive, for a pod that has neither the folder nor access to git.
//!
//! For a project from git, the archive holds the commit. For a project in a folder, it holds the DAG folder, and beside
//! it the code in Airflow's home.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::Stream;
use pitot_airflow::Home;
use tar::{Builder, EntryType, Header};
use tokio::io::AsyncReadExt;
use walkdir::{DirEntry, WalkDir};

use crate::Checkout;

/// The most bytes in an archive, as counted from the sizes of its files.
pub const ARCHIVE_BYTES: u64 = 256 * 1024 * 1024;
/// What an entry is counted as beside its content. This covers its header, and limits the number of entries.
const ENTRY_BYTES: u64 = 2 * 1024;
/// A tar archive is made of blocks of this size, and ends with two empty ones.
const BLOCK_BYTES: usize = 512;
const READ_BYTES: u64 = 64 * 1024;
/// The entries of Airflow's home that tasks read.
const IN_AIRFLOW_HOME: [&str; 4] = ["airflow.cfg", "config", "include", "plugins"];
/// A folder that has one of these files is a virtual environment, or a state folder of Pitot's.
const MARKS_OF_OTHER_FOLDERS: [&str; 2] = ["pyvenv.cfg", "secret-key"];

/// Why a project's files cannot be packed.
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    /// The files are past [`ARCHIVE_BYTES`].
    #[error("the project's files are past the limit of {} MiB for a pod; {} is the largest so far", ARCHIVE_BYTES >> 20, .0.display())]
    TooLarge(PathBuf),
    /// The DAG folder is itself one of the private paths.
    #[error("the DAG folder is also Pitot's state folder, so no pod gets it; give another --state")]
    IsPrivate,
    /// The DAG folder cannot be read. This may pass.
    #[error("the server cannot read the project's files: {0}")]
    Unreadable(#[from] io::Error),
}

/// The list of the files that a pod gets.
pub struct Archive {
    entries: Vec<Entry>,
    /// Keeps a commit's files on disk until they have been sent.
    checkout: Arc<Checkout>,
}

struct Entry {
    source: PathBuf,
    /// The path in the archive.
    name: PathBuf,
    metadata: Metadata,
}

/// Returns the path that the DAG folder of a project in a folder has in its archive.
pub(crate) fn name_of_dag_folder(root: &Path) -> PathBuf {
    root.file_name().map_or_else(|| "dags".into(), PathBuf::from)
}

impl Archive {
    /// Lists the files of `checkout`. It leaves out the project's `data` folders, whose paths start from the DAG folder,
    /// and Pitot's own `private` files and folders. This blocks the thread.
    pub fn list(checkout: Arc<Checkout>, data: &BTreeSet<String>, private: &[PathBuf]) -> Result<Self, ArchiveError> {
        let setup = checkout.setup();
        let mut listing = Listing::default();
        if let Some(commit) = &setup.checkout {
            std::fs::read_dir(commit)?;
            listing.add(commit, Path::new(""))?;
            return Ok(Self { entries: listing.entries, checkout });
        }
        let root = setup.root.canonicalize()?;
        std::fs::read_dir(&root)?;
        let private = Vec::from_iter(private.iter().filter_map(|path| path.canonicalize().ok()));
        if private.contains(&root) {
            return Err(ArchiveError::IsPrivate);
        }
        let data = data.iter().filter_map(|path| root.join(path).canonicalize().ok());
        listing.left_out = data.chain(private).filter(|path| !root.starts_with(path)).collect();
        listing.is_plain_folder = true;
        let dags = name_of_dag_folder(&setup.root);
        listing.add(&root, &dags)?;
        let home = Home::of(setup).path().to_owned();
        for name in IN_AIRFLOW_HOME.map(Path::new).into_iter().filter(|name| *name != dags) {
            listing.add(&home.join(name), name)?;
        }
        Ok(Self { entries: listing.entries, checkout })
    }

    /// Returns the archive's bytes. It reads one file at a time, and fails if a file has shrunk or gone since the listing.
    pub fn into_stream(self) -> impl Stream<Item = io::Result<Vec<u8>>> + Send {
        let Self { entries, checkout } = self;
        async_stream::try_stream! {
            let _kept = checkout;
            let mut unsent = Vec::new();
            for entry in entries {
                unsent.extend(entry.header()?);
                if entry.metadata.is_file() {
                    let mut file = tokio::fs::File::open(&entry.source).await?;
                    let mut left = entry.metadata.len();
                    while left > 0 {
                        let mut part = vec![0; left.min(READ_BYTES) as usize];
                        file.read_exact(&mut part).await?;
                        left -= part.len() as u64;
                        unsent.extend(part);
                        if left > 0 {
                            yield std::mem::take(&mut unsent);
                        }
                    }
                    let length = entry.metadata.len() as usize;
                    unsent.extend(std::iter::repeat_n(0, length.next_multiple_of(BLOCK_BYTES) - length));
                }
                if unsent.len() as u64 >= READ_BYTES {
                    yield std::mem::take(&mut unsent);
                }
            }
            unsent.extend([0; 2 * BLOCK_BYTES]);
            yield unsent;
        }
    }

    /// Writes the files of an archive below `folder`, and nowhere else. This blocks the thread.
    pub fn unpack(archive: impl io::Read, folder: &Path) -> io::Result<()> {
        tar::Archive::new(archive).unpack(folder)
    }
}

impl Entry {
    /// Returns the blocks that come before the entry's content.
    fn header(&self) -> io::Result<Vec<u8>> {
        let mut header = Header::new_gnu();
        header.set_metadata(&self.metadata);
        // The pod's user owns the copy, and may write to it even if the original is read-only.
        let owner_may = if self.metadata.is_dir() { 0o700 } else { 0o600 };
        header.set_mode(header.mode()? | owner_may);
        let mut builder = Builder::new(Vec::new());
        if header.entry_type() == EntryType::Symlink {
            builder.append_link(&mut header, &self.name, self.source.read_link()?)?;
        } else {
            builder.append_data(&mut header, &self.name, io::empty())?;
        }
        Ok(std::mem::take(builder.get_mut()))
    }
}

#[derive(Default)]
struct Listing {
    /// In a plain folder, links are followed and hidden names are left out. In a commit, a link stays a link, so that it
    /// cannot fetch a file of the server's.
    is_plain_folder: bool,
    /// Paths without symlinks.
    left_out: Vec<PathBuf>,
    entries: Vec<Entry>,
    bytes: u64,
}

impl Listing {
    /// Adds what lies at `top` under the path `name`. What does not exist or cannot be read is passed over.
    fn add(&mut self, top: &Path, name: &Path) -> Result<(), ArchiveError> {
        let mut walk = WalkDir::new(top).follow_links(self.is_plain_folder).sort_by_file_name().into_iter();
        while let Some(found) = walk.next() {
            let Ok(found) = found else { continue };
            let Ok(metadata) = found.metadata() else { continue };
            if !self.is_wanted(&found) {
                if metadata.is_dir() {
                    walk.skip_current_dir();
                }
                continue;
            }
            let below = found.path().strip_prefix(top).unwrap_or(Path::new(""));
            let name: PathBuf = name.components().chain(below.components()).collect();
            if name.as_os_str().is_empty() {
                continue;
            }
            self.bytes += ENTRY_BYTES + if metadata.is_file() { metadata.len() } else { 0 };
            self.entries.push(Entry { source: found.into_path(), name, metadata });
            if self.bytes > ARCHIVE_BYTES {
                let largest = self.entries.iter().max_by_key(|entry| entry.metadata.len());
                return Err(ArchiveError::TooLarge(largest.map(|entry| entry.name.clone()).unwrap_or_default()));
            }
        }
        Ok(())
    }

    fn is_wanted(&self, found: &DirEntry) -> bool {
        let path = found.path();
        let kind = found.file_type();
        if !self.is_plain_folder {
            return !is_never_sent(path);
        }
        let Ok(real) = path.canonicalize() else { return false };
        if self.left_out.iter().any(|left_out| real.starts_with(left_out)) {
            return false;
        }
        let is_below_top = found.depth() > 0;
        let is_hidden = found.file_name().as_encoded_bytes().starts_with(b".") && found.file_name() != ".airflowignore";
        if is_below_top && (is_hidden || is_never_sent(path) || is_never_sent(&real)) {
            return false;
        }
        if kind.is_dir() {
            return !is_below_top || !MARKS_OF_OTHER_FOLDERS.iter().any(|mark| path.join(mark).exists());
        }
        let is_forbidden = || std::fs::File::open(path).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        kind.is_file() && !is_forbidden()
    }
}

/// Whether the name is that of Pitot's settings, of a file of secret variables, or of Python's bytecode.
fn is_never_sent(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    matches!(&*name, "pitot.toml" | ".env" | "__pycache__") || name.starts_with(".env.")
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use futures::TryStreamExt;
    use pitot_airflow::{Airflow, Setup};

    use super::*;

    fn write(top: &Path, paths: &[&str]) {
        for path in paths {
            fs::create_dir_all(top.join(path).parent().unwrap()).unwrap();
            fs::write(top.join(path), path).unwrap();
        }
    }

    fn checkout(root: PathBuf, commit: Option<PathBuf>) -> Arc<Checkout> {
        Checkout::new(Arc::new(Airflow::new(Setup {
            checkout: commit,
            ..Setup::new("p".into(), root, "python3".into())
        })))
    }

    /// Returns the folder that the archive was unpacked into, and the paths of all that is no folder there.
    async fn unpacked(archive: Archive) -> (tempfile::TempDir, Vec<String>) {
        let bytes = archive.into_stream().try_concat().await.unwrap();
        let folder = tempfile::tempdir().unwrap();
        Archive::unpack(bytes.as_slice(), folder.path()).unwrap();
        let found = WalkDir::new(folder.path()).sort_by_file_name().into_iter().map(Result::unwrap);
        let files = found.filter(|entry| !entry.file_type().is_dir());
        let names = files.map(|file| file.path().strip_prefix(folder.path()).unwrap().display().to_string()).collect();
        (folder, names)
    }

    #[tokio::test]
    async fn a_folder_gives_its_code_and_nothing_private() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path();
        let long_name = format!("dags/{}.py", "n".repeat(150));
        write(top, &["dags/a.py", &long_name, "plugins/p.py", "shared/lib.py", "logs/old.log", "pitot.toml"]);
        write(top, &["dags/.env", "dags/pitot.toml", "dags/.git/config", "dags/inbox/data.csv", "dags/state/token"]);
        write(top, &["dags/venv/pyvenv.cfg", "dags/other-state/secret-key"]);
        let large = Vec::from_iter((0..200_001_u32).map(|number| number as u8));
        fs::write(top.join("dags/large"), &large).unwrap();
        for (target, link) in [("../shared", "lib"), ("state/token", "key"), ("../pitot.toml", "own"), (".", "loop")] {
            symlink(target, top.join("dags").join(link)).unwrap();
        }

        let data = BTreeSet::from(["inbox".to_owned(), "..".to_owned()]);
        let archive = Archive::list(checkout(top.join("dags"), None), &data, &[top.join("dags/state")]).unwrap();

        let (folder, names) = unpacked(archive).await;
        assert_eq!(names, ["dags/a.py", "dags/large", "dags/lib/lib.py", &long_name, "plugins/p.py"]);
        assert!(fs::read(folder.path().join("dags/large")).unwrap() == large);
        assert_eq!(fs::read_to_string(folder.path().join("plugins/p.py")).unwrap(), "plugins/p.py");
    }

    #[tokio::test]
    async fn a_link_in_a_commit_is_not_followed() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path();
        write(top, &["files/dags/a.py", "files/.sqlfluff", "files/.env.prod", "files/pitot.toml", "outside"]);
        symlink("../outside", top.join("files/link")).unwrap();

        let commit = checkout(top.join("files/dags"), Some(top.join("files")));
        let (folder, names) = unpacked(Archive::list(commit, &BTreeSet::new(), &[]).unwrap()).await;

        assert_eq!(names, [".sqlfluff", "dags/a.py", "link"]);
        assert_eq!(folder.path().join("link").read_link().unwrap(), Path::new("../outside"));
    }

    #[test]
    fn files_past_the_limit_are_refused_by_name() {
        let top = tempfile::tempdir().unwrap();
        write(top.path(), &["dags/a.py"]);
        fs::File::create(top.path().join("dags/dump")).unwrap().set_len(ARCHIVE_BYTES).unwrap();

        let refusal = Archive::list(checkout(top.path().join("dags"), None), &BTreeSet::new(), &[]).err().unwrap();

        assert!(refusal.to_string().contains("256 MiB for a pod; dags/dump is the largest"), "{refusal}");
    }
}
