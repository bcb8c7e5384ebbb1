//! Finds the files of definitions below a folder.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError, mpsc};

use ignore::{DirEntry, Error, WalkBuilder};

use crate::airflow_ignore::{self, AirflowIgnore, IgnoreSyntax};
use crate::data::DataFolders;
use crate::symlinks::SymlinkResolver;

/// What one walk of the DAG folder found.
#[derive(Default)]
pub struct Listing {
    /// The YAML files.
    pub files: Vec<PathBuf>,
    /// Python files, and zip files that may hold some.
    pub python: Vec<PathBuf>,
    /// The folders in which a change could change the listing or its files.
    pub folders: BTreeSet<PathBuf>,
    /// Every folder that the walk entered.
    pub walked: Vec<PathBuf>,
    /// The folders and files that were passed over because they are data.
    pub data: Vec<PathBuf>,
    pub unreadable: Vec<(PathBuf, io::ErrorKind)>,
}

impl Listing {
    /// Whether any folder that the walk entered has an `.airflowignore`.
    pub fn has_airflow_ignore(&self) -> bool {
        self.walked.iter().any(|folder| folder.join(airflow_ignore::FILE_NAME).is_file())
    }

    /// Whether the listing has entered a folder that is now known to be a data folder.
    pub fn has_entered(&self, data: &DataFolders) -> bool {
        let mut links = SymlinkResolver::default();
        self.walked.iter().chain(&self.files).chain(&self.python).any(|path| data.cover(&links.resolve(path)))
    }
}

pub fn list(root: &Path, data: &DataFolders, syntax: IgnoreSyntax) -> Listing {
    let mut walker = WalkBuilder::new(root);
    walker.standard_filters(false).hidden(true).follow_links(true).add_custom_ignore_filename(".pitotignore");
    let (pass_over, passed_over) = mpsc::channel();
    let data = data.clone();
    let links = Mutex::new(SymlinkResolver::default());
    let rules = Mutex::new(AirflowIgnore::new(root, syntax));
    walker.filter_entry(move |entry| {
        let path = entry.path();
        let matters = is_folder(entry) || is_yaml(path) || is_python(path);
        if !matters || rules.lock().unwrap_or_else(PoisonError::into_inner).ignores(path, is_folder(entry)) {
            return false;
        }
        let is_data =
            !data.is_empty() && data.cover(&links.lock().unwrap_or_else(PoisonError::into_inner).resolve(path));
        if is_data {
            _ = pass_over.send(path.to_owned());
        }
        !is_data
    });

    let mut listing = Listing::default();
    // Swapping a symlink changes the folder that holds it, so that folder must be watched.
    let links = root.ancestors().filter(|path| path.is_symlink());
    listing.folders.extend(links.filter_map(Path::parent).map(Path::to_owned));
    for entry in walker.build() {
        match entry {
            Ok(entry) if is_folder(&entry) => {
                listing.walked.push(entry.path().to_owned());
                listing.folders.insert(entry.into_path());
            }
            Ok(entry) if is_yaml(entry.path()) => {
                if entry.path_is_symlink() {
                    listing.folders.extend(real_folder(entry.path()));
                }
                listing.files.push(entry.into_path());
            }
            Ok(entry) if is_python(entry.path()) => {
                listing.python.push(entry.into_path());
            }
            Ok(_) => {}
            // A loop of symlinks has no I/O error and hides no file, so it is not reported.
            Err(error) => {
                let failure = path_of(&error).zip(error.io_error().map(io::Error::kind));
                let failure = failure.filter(|(path, _)| *path == root || !is_hidden(path));
                listing.unreadable.extend(failure.map(|(path, kind)| (path.to_owned(), kind)));
            }
        }
    }
    listing.data.extend(passed_over.try_iter());
    listing.data.sort();
    listing
}

/// Whether anything would be loaded from `path`, or might be, if it were not data.
pub fn holds_definitions(path: &Path) -> bool {
    let mut entries = WalkBuilder::new(path).standard_filters(false).hidden(true).build();
    let may_define = |entry: DirEntry| entry.path_is_symlink() || is_yaml(entry.path()) || is_python(entry.path());
    path.exists() && entries.any(|entry| entry.ok().is_none_or(may_define))
}

/// Returns the folder that holds a file once symlinks are resolved.
pub fn real_folder(file: &Path) -> Option<PathBuf> {
    match file.canonicalize() {
        Ok(real) => real.parent().map(Path::to_owned),
        Err(_) => file.ancestors().find(|folder| folder.is_dir()).map(Path::to_owned),
    }
}

pub fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml"))
}

fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "py" || ending == "zip")
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}

pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn path_of(error: &Error) -> Option<&Path> {
    match error {
        Error::WithPath { path, .. } => Some(path),
        Error::WithDepth { err, .. } => path_of(err),
        _ => None,
    }
}
