//! A project from git: a folder for each commit in use, and one more that the scheduler moves from commit to commit.
//!
//! ```text
//! repository/            the bare repository
//! commits/ID/files/      one commit, which never changes
//! reading/files/         the commit that the scheduler reads; a move touches only the files that differ
//! ```

mod remote;
mod repository;

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pitot_airflow::{Airflow, Setup};
use pitot_model::Name;
use pitot_model::record::Revision;
use pitot_store::Store;
pub use remote::Remote;
use repository::Repository;

use crate::{Checkout, Error, Result};

const FILES: &str = "files";
/// How long the Python of an earlier commit is kept after its last task, for the next task of the same run.
const IDLE_PYTHON: Duration = Duration::from_secs(60);
/// The bounds of the time between two looks at which commits are needed.
const UPKEEP: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));

/// Where a project lies in a git repository.
#[derive(Clone)]
pub struct GitSource {
    /// The repository.
    pub remote: Remote,
    /// The branch, tag or commit to follow.
    pub reference: String,
    /// The DAG folder, relative to the top of the repository.
    pub dags: PathBuf,
    /// The time between two fetches.
    pub poll_interval: Duration,
}

impl GitSource {
    /// Writes the latest commit below the empty folder `scratch`, and returns `setup` with the paths that lead there.
    pub async fn export_latest(&self, scratch: &Path, setup: &Setup) -> Result<Setup> {
        let repository = Repository::new(scratch.join("repository"), self.remote.clone(), self.reference.clone());
        let commit = repository.fetch_latest().await?;
        repository.write_files(&commit, &scratch.join(FILES)).await?;
        Ok(setup_in(scratch, &self.dags, setup))
    }
}

/// Returns `setup` for the DAG folder `dags` of the files that lie below `folder`.
fn setup_in(folder: &Path, dags: &Path, setup: &Setup) -> Setup {
    let files = folder.join(FILES);
    Setup { root: files.join(dags).components().collect(), checkout: Some(files), ..setup.clone() }
}

/// This process's copy of a project from git.
pub struct GitProject {
    /// What the settings say.
    pub source: GitSource,
    setup: Setup,
    home: PathBuf,
    store: Store,
    repository: Repository,
    /// The checkouts that have been handed out, each with the time when it was last seen in use.
    open: Mutex<HashMap<Revision, (Arc<Checkout>, Instant)>>,
    /// Held while a commit's folder is made or removed.
    changing_folders: tokio::sync::Mutex<()>,
}

impl GitProject {
    pub(crate) fn new(source: GitSource, setup: Setup, home: PathBuf, store: Store) -> Self {
        let repository = Repository::new(home.join("repository"), source.remote.clone(), source.reference.clone());
        Self { source, setup, home, store, repository, open: Mutex::default(), changing_folders: Default::default() }
    }

    /// Fetches the followed branch or tag, and returns its commit.
    pub async fn fetch_latest(&self) -> Result<Name> {
        self.repository.fetch_latest().await
    }

    /// Returns the setup for the folder in which the scheduler reads definitions.
    pub fn setup_for_reading(&self) -> Setup {
        setup_in(&self.home.join("reading"), &self.source.dags, &self.setup)
    }

    /// Moves that folder to `commit`.
    pub async fn move_reading_to(&self, commit: &str) -> Result<()> {
        self.repository.require(commit).await?;
        self.repository.write_files(commit, &self.home.join("reading").join(FILES)).await
    }

    fn folder_of(&self, commit: &str) -> Result<PathBuf> {
        repository::check_id(commit)?;
        Ok(self.home.join("commits").join(commit))
    }

    pub(crate) fn dag_folder_at(&self, revision: &Revision) -> Result<PathBuf> {
        Ok(self.folder_of(&revision.commit)?.join(FILES).join(&*revision.dags).components().collect())
    }

    fn open(&self) -> MutexGuard<'_, HashMap<Revision, (Arc<Checkout>, Instant)>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns `revision` or, without one, the revision in force.
    pub(crate) async fn or_in_force(&self, revision: Option<&Revision>) -> Result<Revision> {
        if let Some(revision) = revision {
            return Ok(revision.clone());
        }
        let name = &self.setup.project;
        let status = self.store.projects().await?.into_iter().find(|status| status.name == *name);
        status.and_then(|status| status.revision()).ok_or_else(|| Error::NotRead(name.clone()))
    }

    pub(crate) async fn checkout(&self, revision: Option<&Revision>) -> Result<Arc<Checkout>> {
        let revision = self.or_in_force(revision).await?;
        let commit = revision.commit.clone();
        if let Some((checkout, used_at)) = self.open().get_mut(&revision) {
            *used_at = Instant::now();
            return Ok(checkout.clone());
        }
        let folder = self.folder_of(&commit)?;
        if !folder.is_dir() {
            // The remote may be slow, and must not hold up the commits that are here already.
            self.repository.require(&commit).await?;
        }
        let _changing = self.changing_folders.lock().await;
        if !folder.is_dir() {
            self.write_folder(&commit, &folder).await?;
        }
        let lock = File::open(&folder)?;
        lock.try_lock_shared().map_err(std::io::Error::from)?;
        let airflow = Arc::new(Airflow::new(setup_in(&folder, Path::new(&*revision.dags), &self.setup)));
        let new = || (Checkout::holding(airflow, Some(lock)), Instant::now());
        Ok(self.open().entry(revision).or_insert_with(new).0.clone())
    }

    /// The folder appears whole or not at all.
    async fn write_folder(&self, commit: &str, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(self.home.join("commits"))?;
        let draft = tempfile::Builder::new().prefix("draft-").tempdir_in(&self.home)?;
        self.repository.write_files(commit, &draft.path().join(FILES)).await?;
        match std::fs::rename(draft.path(), folder) {
            // During a restart, the earlier process may have made the folder meanwhile.
            Err(error) if !folder.is_dir() => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Fetches each commit as it comes into force, so that a later outage of the remote holds up no task, and removes
    /// the others when nothing needs them.
    pub(crate) async fn keep_current(&self) {
        let mut last_failure = None;
        loop {
            let failure = match self.bring_up_to_date().await {
                Ok(()) | Err(Error::NotRead(_)) => None,
                Err(error) => Some(error.to_string()),
            };
            if let Some(failure) = failure.as_ref().filter(|_| last_failure.is_none()) {
                tracing::warn!("project {}: {failure}", self.setup.project);
            }
            last_failure = failure;
            tokio::time::sleep(self.source.poll_interval.clamp(UPKEEP.0, UPKEEP.1)).await;
        }
    }

    async fn bring_up_to_date(&self) -> Result<()> {
        let in_force = self.or_in_force(None).await?;
        let _kept = self.checkout(Some(&in_force)).await?;
        self.open().retain(|_, (checkout, used_at)| {
            if Arc::strong_count(checkout) > 1 {
                *used_at = Instant::now();
            }
            used_at.elapsed() < IDLE_PYTHON
        });
        for entry in std::fs::read_dir(self.home.join("commits"))? {
            let commit = entry?.file_name().to_string_lossy().into_owned();
            if *commit != *in_force.commit
                && repository::check_id(&commit).is_ok()
                && !self.store.is_commit_in_use(&commit).await?
            {
                self.remove(&commit).await?;
            }
        }
        Ok(())
    }

    /// Removes a commit's folder, unless a task or a trigger holds it. The repository keeps the commit.
    async fn remove(&self, commit: &str) -> Result<()> {
        let _changing = self.changing_folders.lock().await;
        // A checkout that anything still holds keeps its lock on the folder.
        self.open().retain(|revision, (checkout, _)| *revision.commit != *commit || Arc::strong_count(checkout) > 1);
        let folder = self.folder_of(commit)?;
        let lock = File::open(&folder)?;
        if lock.try_lock().is_err() {
            return Ok(());
        }
        // The rename comes first, so that a crash leaves no half of a commit under its name.
        let bin = tempfile::Builder::new().prefix("removed-").tempdir_in(&self.home)?;
        std::fs::rename(folder, bin.path())?;
        tokio::task::spawn_blocking(move || drop(bin));
        Ok(())
    }
}
