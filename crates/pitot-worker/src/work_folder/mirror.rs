//! Keeps two trees in the shape of the DAG folder.
//!
//! The snapshot holds copies of the code, and links to everything else. The work folder holds links to the snapshot,
//! and what tasks save. So a write through a link never reaches the author's code. And since Python seeks modules beside
//! a script's real path, it finds none that a task has saved.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, mem};

use pitot_dags::DefinitionFolders;
use pitot_model::definition::DagFolder;

use super::entry::{Entry, FileStamp, Kind, Paths, move_to, remove};

/// With up to this many entries, all are checked before each task. With more, only the folders and scripts are.
const FEW_ENTRIES: usize = 500;
/// How often the remaining entries of a larger DAG folder are checked.
const FULL_CHECK: Duration = Duration::from_secs(1);

pub struct Mirror {
    /// The roots of the DAG folder, the snapshot and the work folder.
    tops: Paths,
    known: DagFolder,
    /// The entries by their relative paths, so that a folder comes before what it holds.
    entries: BTreeMap<PathBuf, Entry>,
    /// The folders that `entries` were listed from. Empty until a listing has succeeded.
    listed: Vec<(PathBuf, Option<FileStamp>)>,
    /// The watched and awaited folders that do not exist yet, by the topmost missing folder of their path.
    missing_data_folders: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// The stamp of the DAG folder's parent.
    parent_stamp: Option<FileStamp>,
    updated_at: Option<Instant>,
    fully_checked_at: Option<Instant>,
    last_update_took: Duration,
}

impl Mirror {
    pub fn new(home: &Path, root: &str) -> Self {
        let source = PathBuf::from(root);
        let name = source.file_name().map_or_else(|| OsString::from("dags"), ToOwned::to_owned);
        let tops = Paths { snapshot: home.join("snapshot").join(&name), work: home.join("files").join(&name), source };
        Self {
            tops,
            known: DagFolder::default(),
            entries: BTreeMap::new(),
            listed: Vec::new(),
            missing_data_folders: BTreeMap::new(),
            parent_stamp: None,
            updated_at: None,
            fully_checked_at: None,
            last_update_took: Duration::MAX,
        }
    }

    pub fn lies_in(&self, home: &Path) -> bool {
        self.tops.work.starts_with(home)
    }

    pub fn is_quick_to_update(&self) -> bool {
        self.entries.len() <= FEW_ENTRIES && self.last_update_took < Duration::from_millis(1)
    }

    pub fn is_as_new_as(&self, time: Instant) -> bool {
        self.updated_at.is_some_and(|at| at > time)
    }

    /// Returns the work folder's counterpart of `folder`, or `None` if `folder` is not in this DAG folder.
    pub fn work_path(&self, folder: &Path) -> Option<PathBuf> {
        Some(self.tops.join(folder.strip_prefix(&self.tops.source).ok()?).work)
    }

    /// Takes in what the author has changed, and undoes what tasks have done to scripts. Blocks.
    pub fn update(&mut self, known: DagFolder, began: Instant) -> io::Result<()> {
        self.link_siblings()?;
        let is_same =
            |(folder, stamp): &(PathBuf, Option<FileStamp>)| stamp.is_some() && *stamp == FileStamp::settled(folder);
        if known != self.known || self.listed.is_empty() || !self.listed.iter().all(is_same) {
            self.known = known;
            self.fully_checked_at = None;
            self.list()?;
        }
        let checks_all = self.entries.len() <= FEW_ENTRIES
            || self.fully_checked_at.is_none_or(|at| began.duration_since(at) >= FULL_CHECK);
        for entry in self.entries.values_mut().filter(|entry| checks_all || entry.is_checked_before_each_task()) {
            entry.update()?;
        }
        if checks_all {
            self.fully_checked_at = Some(began);
        }
        self.updated_at = Some(began);
        self.last_update_took = began.elapsed();
        Ok(())
    }

    pub fn may_have_data_folders(&self) -> bool {
        self.missing_data_folders.keys().any(|first| self.tops.work.join(first).exists())
    }

    /// See [`super::WorkFolders::move_data_folders`]. Blocks.
    pub fn move_data_folders(&mut self, others_run: bool) -> io::Result<()> {
        let made = self.missing_data_folders.iter().filter(|(first, _)| self.tops.work.join(first).exists());
        for path in made.flat_map(|(_, paths)| paths) {
            let Paths { source, work, .. } = self.tops.join(path);
            if work.symlink_metadata().is_ok_and(|it| !it.is_symlink()) && source.symlink_metadata().is_err() {
                move_to(&work, &source, !others_run)?;
            }
        }
        // Other tasks may still be writing there, and need the link at once.
        self.update(self.known.clone(), self.updated_at.unwrap_or_else(Instant::now))
    }

    /// Lets `../inbox` lead to what lies beside the DAG folder.
    fn link_siblings(&mut self) -> io::Result<()> {
        let above = self.tops.source.join("..");
        let stamp = FileStamp::settled(&above);
        if stamp.is_some() && stamp == self.parent_stamp && self.tops.work.is_dir() {
            return Ok(());
        }
        for top in [&self.tops.snapshot, &self.tops.work] {
            fs::create_dir_all(top)?;
            let real_top = top.canonicalize()?;
            // A link to the state folder would make a loop.
            let holds_top = |name: &OsString| above.join(name).canonicalize().is_ok_and(|it| real_top.starts_with(it));
            for name in names_in(&above).filter(|name| !holds_top(name)) {
                // What has that name already stays, and a task that needs a missing link will say so.
                _ = std::os::unix::fs::symlink(above.join(&name), top.with_file_name(&name));
            }
            for name in names_in(&top.join("..")) {
                let link = top.with_file_name(&name);
                if !link.exists() && link.read_link().is_ok_and(|target| target == above.join(&name)) {
                    remove(&link)?;
                }
            }
        }
        self.parent_stamp = stamp;
        Ok(())
    }

    fn list(&mut self) -> io::Result<()> {
        self.listed.clear();
        let mut listing = Listing {
            root: &self.tops.source,
            side_files: &self.known.side_files,
            places: DefinitionFolders::of(&self.known),
            ancestors: Vec::new(),
            folders: Vec::new(),
            kinds: BTreeMap::new(),
        };
        listing.add_folder(Path::new(""));
        let Listing { folders, kinds, .. } = listing;
        self.prune(Path::new(""), &kinds)?;
        let mut before = mem::take(&mut self.entries);
        for (path, kind) in kinds {
            let unchanged = before.remove(&path).filter(|entry| entry.kind == kind);
            let entry = unchanged.unwrap_or_else(|| Entry::new(kind, self.tops.join(&path)));
            self.entries.insert(path, entry);
        }
        self.missing_data_folders.clear();
        for path in self.known.data.iter().map(Path::new).filter(|path| path.is_relative()) {
            if let Some(first) = path.ancestors().take_while(|up| !self.entries.contains_key(*up)).last()
                && !self.tops.source.join(first).exists()
                && first.parent().and_then(|up| self.entries.get(up)).is_some_and(|up| up.kind == Kind::Folder)
            {
                self.missing_data_folders.entry(first.to_owned()).or_default().push(path.to_owned());
            }
        }
        self.listed = folders;
        Ok(())
    }

    /// Removes from both trees what is no longer in the DAG folder. What tasks have saved stays.
    fn prune(&self, folder: &Path, kinds: &BTreeMap<PathBuf, Kind>) -> io::Result<()> {
        for name in names_in(&self.tops.snapshot.join(folder)) {
            let path = folder.join(name);
            let Paths { snapshot, work, .. } = self.tops.join(&path);
            let Ok(found) = snapshot.symlink_metadata() else { continue };
            if found.is_dir() {
                self.prune(&path, kinds)?;
                if kinds.get(&path) != Some(&Kind::Folder) && fs::remove_dir(&snapshot).is_ok() {
                    _ = fs::remove_dir(&work);
                }
            } else if !kinds.contains_key(&path) {
                let is_linked = work.read_link().is_ok_and(|target| target == snapshot);
                if is_linked {
                    remove(&work)?;
                }
                // A script may have saved data beside its real path.
                if is_linked || found.is_symlink() || Kind::of_file(&path, &found) != Kind::LinkedFile {
                    remove(&snapshot)?;
                }
            }
        }
        Ok(())
    }
}

/// What the DAG folder holds.
struct Listing<'a> {
    root: &'a Path,
    side_files: &'a BTreeSet<String>,
    places: DefinitionFolders,
    /// The real paths of the folders that are being listed, by which a loop of links shows.
    ancestors: Vec<PathBuf>,
    folders: Vec<(PathBuf, Option<FileStamp>)>,
    kinds: BTreeMap<PathBuf, Kind>,
}

impl Listing<'_> {
    fn add_folder(&mut self, folder: &Path) {
        let source = self.root.join(folder);
        let real = source.canonicalize().unwrap_or_else(|_| source.clone());
        if self.ancestors.contains(&real) {
            return;
        }
        self.ancestors.push(real);
        self.folders.push((source.clone(), FileStamp::settled(&source)));
        self.kinds.insert(folder.to_owned(), Kind::Folder);
        for name in names_in(&source).filter(|name| name != "__pycache__") {
            let path = folder.join(&name);
            let original = source.join(&name);
            // A link that leads nowhere is left out.
            let Ok(metadata) = original.metadata() else { continue };
            let kind = if metadata.is_dir() && self.places.is_read(&original) {
                self.add_folder(&path);
                continue;
            } else if metadata.is_dir() {
                Kind::LinkedFolder
            } else if metadata.is_file() && self.side_files.contains(&*path.to_string_lossy()) {
                Kind::Script
            } else {
                Kind::of_file(&path, &metadata)
            };
            self.kinds.insert(path, kind);
        }
        self.ancestors.pop();
    }
}

/// Returns the names in a folder, or none if it cannot be read.
fn names_in(folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name())
}
