//! Finds the files of definitions below a folder.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use ignore::{Error, WalkBuilder};

#[derive(Default)]
pub struct Listing {
    pub files: Vec<PathBuf>,
    /// Python files, and zip files that may hold some.
    pub python: Vec<PathBuf>,
    /// The folders in which a change could change the listing or its files.
    pub folders: BTreeSet<PathBuf>,
    pub unreadable: Vec<(PathBuf, io::ErrorKind)>,
}

pub fn list(root: &Path) -> Listing {
    let mut walker = WalkBuilder::new(root);
    walker.standard_filters(false).hidden(true).follow_links(true);
    walker.add_custom_ignore_filename(".airflowignore").add_custom_ignore_filename(".pitotignore");

    let mut listing = Listing::default();
    // A link is swapped in the folder that holds it.
    let links = root.ancestors().filter(|path| path.is_symlink());
    listing.folders.extend(links.filter_map(Path::parent).map(Path::to_owned));
    for entry in walker.build() {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => {
                listing.folders.insert(entry.into_path());
            }
            Ok(entry) if is_yaml(entry.path()) => {
                if entry.path_is_symlink() {
                    listing.folders.extend(real_folder(entry.path()));
                }
                listing.files.push(entry.into_path());
            }
            Ok(entry) if entry.path().extension().is_some_and(|ending| ending == "py" || ending == "zip") => {
                listing.python.push(entry.into_path());
            }
            Ok(_) => {}
            // A loop of links has no I/O error, and hides nothing.
            Err(error) => {
                let failure = path_of(&error).zip(error.io_error().map(io::Error::kind));
                let failure = failure.filter(|(path, _)| *path == root || !is_hidden(path));
                listing.unreadable.extend(failure.map(|(path, kind)| (path.to_owned(), kind)));
            }
        }
    }
    listing
}

/// The folder that holds a file once links are resolved.
pub fn real_folder(file: &Path) -> Option<PathBuf> {
    match file.canonicalize() {
        Ok(real) => real.parent().map(Path::to_owned),
        Err(_) => file.ancestors().find(|folder| folder.is_dir()).map(Path::to_owned),
    }
}

pub fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml"))
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn path_of(error: &Error) -> Option<&Path> {
    match error {
        Error::WithPath { path, .. } => Some(path),
        Error::WithDepth { err, .. } => path_of(err),
        _ => None,
    }
}
