//! One project: its settings, and the way to its files.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pitot_airflow::{Airflow, Setup, UnreadFiles};
use pitot_model::Name;
use pitot_model::definition::{DagFolder, Sender};
use pitot_model::record::ProjectInPod;
use pitot_model::record::Revision;
use pitot_store::Store;

use crate::{Checkout, Error, GitProject, GitSource, Result};

/// What the settings say about one project.
#[derive(Clone)]
pub struct ProjectSettings {
    /// The name, the Python and the environment. Its `root` counts only for [`Source::Folder`].
    pub setup: Setup,
    /// Where the files come from.
    pub source: Source,
    /// Where the alert goes when new commits do not come into force.
    pub on_failure: Vec<Sender>,
}

/// Where a project's files come from.
#[derive(Clone)]
pub enum Source {
    /// A folder on this machine.
    Folder,
    /// The folder that the scheduler reads, which this machine has at the same path.
    SchedulersFolder,
    /// A git repository.
    Git(GitSource),
}

/// A project of this process.
pub struct Project {
    settings: ProjectSettings,
    store: Store,
    git: Option<GitProject>,
    /// The files of a project in a folder, once the folder is known.
    in_folder: Mutex<Option<Arc<Checkout>>>,
}

impl Project {
    pub(crate) fn new(settings: ProjectSettings, home: &Path, store: &Store) -> Self {
        let setup = &settings.setup;
        let (git, in_folder) = match &settings.source {
            Source::Folder => (None, Some(checkout_in(setup, setup.root.clone()))),
            Source::SchedulersFolder => (None, None),
            Source::Git(source) => {
                (Some(GitProject::new(source.clone(), setup.clone(), home.join(&*setup.project), store.clone())), None)
            }
        };
        Self { settings, store: store.clone(), git, in_folder: Mutex::new(in_folder) }
    }

    pub(crate) fn at(checkout: Arc<Checkout>, store: &Store) -> Self {
        let settings =
            ProjectSettings { setup: checkout.setup().clone(), source: Source::Folder, on_failure: Vec::new() };
        Self { settings, store: store.clone(), git: None, in_folder: Mutex::new(Some(checkout)) }
    }

    /// Returns the name that the settings give the project.
    pub fn name(&self) -> &Name {
        &self.settings.setup.project
    }

    /// Returns where the alert goes when new commits do not come into force.
    pub fn on_failure(&self) -> &[Sender] {
        &self.settings.on_failure
    }

    /// Returns whom to ask for a DAG whose file may not have been read.
    pub fn unread_files(&self) -> &UnreadFiles {
        &self.settings.setup.unread_files
    }

    /// Returns the repository and the checkouts of a project from git.
    pub fn git(&self) -> Option<&GitProject> {
        self.git.as_ref()
    }

    fn in_folder(&self) -> MutexGuard<'_, Option<Arc<Checkout>>> {
        self.in_folder.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the DAG folder from which the relative paths of watches and waits start. A project from git has none.
    pub fn lasting_folder(&self) -> Option<Arc<Path>> {
        self.in_folder().as_ref().map(|checkout| checkout.root().clone())
    }

    /// Returns what the scheduler has stored about that folder, with the path that it has here.
    pub async fn described_folder(&self) -> pitot_store::Result<Option<DagFolder>> {
        let Some(root) = self.lasting_folder() else { return Ok(None) };
        let stored = self.store.dag_folder(self.name()).await?;
        Ok(stored.map(|stored| DagFolder { root: root.to_string_lossy().into_owned(), ..stored }))
    }

    /// Returns the files at `revision`, or else at the one in force. A folder has only its present files.
    pub async fn checkout(&self, revision: Option<&Revision>) -> Result<Arc<Checkout>> {
        if let Some(git) = &self.git {
            return git.checkout(revision).await;
        }
        self.follow_scheduler().await?;
        self.in_folder().clone().ok_or_else(|| Error::NotRead(self.name().clone()))
    }

    /// Returns what a pod must know to use the project's [`crate::Archive`]. It fetches nothing from git.
    pub async fn in_pod(&self, revision: Option<&Revision>) -> Result<ProjectInPod> {
        let Setup { python, env, assume_airflow_2, .. } = &self.settings.setup;
        let mut env = env.clone();
        let dags = match &self.git {
            Some(git) => PathBuf::from(&*git.or_in_force(revision).await?.dags),
            None => {
                // The archive has the files of Airflow's home beside the DAG folder, where they are found by default.
                env.remove("AIRFLOW_HOME");
                crate::archive::name_of_dag_folder(self.checkout(None).await?.root())
            }
        };
        Ok(ProjectInPod { dags, python: python.clone(), env, assume_airflow_2: *assume_airflow_2 })
    }

    pub(crate) async fn follow_scheduler(&self) -> pitot_store::Result<()> {
        if matches!(self.settings.source, Source::SchedulersFolder)
            && let Some(stored) = self.store.dag_folder(self.name()).await?
        {
            let root = PathBuf::from(stored.root);
            let mut current = self.in_folder();
            if current.as_ref().is_none_or(|checkout| **checkout.root() != *root) {
                *current = Some(checkout_in(&self.settings.setup, root));
            }
        }
        Ok(())
    }
}

fn checkout_in(setup: &Setup, root: PathBuf) -> Arc<Checkout> {
    Checkout::new(Arc::new(Airflow::new(Setup { root, ..setup.clone() })))
}
