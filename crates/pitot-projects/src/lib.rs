//! Gives each role the files, the Python and the environment of a project.
//!
//! A project lies in a folder or in a git repository. For a project from git, each process keeps a repository of its
//! own, and a folder for each commit that is in use. This crate must not know what the files define, or which commit
//! is good: the scheduler decides that.

#![warn(missing_docs)]

mod archive;
mod checkout;
mod git;
mod project;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use pitot_model::Name;
use pitot_model::record::{DagFolders, Revision, RunContext};
use pitot_store::Store;

pub use crate::archive::{ARCHIVE_BYTES, Archive, ArchiveError};
pub use crate::checkout::{Checkout, TriggerUse};
pub use crate::git::{GitProject, GitSource, Remote};
pub use crate::project::{Project, ProjectSettings, Source};

/// Why a project's files cannot be had. Each of these may pass, so a task that needs the files waits.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// This process's settings lack the project.
    #[error("the pitot.toml of this process has no project {0}")]
    Unknown(Name),
    /// No scheduler has stored where the project's files are.
    #[error("no scheduler has read the project {0} yet")]
    NotRead(Name),
    /// A git command has failed. The text holds no credentials.
    #[error("{0}")]
    Git(String),
    /// The store or the disk has failed.
    #[error("{0}")]
    Unavailable(String),
}

impl From<pitot_store::Error> for Error {
    fn from(error: pitot_store::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Unavailable(format!("cannot write the project's files: {error}"))
    }
}

/// The result of asking for a project's files.
pub type Result<T> = std::result::Result<T, Error>;

/// The projects of one process.
pub struct Projects {
    by_name: BTreeMap<Name, Arc<Project>>,
}

impl Projects {
    /// `home` is a private folder for repositories and checkouts. It must be an absolute path without symlinks.
    pub fn new(settings: Vec<ProjectSettings>, home: &Path, store: &Store) -> Arc<Self> {
        let projects = settings.into_iter().map(|settings| Project::new(settings, home, store));
        Self::of(projects)
    }

    /// Returns the one project whose files `checkout` holds.
    pub fn only(checkout: Arc<Checkout>, store: &Store) -> Arc<Self> {
        Self::of([Project::at(checkout, store)])
    }

    fn of(projects: impl IntoIterator<Item = Project>) -> Arc<Self> {
        let named = projects.into_iter().map(|project| (project.name().clone(), Arc::new(project)));
        Arc::new(Self { by_name: named.collect() })
    }

    /// Returns the projects, by name.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Project>> {
        self.by_name.values()
    }

    /// Returns a project of this process's settings.
    pub fn get(&self, name: &str) -> Result<&Arc<Project>> {
        self.by_name.get(name).ok_or_else(|| Error::Unknown(name.into()))
    }

    /// Returns a project's files at `revision`, or else at the one in force. It fetches them if need be.
    pub async fn checkout(&self, project: &str, revision: Option<&Revision>) -> Result<Arc<Checkout>> {
        self.get(project)?.checkout(revision).await
    }

    /// Returns the files that a run's tasks use.
    pub async fn checkout_for(&self, run: &RunContext) -> Result<Arc<Checkout>> {
        self.checkout(&run.dag.project, run.run.detail.revision.as_deref()).await
    }

    /// Reads again where the scheduler's folder is, if this process was given none of its own.
    pub async fn follow_scheduler(&self) -> pitot_store::Result<()> {
        for project in self.all() {
            project.follow_scheduler().await?;
        }
        Ok(())
    }

    /// Fetches each commit that comes into force, and removes the checkouts that no run needs. Never returns.
    pub async fn keep_current(self: Arc<Self>) {
        let from_git = self.all().filter_map(|project| project.git());
        futures::future::join_all(from_git.map(GitProject::keep_current)).await;
        std::future::pending().await
    }
}

impl DagFolders for Projects {
    fn dag_folder(&self, project: &str, revision: Option<&Revision>) -> Option<Arc<Path>> {
        let project = self.by_name.get(project)?;
        match project.git() {
            Some(git) => git.dag_folder_at(revision?).ok().map(Arc::from),
            None => project.lasting_folder(),
        }
    }
}
