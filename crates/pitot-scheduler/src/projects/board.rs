//! Gathers what the projects' tasks have found, and publishes it as one set of definitions.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pitot_dags::Scan;
use pitot_model::definition::{DagFolder, Problem, ProjectFile, Sender, Severity};
use pitot_model::record::{ProjectStatus, short_commit};
use pitot_model::scheduling::Definitions;
use pitot_model::{DagId, Name};
use pitot_projects::Projects;
use pitot_store::Store;
use tokio::sync::{Notify, watch};

/// How long a command that wants the latest commit waits for a remote to answer.
const WAIT_FOR_REMOTE: Duration = Duration::from_secs(5);

/// The definitions and the problems of all projects.
#[derive(Default)]
pub struct Loaded {
    pub definitions: Definitions,
    pub problems: Vec<Problem>,
}

/// What is known of every project.
#[derive(Default)]
pub struct Board {
    entries: Mutex<BTreeMap<Name, Entry>>,
    loaded: watch::Sender<Arc<Loaded>>,
    /// Tells of each update of an entry, after any new definitions are in `loaded`.
    updates: watch::Sender<()>,
}

/// What is known of one project.
pub struct Entry {
    pub status: ProjectStatus,
    /// The scan whose definitions are in force. Until there is one, the stored definitions are.
    pub scan: Option<Arc<Scan>>,
    /// Errors that are not those of `scan`, such as the errors of a refused commit.
    pub other_problems: Vec<Problem>,
    pub last_scan: Option<LastScan>,
    /// Whether a new commit is being loaded.
    pub is_deploying: bool,
    /// Whether the first full scan has ended, or cannot begin.
    pub has_scanned: bool,
    /// When the status was last taken from the store. What was fetched before then may be outdated.
    pub resumed_at: Instant,
    /// What the store knew of the DAG folder at the start.
    pub stored_folder: DagFolder,
    on_failure: Vec<Sender>,
    wake: Arc<Notify>,
}

/// When the latest scan began, and which files it has not finished reading.
pub struct LastScan {
    pub began: Instant,
    /// The files that the scan found changed, and that are still being read.
    pub loading: BTreeSet<String>,
}

/// One project's access to the board.
pub struct Place {
    board: Arc<Board>,
    pub name: Name,
    /// Notified when the project is to be read again soon.
    pub wake: Arc<Notify>,
}

impl Entry {
    /// Puts a scan's definitions in force.
    pub fn accept(&mut self, scan: Arc<Scan>) {
        self.status.is_opening = false;
        self.status.loading_files = scan.loading_files();
        // A file that is still loading may yet turn out as broken as it was.
        self.status.broken_files.retain(|file| self.status.loading_files.contains(file));
        self.status.broken_files.extend(scan.errors().map(|error| error.file.clone()));
        self.scan = Some(scan);
    }

    /// Goes back to what the store says, and keeps that in force until the project has been read again.
    fn resume(&mut self, stored: Option<&ProjectStatus>) {
        let stored = stored.filter(|stored| stored.git.is_some() == self.status.git.is_some()).cloned();
        let ProjectStatus { name, git, .. } = std::mem::take(&mut self.status);
        self.status =
            ProjectStatus { name, git, is_opening: true, loading_files: BTreeSet::new(), ..stored.unwrap_or_default() };
        self.scan = None;
        self.other_problems.clear();
        self.resumed_at = Instant::now();
    }

    fn folder(&self) -> &DagFolder {
        self.scan.as_ref().map_or(&self.stored_folder, |scan| &scan.folder)
    }
}

impl Board {
    /// Returns a board on which every project is as the store has it.
    pub async fn of(projects: &Projects, store: &Store) -> pitot_store::Result<Arc<Self>> {
        let stored = store.projects().await?;
        let mut entries = BTreeMap::new();
        for project in projects.all() {
            let name = project.name().clone();
            let git = project.git().map(|git| git.source.remote.url().to_owned());
            let mut entry = Entry {
                status: ProjectStatus { name: name.clone(), git, ..ProjectStatus::default() },
                scan: None,
                other_problems: Vec::new(),
                last_scan: None,
                is_deploying: false,
                has_scanned: false,
                resumed_at: Instant::now(),
                stored_folder: store.dag_folder(&name).await?.unwrap_or_default(),
                on_failure: project.on_failure().to_vec(),
                wake: Arc::default(),
            };
            entry.resume(stored.iter().find(|status| status.name == name));
            entries.insert(name, entry);
        }
        let board = Self { entries: Mutex::new(entries), ..Self::default() };
        board.publish(&board.entries());
        Ok(Arc::new(board))
    }

    fn entries(&self) -> MutexGuard<'_, BTreeMap<Name, Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn place_of(self: &Arc<Self>, name: &Name) -> Place {
        Place { board: self.clone(), name: name.clone(), wake: self.entries()[name].wake.clone() }
    }

    pub fn loaded(&self) -> watch::Receiver<Arc<Loaded>> {
        self.loaded.subscribe()
    }

    pub fn updates(&self) -> watch::Receiver<()> {
        self.updates.subscribe()
    }

    /// Publishes definitions that come from no project's task.
    pub fn set_definitions(&self, definitions: Definitions) {
        self.loaded.send_replace(Arc::new(Loaded { definitions, problems: Vec::new() }));
    }

    /// Makes a new term go on from the commits that the last leader had in force, whatever this scheduler has fetched.
    pub fn begin_term(&self, stored: &[ProjectStatus]) {
        let mut entries = self.entries();
        let mut has_changed = false;
        for status in stored.iter().filter(|status| status.commit.is_some()) {
            let is_elsewhere =
                |entry: &&mut Entry| entry.status.git.is_some() && entry.status.revision() != status.revision();
            if let Some(entry) = entries.get_mut(&status.name).filter(is_elsewhere) {
                entry.resume(Some(status));
                entry.wake.notify_one();
                has_changed = true;
            }
        }
        if has_changed {
            self.publish(&entries);
        }
    }

    pub fn request_scan(&self, project: &str) {
        if let Some(entry) = self.entries().get(project) {
            entry.wake.notify_one();
        }
    }

    /// Returns whether the published definitions hold `file` as it was at `since`, or later.
    pub fn has_read(&self, file: &ProjectFile, since: Instant) -> bool {
        let entries = self.entries();
        let Some(entry) = entries.get(&file.project) else { return true };
        let is_remote_silent = entry.status.git.is_some() && since.elapsed() > WAIT_FOR_REMOTE;
        let is_current = is_remote_silent || entry.last_scan.as_ref().is_some_and(|scan| scan.began >= since);
        let is_loading = entry.last_scan.as_ref().is_some_and(|scan| scan.loading.contains(&*file.path));
        is_current && !is_loading && !entry.is_deploying && !entry.status.loading_files.contains(&*file.path)
    }

    pub async fn until_scanned(&self) {
        self.until_all(|entry| entry.has_scanned).await;
    }

    pub async fn until_folders_are_listed(&self) {
        self.until_all(|entry| entry.status.git.is_some() || entry.scan.is_some()).await;
    }

    async fn until_all(&self, is_done: fn(&Entry) -> bool) {
        let mut updates = self.updates();
        while !self.entries().values().all(is_done) {
            // This cannot fail, since `self` holds the sender.
            _ = updates.changed().await;
        }
    }

    fn publish(&self, entries: &BTreeMap<Name, Entry>) {
        let scan_of = |(name, entry): (&Name, &Entry)| {
            entry.scan.clone().unwrap_or_else(|| Arc::new(Scan::unread(name, entry.stored_folder.clone())))
        };
        let scans = Vec::from_iter(entries.iter().map(scan_of));
        let more_may_come = entries.values().any(|entry| entry.scan.is_none() || entry.status.is_loading());
        let (mut definitions, mut problems) =
            pitot_dags::combine(&Vec::from_iter(scans.iter().map(Arc::as_ref)), more_may_come);
        for (name, entry) in entries {
            let mut status = entry.status.clone();
            // These include the clashes with other projects, which no single scan shows.
            let errors = problems.iter().filter(|problem| problem.project == *name && problem.is_error_of_loading());
            status.broken_files.extend(errors.map(|error| error.file.clone()));
            definitions.projects.push(status);
            definitions.unread_projects.extend(entry.scan.is_none().then(|| name.clone()));
            definitions.on_trouble.insert(name.clone(), entry.on_failure.clone());
            problems.extend_from_slice(&entry.other_problems);
        }
        log_new_problems(&self.loaded.borrow().problems, &problems);
        self.loaded.send_replace(Arc::new(Loaded { definitions, problems }));
    }
}

impl Place {
    pub fn read<T>(&self, read: impl FnOnce(&Entry) -> T) -> T {
        read(&self.board.entries()[&self.name])
    }

    /// Changes the project's entry, and publishes the definitions again if that has changed them.
    pub fn update(&self, change: impl FnOnce(&mut Entry)) {
        let mut entries = self.board.entries();
        let Some(entry) = entries.get_mut(&self.name) else { return };
        let status = entry.status.clone();
        let scan = entry.scan.clone();
        let problems = entry.other_problems.clone();
        change(entry);
        log_change(&status, &entry.status);
        let is_same_scan = scan.as_ref().map(Arc::as_ptr) == entry.scan.as_ref().map(Arc::as_ptr);
        if !is_same_scan || status != entry.status || problems != entry.other_problems {
            self.board.publish(&entries);
        }
        drop(entries);
        self.board.updates.send_replace(());
    }

    /// Returns the absolute paths that the other projects watch or await.
    pub fn others_data(&self) -> Vec<PathBuf> {
        let entries = self.board.entries();
        let others = entries.iter().filter(|(name, _)| **name != self.name).map(|(_, entry)| entry.folder());
        others.flat_map(|folder| folder.data.iter().map(|path| Path::new(&folder.root).join(path))).collect()
    }

    /// Returns the DAGs of `scan` that start paused, and that are not in force yet.
    pub fn appearing_paused(&self, scan: &Scan) -> Vec<DagId> {
        let published = self.board.loaded.borrow().clone();
        let known = HashSet::<&DagId>::from_iter(published.definitions.dags.iter().map(|defined| &defined.dag.id));
        let dags = scan.files.iter().flat_map(|file| &file.dags).map(|(_, dag)| dag);
        dags.filter(|dag| dag.starts_paused && !known.contains(&dag.id)).map(|dag| dag.id.clone()).collect()
    }
}

fn log_change(old: &ProjectStatus, new: &ProjectStatus) {
    if let Some(commit) = new.commit.as_ref().filter(|_| new.commit != old.commit) {
        tracing::info!("project {}: commit {} is in force", new.name, short_commit(commit));
    }
    match new.describe_trouble() {
        Some(trouble) if old.trouble.is_none() || old.refused_commit != new.refused_commit => {
            tracing::error!("{trouble}")
        }
        None if old.trouble.is_some() => tracing::info!("project {} follows its repository again", new.name),
        _ => {}
    }
}

fn log_new_problems(known: &[Problem], problems: &[Problem]) {
    const LOGGED: usize = 20;
    let known: HashSet<_> = known.iter().collect();
    let new = Vec::from_iter(problems.iter().filter(|problem| !known.contains(problem)));
    for problem in new.iter().take(LOGGED) {
        match problem.severity {
            Severity::Error => tracing::error!("{problem}"),
            Severity::Warning => tracing::warn!("{problem}"),
        }
    }
    if new.len() > LOGGED {
        tracing::warn!("and {} more problems; `pitot check` lists them all", new.len() - LOGGED);
    }
}
