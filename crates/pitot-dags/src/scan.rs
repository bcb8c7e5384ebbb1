//! The result of a scan of one project's DAG folder.

use std::collections::BTreeSet;
use std::sync::Arc;

use pitot_model::Name;
use pitot_model::definition::{DagFolder, Problem};

use crate::cross_file::UnknownName;
use crate::file::File;

/// All that the folder defined at one scan, and all that is wrong with it.
#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// The project whose folder was scanned.
    pub project: Name,
    /// The files, sorted by path. A file that has not changed is the same `Arc` as in the previous scan.
    pub files: Vec<Arc<File>>,
    /// The paths of other tools' YAML files, relative to the folder.
    pub skipped: Vec<String>,
    /// The watched and awaited folders and files that were passed over.
    pub data: Vec<String>,
    /// What to store, for [`Folder::remembering`](crate::Folder::remembering) at the next start and for the other
    /// roles.
    pub folder: DagFolder,
    /// The problems within files and across them, sorted by file and position.
    pub problems: Vec<Problem>,
    /// Whether anything differs from the previous scan. True for the first.
    pub changed: bool,
    pub(crate) unknown_names: Vec<UnknownName>,
}

impl Scan {
    /// Returns the stand-in for a project that has not been read. `folder` is what is stored about it.
    pub fn unread(project: &Name, folder: DagFolder) -> Self {
        Self { project: project.clone(), folder, ..Self::default() }
    }

    /// Returns the files that are being read for the first time.
    pub fn loading_files(&self) -> BTreeSet<String> {
        self.files.iter().filter(|file| file.is_loading).map(|file| file.path.clone()).collect()
    }

    /// Returns the problems that keep a file, or a part of it, from loading.
    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.is_error_of_loading())
    }
}
