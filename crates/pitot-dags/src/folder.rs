//! Scans the DAG folder: reads the files that changed, keeps out of data folders, and gathers the result.
//!
//! A definition claims a folder as data by watching it or waiting for files in it. What lands there is never loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io, mem};

use pitot_model::Name;
use pitot_model::definition::{DagFolder, Problem, Severity, default_project};

use crate::airflow_ignore::IgnoreSyntax;
use crate::assets::{self, AssetNames};
use crate::cross_file::Mention;
use crate::data::{Claimant, DataFolders, claims_of};
use crate::file::Loaded;
use crate::input::Input;
use crate::python::{PythonFile, PythonFiles};
use crate::report::{self, Diagnostic, Position};
use crate::symlinks::SymlinkResolver;
use crate::walk::Listing;
use crate::{Scan, checkout, cross_file, parallel, walk};

/// A folder of definitions. It remembers what it has read, so that a scan reads only the files that changed.
pub struct Folder {
    project: Name,
    root: PathBuf,
    /// Whether the folder is a checkout from git, which is no place for data to land in.
    is_checkout: bool,
    /// The absolute paths of the other projects' data folders.
    others_data: Vec<PathBuf>,
    /// The YAML files by absolute path. The key is text, so that the order is that of `File::path`.
    loaded: BTreeMap<OsString, Loaded>,
    unreadable: Vec<Problem>,
    /// Warnings about data folders that nothing claims any more.
    warnings: Vec<Problem>,
    folders: Vec<PathBuf>,
    latest: Option<Scan>,
    python: Option<Box<dyn PythonFiles>>,
    ignore_syntax: IgnoreSyntax,
    /// The Python files to read. `None` means all.
    chosen: Option<BTreeSet<PathBuf>>,
    /// The Python files that the latest scan left out, since they are not among `chosen`.
    unread: BTreeSet<PathBuf>,
    from_python: Vec<Arc<PythonFile>>,
    /// The other files that Python files were made from.
    read_by_python: BTreeSet<PathBuf>,
    /// The data folders of the latest scan, by name.
    remembered: BTreeSet<String>,
    /// The names of the latest scan's assets, by URI.
    asset_names: AssetNames,
    has_scanned: bool,
}

impl Folder {
    /// Opens the folder, and fails if it cannot be listed. Symlinks in `root` stay unresolved, so that a later scan
    /// follows one that has been swapped.
    pub fn new(root: &Path) -> io::Result<Self> {
        let root: PathBuf = std::path::absolute(root)?.components().collect();
        fs::read_dir(&root)?;
        Ok(Self {
            project: default_project(),
            is_checkout: false,
            others_data: Vec::new(),
            folders: vec![root.clone()],
            root,
            loaded: BTreeMap::new(),
            unreadable: Vec::new(),
            warnings: Vec::new(),
            latest: None,
            python: None,
            ignore_syntax: IgnoreSyntax::default(),
            chosen: None,
            unread: BTreeSet::new(),
            from_python: Vec::new(),
            read_by_python: BTreeSet::new(),
            remembered: BTreeSet::new(),
            asset_names: AssetNames::new(),
            has_scanned: false,
        })
    }

    /// Names the project that the folder belongs to. With `is_checkout`, no file in it may be watched or awaited.
    pub fn of_project(self, project: &Name, is_checkout: bool) -> Self {
        Self { project: project.clone(), is_checkout, ..self }
    }

    /// Keeps later scans out of the folders that other projects watch or await. The paths are absolute.
    pub fn avoid(&mut self, others_data: Vec<PathBuf>) {
        self.others_data = others_data;
    }

    /// Begins again the loads that are under way and, `with_failed`, those that have failed. Call it after replacing
    /// files that those may have read.
    pub fn restart_loads(&mut self, with_failed: bool) {
        // A file that only tasks read may have gone, which the next scan must report.
        self.latest = None;
        if let Some(reader) = &mut self.python {
            reader.restart_loads(with_failed);
        }
    }

    /// Sets the reader of Python files. Without one, they are ignored.
    pub fn with_python(self, reader: impl PythonFiles + 'static) -> Self {
        Self { python: Some(Box::new(reader)), ..self }
    }

    /// Makes scans read no Python file until [`Self::read_python`] names it.
    pub fn reading_no_python(self) -> Self {
        Self { chosen: Some(BTreeSet::new()), ..self }
    }

    /// The absolute paths of the Python files that the latest scan was not asked to read.
    pub fn unread_python(&self) -> &BTreeSet<PathBuf> {
        &self.unread
    }

    /// Makes the next scan begin to read these files too.
    pub fn read_python(&mut self, paths: &[PathBuf]) {
        if let Some(chosen) = &mut self.chosen {
            chosen.extend(paths.iter().cloned());
        }
    }

    /// Makes the next scan give up those of `paths` that are still being read.
    pub fn stop_loading(&mut self, paths: &[PathBuf]) {
        if let (Some(chosen), Some(reader)) = (&mut self.chosen, &self.python) {
            for path in reader.loading().iter().filter(|path| paths.contains(path)) {
                chosen.remove(path);
            }
        }
    }

    /// Begins with the data folders that an earlier [`Scan::folder`] has named.
    pub fn remembering(self, earlier: &DagFolder) -> Self {
        Self { remembered: earlier.data.clone(), asset_names: earlier.asset_names.clone(), ..self }
    }

    /// Reads what has changed. Files in a folder that cannot be listed stay as they were.
    pub fn scan(&mut self) -> Scan {
        self.scan_with(true)
    }

    /// Reads only the YAML files, and reports every Python file as loading. It is for use before the first scan.
    pub fn scan_yaml(&mut self) -> Scan {
        self.scan_with(false)
    }

    fn scan_with(&mut self, reads_python: bool) -> Scan {
        // The previous result is taken out first, so that a scan that panics leaves none to be reused.
        let latest = self.latest.take();
        let python_before = self.from_python.clone();
        let mut data = DataFolders::named(&self.root, &self.remembered);
        let others_data = DataFolders::below(&self.root, &self.others_data);
        data.add(&others_data);
        let mut changed = false;
        let (listing, mut claimed) = loop {
            let listing = self.list(&data);
            changed |= self.read_yaml(&listing);
            let claimed = if reads_python {
                self.claim_and_read_python(&listing, &mut data)
            } else {
                let paths = listing.python.iter().map(|path| relative(&self.root, path));
                self.from_python = paths.map(|path| PythonFile::loading(&path)).collect();
                self.claim(&listing, &mut data)
            };
            if let Some(claimed) = claimed {
                break (listing, claimed);
            }
        };
        claimed.add(&others_data);
        self.has_scanned |= reads_python;
        changed |= !python_before.iter().map(Arc::as_ptr).eq(self.from_python.iter().map(Arc::as_ptr));
        let warnings = self.release_unclaimed(&listing, &claimed, &mut data);
        changed |= warnings != self.warnings;
        self.warnings = warnings;
        self.remembered = data.names(&self.root);

        // Side files are the other files that definitions were made from. The first input is the YAML file itself.
        let mut side_files: BTreeSet<&Path> =
            self.loaded.values().flat_map(|loaded| &loaded.inputs[1..]).map(|input| &*input.path).collect();
        side_files.extend(self.read_by_python.iter().map(PathBuf::as_path));
        let folder = self.describe(&side_files);
        let passed_over = Vec::from_iter(listing.data.iter().map(|path| relative(&self.root, path)));
        let mut folders = listing.folders;
        folders.extend(side_files.into_iter().filter_map(walk::real_folder));
        self.folders = folders.into_iter().collect();

        let scan = match latest {
            Some(latest) if !changed => Scan { changed, data: passed_over, folder, ..latest },
            _ => self.gather(passed_over, folder),
        };
        self.asset_names.clone_from(&scan.folder.asset_names);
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

    fn list(&mut self, data: &DataFolders) -> Listing {
        let mut listing = walk::list(&self.root, data, self.ignore_syntax);
        if let Some(reader) = &mut self.python
            && listing.has_airflow_ignore()
        {
            let syntax = reader.ignore_syntax();
            if mem::replace(&mut self.ignore_syntax, syntax) != syntax {
                listing = walk::list(&self.root, data, syntax);
            }
        }
        let is_unread = |path: &&PathBuf| self.chosen.as_ref().is_some_and(|chosen| !chosen.contains(*path));
        self.unread = listing.python.iter().filter(is_unread).cloned().collect();
        listing
    }

    /// Reads the YAML files that are new or changed. Returns whether anything has changed.
    fn read_yaml(&mut self, listing: &Listing) -> bool {
        let root = &self.root.clone();
        let project = &self.project.clone();
        let mut before = mem::take(&mut self.loaded);
        let known = listing.files.iter().map(|path| (before.remove(path.as_os_str()), path.clone())).collect();
        let mut changed = false;
        for (path, loaded, is_new) in parallel::map(known, |(earlier, path)| refresh(project, root, path, earlier)) {
            self.loaded.insert(path, loaded);
            changed |= is_new;
        }
        let unreadable = self.keep_unreadable(&listing.unreadable, &mut before);
        changed |= !before.is_empty() || unreadable != self.unreadable;
        self.unreadable = unreadable;
        changed
    }

    /// Adds the files' claims to `data`, and returns them. `None` means that `listing` has entered a data folder, and
    /// must be made again.
    ///
    /// Reading a Python file runs it, so no file in a data folder may be read. YAML files therefore claim first, and at
    /// the first scan each level of folders claims before the Python files of the next level are read.
    fn claim_and_read_python(&mut self, listing: &Listing, data: &mut DataFolders) -> Option<DataFolders> {
        let mut claimed = self.claim(listing, data)?;
        let depth = |path: &PathBuf| path.components().count();
        let mut levels = BTreeSet::from_iter(listing.python.iter().filter(|_| !self.has_scanned).map(depth));
        // The last round reads every file, so the deepest level needs none. Later scans have only that round.
        levels.pop_last();
        levels.insert(usize::MAX);
        for level in levels {
            let Some(reader) = &mut self.python else { break };
            let is_wanted = |path: &&PathBuf| depth(path) <= level && !self.unread.contains(*path);
            let paths = listing.python.iter().filter(is_wanted).cloned().collect();
            let wait_for_new_files = !self.has_scanned;
            (self.from_python, self.read_by_python) = reader.refresh(&self.root, paths, wait_for_new_files);
            if !self.from_python.is_empty() {
                claimed = self.claim(listing, data)?;
            }
        }
        Some(claimed)
    }

    /// Like [`Self::claim_and_read_python`], for the files that have been read so far.
    fn claim(&self, listing: &Listing, data: &mut DataFolders) -> Option<DataFolders> {
        let in_yaml = self.loaded.iter().map(|(path, loaded)| {
            let claims = loaded.mentions.iter().filter_map(|(_, mention)| match mention {
                Mention::ReadsData(path) => Some(path.clone()),
                _ => None,
            });
            Claimant { file: PathBuf::from(path), claims: claims.collect() }
        });
        let in_python = self.from_python.iter().map(|python| {
            let claims = python.file.dags.iter().flat_map(|(_, dag)| claims_of(&self.root, dag));
            Claimant { file: self.root.join(&python.file.path), claims: claims.collect() }
        });
        let claimants = in_yaml.chain(in_python).filter(|claimant| !claimant.claims.is_empty());
        let claimed = data.claimed(&self.root, claimants.collect());
        let is_outdated = data.add(&claimed) && listing.has_entered(data);
        (!is_outdated).then_some(claimed)
    }

    /// Forgets the data folders that nothing claims and that hold nothing to load, and warns of those that do.
    fn release_unclaimed(&self, listing: &Listing, claimed: &DataFolders, data: &mut DataFolders) -> Vec<Problem> {
        // What a broken file has defined stays in force, and may still be watching.
        let yaml = self.loaded.values().filter(|loaded| !loaded.is_foreign).map(|loaded| &loaded.file);
        let mut files = yaml.chain(self.from_python.iter().map(|python| &python.file));
        if !self.unreadable.is_empty() || files.any(|file| file.broken) {
            return Vec::new();
        }
        data.retain(|path| claimed.cover(path) || walk::holds_definitions(path));
        let mut symlinks = SymlinkResolver::default();
        let unclaimed = listing.data.iter().filter(|path| {
            let real = symlinks.resolve(path);
            data.cover(&real) && !claimed.cover(&real)
        });
        let diagnostic = Diagnostic::new("it was watched or awaited, so the files in it are still data")
            .help("to keep definitions here, move its YAML, Python and zip files away until this warning has gone");
        let warn = |path: &PathBuf| {
            diagnostic.clone().into_problem(Severity::Warning, &relative(&self.root, path), Position::START)
        };
        unclaimed.map(warn).collect()
    }

    fn describe(&self, side_files: &BTreeSet<&Path>) -> DagFolder {
        let mut symlinks = SymlinkResolver::default();
        let real_root = symlinks.resolve(&self.root);
        // Workers copy these files as code. SQL files and Python modules need no listing, since their endings show it.
        let needs_listing =
            side_files.iter().filter(|path| path.extension().is_none_or(|it| it != "sql" && it != "py"));
        let below = needs_listing.map(|path| symlinks.resolve(path)).filter(|real| real.starts_with(&real_root));
        DagFolder {
            root: self.root.to_string_lossy().into_owned(),
            data: self.remembered.clone(),
            asset_names: self.asset_names.clone(),
            side_files: below.map(|real| relative(&real_root, &real)).collect(),
        }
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
                // Tasks could not start in a folder that is gone. So its DAGs are reported as missing, which keeps
                // their events.
                let place = if self.is_checkout { String::new() } else { format!(" {}", path.display()) };
                let diagnostic = Diagnostic::new(format!("the DAG folder{place} is gone"));
                problems.push(diagnostic.into_problem(Severity::Error, ".", Position::START));
                continue;
            }
            self.loaded.extend(before.extract_if(.., |file, _| Path::new(file).starts_with(path)));
            // A link that leads nowhere is reported only if it is named like a YAML file or definitions lay below it.
            let is_stray_link = *kind == io::ErrorKind::NotFound && !walk::is_yaml(path);
            if !is_stray_link || self.loaded.len() > count {
                let diagnostic = Diagnostic::new(format!("it cannot be read: {kind}"));
                problems.push(diagnostic.into_problem(Severity::Error, &relative(&self.root, path), Position::START));
            }
        }
        problems
    }

    fn gather(&self, data: Vec<String>, folder: DagFolder) -> Scan {
        let from_python = Vec::from_iter(self.from_python.iter().map(|file| file.loaded()));
        // Foreign files are other tools' YAML files.
        let (foreign, mut ours): (Vec<&Loaded>, Vec<&Loaded>) =
            self.loaded.values().chain(&from_python).partition(|loaded| loaded.is_foreign);
        ours.sort_by_key(|loaded| &loaded.file.path);
        let own_problems = ours.iter().flat_map(|loaded| &loaded.problems);
        let mut problems: Vec<Problem> = own_problems.chain(&self.unreadable).chain(&self.warnings).cloned().collect();
        let files = ours.iter().map(|loaded| loaded.file.clone()).collect();
        let linked = assets::link(&self.project, files, &self.from_python, &self.asset_names);
        let (across_files, mut unknown_names) = cross_file::check(&ours, &linked);
        problems.extend(across_files);
        if self.is_checkout {
            problems.extend(ours.iter().flat_map(|loaded| checkout::errors_of(&self.root, loaded)));
        }
        for problem in problems.iter_mut().chain(unknown_names.iter_mut().map(|unknown| &mut unknown.warning)) {
            problem.project = self.project.clone();
        }
        report::sort(&mut problems);
        problems.dedup();
        Scan {
            project: self.project.clone(),
            unknown_names,
            files: linked.files,
            skipped: foreign.iter().map(|loaded| loaded.file.path.clone()).collect(),
            data,
            folder: DagFolder { asset_names: linked.names, ..folder },
            problems,
            changed: true,
        }
    }
}

fn refresh(project: &Name, root: &Path, path: PathBuf, mut earlier: Option<Loaded>) -> (OsString, Loaded, bool) {
    let unchanged = earlier.take_if(|loaded| loaded.inputs.iter_mut().all(Input::is_unchanged));
    let is_new = unchanged.is_none();
    let loaded = unchanged.unwrap_or_else(|| Loaded::read(project, root, &path, relative(root, &path)));
    (path.into(), loaded, is_new)
}

fn relative(root: &Path, path: &Path) -> String {
    let relative = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
    if relative.is_empty() { ".".to_owned() } else { relative.into_owned() }
}
