//! Data folders: those that are watched or awaited. No definition is ever loaded from one.

mod claim;
mod definition_folders;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

pub use claim::stays_in_its_data_folder;
pub(crate) use claim::{claim_in_yaml, claims_of};
pub use definition_folders::DefinitionFolders;

use crate::symlinks::{SymlinkResolver, simplified};

/// A set of data folders, as absolute paths without symlinks. A few are single files.
#[derive(Clone, Default)]
pub(crate) struct DataFolders(HashSet<PathBuf>);

/// A file of definitions, with the paths that it watches or awaits.
pub(crate) struct Claimant {
    pub file: PathBuf,
    pub claims: Vec<PathBuf>,
}

impl DataFolders {
    /// Rebuilds the set from what [`Self::names`] returned.
    pub fn named(root: &Path, names: &BTreeSet<String>) -> Self {
        let root = SymlinkResolver::default().resolve(root);
        Self(names.iter().map(|name| root.join(name)).filter(|path| !root.starts_with(path)).collect())
    }

    /// Returns the paths as text. Those below `root` are relative to it, so that they stay true when it is moved or
    /// swapped.
    pub fn names(&self, root: &Path) -> BTreeSet<String> {
        let root = SymlinkResolver::default().resolve(root);
        self.0.iter().map(|path| path.strip_prefix(&root).unwrap_or(path).to_string_lossy().into_owned()).collect()
    }

    /// Returns those of `paths` that lie below `root`. They are absolute.
    pub fn below(root: &Path, paths: &[PathBuf]) -> Self {
        let mut symlinks = SymlinkResolver::default();
        let root = symlinks.resolve(root);
        let real = paths.iter().map(|path| symlinks.resolve(path));
        Self(real.filter(|path| path.starts_with(&root) && *path != root).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `real`, a path without symlinks, is a data folder or lies in one.
    pub fn cover(&self, real: &Path) -> bool {
        real.ancestors().any(|path| self.0.contains(path))
    }

    /// Adds `others`, and returns whether any of them is new.
    pub fn add(&mut self, others: &Self) -> bool {
        let count = self.0.len();
        self.0.extend(others.0.iter().cloned());
        self.0.len() > count
    }

    pub fn retain(&mut self, keep: impl FnMut(&PathBuf) -> bool) {
        self.0.retain(keep);
    }

    /// Returns the data folders that the claimants claim. A claimant that lies in a data folder is itself data, and
    /// claims nothing.
    pub fn claimed(&self, root: &Path, claimants: Vec<Claimant>) -> Self {
        let mut undecided = resolved(root, claimants);
        let mut granted = Self::default();
        loop {
            undecided.retain(|claimant| !self.cover(&claimant.file) && !granted.cover(&claimant.file));
            let wanted = Self(undecided.iter().flat_map(|claimant| claimant.claims.clone()).collect());
            let (in_wanted_folder, trusted): (Vec<_>, Vec<_>) =
                undecided.into_iter().partition(|claimant| wanted.cover(&claimant.file));
            if trusted.is_empty() {
                // Any that are left claim each other's folders, and none of them can be trusted.
                granted.add(&wanted);
                return granted;
            }
            granted.0.extend(trusted.into_iter().flat_map(|claimant| claimant.claims));
            undecided = in_wanted_folder;
        }
    }
}

fn resolved(root: &Path, claimants: Vec<Claimant>) -> Vec<Claimant> {
    let mut symlinks = SymlinkResolver::default();
    let root = symlinks.resolve(root);
    let all = claimants.iter().flat_map(|claimant| &claimant.claims);
    let spelled = DataFolders(all.map(|claim| simplified(claim)).collect());
    let resolve = |claimant: Claimant| {
        let file = symlinks.resolve(&claimant.file);
        let mut claims = Vec::new();
        for claim in claimant.claims {
            let real = symlinks.resolve(&claim);
            // Whoever delivers data could make a link within a data folder, and so turn definitions into data.
            let outer = simplified(&claim).ancestors().skip(1).find(|up| spelled.0.contains(*up)).map(Path::to_owned);
            let leads_back =
                outer.is_some_and(|outer| !real.starts_with(symlinks.resolve(&outer)) && real.starts_with(&root));
            if !leads_back && !root.starts_with(&real) && !file.starts_with(&real) {
                claims.push(real);
            }
        }
        Claimant { file, claims }
    };
    claimants.into_iter().map(resolve).collect()
}
