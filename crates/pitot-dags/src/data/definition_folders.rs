//! Tells the other roles where a file would be loaded as a definition.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use pitot_model::definition::DagFolder;
use pitot_model::pattern::KeyPattern;

use super::DataFolders;
use super::claim::{folder_of, reaches};
use crate::airflow_ignore::IgnoreSyntax;
use crate::symlinks::SymlinkResolver;
use crate::walk;

/// A snapshot of the folders that definitions are read from. Every method blocks on the file system.
pub struct DefinitionFolders {
    root: PathBuf,
    data: DataFolders,
    /// The folders that definitions are read from, without symlinks.
    walked: HashSet<PathBuf>,
    symlinks: SymlinkResolver,
}

impl DefinitionFolders {
    /// Lists the DAG folder now, leaving out the data folders that `folder` names.
    pub fn of(folder: &DagFolder) -> Self {
        let root = Path::new(&folder.root);
        let mut symlinks = SymlinkResolver::default();
        let data = DataFolders::named(root, &folder.data);
        // A folder counts if any release of Airflow would read it.
        let listings = [IgnoreSyntax::Glob, IgnoreSyntax::Regexp].map(|syntax| walk::list(root, &data, syntax));
        let walked =
            listings.iter().flat_map(|listing| &listing.walked).map(|folder| symlinks.resolve(folder)).collect();
        Self { root: symlinks.resolve(root), data, walked, symlinks }
    }

    /// Whether definitions are read from `folder`, or would be once it is made.
    pub fn is_read(&mut self, folder: &Path) -> bool {
        let real = self.symlinks.resolve(folder);
        let nearest = real.ancestors().find(|path| walk::is_hidden(path) || path.exists());
        !self.data.cover(&real) && nearest.is_some_and(|path| self.walked.contains(path))
    }

    /// Whether `pattern`, which starts at `home`, seeks files where definitions are read.
    pub fn is_reached_by(&mut self, home: &Path, pattern: &KeyPattern) -> bool {
        pattern.alternatives().iter().any(|alternative| self.is_reached_by_alternative(home, alternative))
    }

    fn is_reached_by_alternative(&mut self, home: &Path, pattern: &KeyPattern) -> bool {
        let folder = self.symlinks.resolve(&home.join(folder_of(&pattern.prefix())));
        match pattern.literal().map(|name| self.symlinks.resolve(&home.join(&*name))) {
            Some(named) if self.data.cover(&named) => false,
            Some(named) if named.is_dir() => self.is_read(&named) || self.root.starts_with(&named),
            Some(_) => self.is_read(&folder),
            None => self.is_read(&folder) || reaches(pattern, &folder, &self.root),
        }
    }
}
