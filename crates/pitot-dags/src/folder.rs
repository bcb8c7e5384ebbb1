use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io, mem};

use pitot_core::definition::{Problem, Severity};

use crate::file::{File, Loaded};
use crate::input::Input;
use crate::python::{PythonFile, PythonFiles};
use crate::report::{self, Fault, Position};
use crate::{across, parallel, walk};

/// A folder of definitions, which remembers what it has read.
pub struct Folder {
    root: PathBuf,
    /// By absolute path, as text, so that the order is that of `File::path`.
    loaded: BTreeMap<OsString, Loaded>,
    unreadable: Vec<Problem>,
    folders: Vec<PathBuf>,
    latest: Option<Scan>,
    python: Option<Box<dyn PythonFiles>>,
    from_python: Vec<Arc<PythonFile>>,
}

#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// Sorted by path. A file that has not changed is the same `Arc` as in the previous scan.
    pub files: Vec<Arc<File>>,
    /// Other tools' files.
    pub skipped: Vec<String>,
    /// Each file's own and those across files, sorted by place.
    pub problems: Vec<Problem>,
    /// Whether anything differs from the previous scan. True for the first.
    pub changed: bool,
}

impl Folder {
    /// Links in `root` stay unresolved, so that a swap of one is followed.
    pub fn new(root: &Path) -> io::Result<Self> {
        let root: PathBuf = std::path::absolute(root)?.components().collect();
        fs::read_dir(&root)?;
        Ok(Self {
            folders: vec![root.clone()],
            root,
            loaded: BTreeMap::new(),
            unreadable: Vec::new(),
            latest: None,
            python: None,
            from_python: Vec::new(),
        })
    }

    /// Without this, Python files are passed over.
    pub fn with_python(self, reader: impl PythonFiles + 'static) -> Self {
        Self { python: Some(Box::new(reader)), ..self }
    }

    /// Reads what has changed. Files in a folder that cannot be listed stay as they were.
    pub fn scan(&mut self) -> Scan {
        // Taken first, so that a scan that panics leaves no result to be reused.
        let latest = self.latest.take();
        let listing = walk::list(&self.root);
        let mut before = mem::take(&mut self.loaded);
        let known = listing.files.into_iter().map(|path| (before.remove(path.as_os_str()), path)).collect();
        let (mut changed, root) = (false, &self.root.clone());
        for (path, loaded, is_new) in parallel::map(known, |(earlier, path)| refresh(root, path, earlier)) {
            self.loaded.insert(path, loaded);
            changed |= is_new;
        }
        let unreadable = self.keep_unreadable(&listing.unreadable, &mut before);
        changed |= !before.is_empty() || unreadable != self.unreadable;
        self.unreadable = unreadable;

        let python = self.python.as_mut().map(|reader| reader.refresh(root, listing.python));
        let (from_python, read_by_python) = python.unwrap_or_default();
        changed |= !from_python.iter().map(Arc::as_ptr).eq(self.from_python.iter().map(Arc::as_ptr));
        self.from_python = from_python;

        let mut side_files: BTreeSet<&Path> =
            self.loaded.values().flat_map(|loaded| &loaded.inputs[1..]).map(|input| &*input.path).collect();
        side_files.extend(read_by_python.iter().map(PathBuf::as_path));
        let mut folders = listing.folders;
        folders.extend(side_files.into_iter().filter_map(walk::real_folder));
        self.folders = folders.into_iter().collect();

        let scan = match latest {
            Some(latest) if !changed => Scan { changed, ..latest },
            _ => self.gather(),
        };
        self.latest.insert(scan).clone()
    }

    /// The Python files that are still being read, relative to the folder.
    pub fn loading(&self) -> BTreeSet<String> {
        self.python.iter().flat_map(|reader| reader.loading()).map(|path| relative(&self.root, &path)).collect()
    }

    /// The folders to watch, each without recursion, as of the latest scan.
    pub fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// Carries over what lay below the paths that could not be listed, and reports those paths.
    fn keep_unreadable(
        &mut self,
        paths: &[(PathBuf, io::ErrorKind)],
        before: &mut BTreeMap<OsString, Loaded>,
    ) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (path, kind) in paths {
            let count = self.loaded.len();
            if *path == self.root && *kind == io::ErrorKind::NotFound {
                // Its tasks could not start there, so its DAGs are better missing, and keeping their events.
                let fault = Fault::new(format!("the DAG folder {} is gone", path.display()));
                problems.push(fault.into_problem(Severity::Error, ".", Position::START));
                continue;
            }
            self.loaded.extend(before.extract_if(.., |file, _| Path::new(file).starts_with(path)));
            let is_stray_link = *kind == io::ErrorKind::NotFound && !walk::is_yaml(path);
            if !is_stray_link || self.loaded.len() > count {
                let fault = Fault::new(format!("it cannot be read: {kind}"));
                problems.push(fault.into_problem(Severity::Error, &relative(&self.root, path), Position::START));
            }
        }
        problems
    }

    fn gather(&self) -> Scan {
        let from_python = Vec::from_iter(self.from_python.iter().map(|file| file.loaded()));
        let (foreign, mut ours): (Vec<&Loaded>, Vec<&Loaded>) =
            self.loaded.values().chain(&from_python).partition(|loaded| loaded.is_foreign);
        ours.sort_by_key(|loaded| &loaded.file.path);
        let own_problems = ours.iter().flat_map(|loaded| &loaded.problems);
        let mut problems: Vec<Problem> = own_problems.chain(&self.unreadable).cloned().collect();
        problems.extend(across::check(&ours));
        report::sort(&mut problems);
        problems.dedup();
        Scan {
            files: ours.iter().map(|loaded| loaded.file.clone()).collect(),
            skipped: foreign.iter().map(|loaded| loaded.file.path.clone()).collect(),
            problems,
            changed: true,
        }
    }
}

fn refresh(root: &Path, path: PathBuf, mut earlier: Option<Loaded>) -> (OsString, Loaded, bool) {
    let unchanged = earlier.take_if(|loaded| loaded.inputs.iter_mut().all(Input::is_unchanged));
    let is_new = unchanged.is_none();
    let loaded = unchanged.unwrap_or_else(|| Loaded::read(&path, relative(root, &path)));
    (path.into(), loaded, is_new)
}

fn relative(root: &Path, path: &Path) -> String {
    let relative = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
    if relative.is_empty() { ".".to_owned() } else { relative.into_owned() }
}
