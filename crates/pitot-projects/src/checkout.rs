//! The files of a project at one commit, or in its folder, with the Python that runs them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use pitot_airflow::{Airflow, Setup, TaskApi, Triggers};
use pitot_model::definition::Dag;

/// A project's files on this machine. They are not removed while anything holds this.
pub struct Checkout {
    /// The Python that runs the Airflow files of this checkout, with its plugins.
    pub airflow: Arc<Airflow>,
    root: Arc<Path>,
    triggers: [OnceLock<Triggers>; 2],
    /// A shared lock on the folder of a commit. During a restart, it keeps the next process from removing that folder.
    _lock: Option<File>,
}

/// What Python triggers run for. The two uses have separate processes, so that the trigger of a deferred task cannot
/// cost a watcher a message.
#[derive(Clone, Copy)]
pub enum TriggerUse {
    /// The triggers of deferred tasks.
    Deferrals,
    /// The triggers of assets' watchers.
    Watchers,
}

impl Checkout {
    /// Returns the files in the DAG folder of `airflow`.
    pub fn new(airflow: Arc<Airflow>) -> Arc<Self> {
        Self::holding(airflow, None)
    }

    pub(crate) fn holding(airflow: Arc<Airflow>, lock: Option<File>) -> Arc<Self> {
        Arc::new(Self { root: airflow.setup.root.as_path().into(), airflow, triggers: Default::default(), _lock: lock })
    }

    /// Returns the project's name, Python and environment.
    pub fn setup(&self) -> &Setup {
        &self.airflow.setup
    }

    /// Returns the absolute path of the DAG folder.
    pub fn root(&self) -> &Arc<Path> {
        &self.root
    }

    /// Returns the absolute path of the folder that holds a DAG's file.
    pub fn folder_of(&self, dag: &Dag) -> PathBuf {
        dag.folder_in(&self.root)
    }

    /// Returns a folder for what tasks save, which is removed together with a checkout from git.
    pub fn work_home(&self) -> Option<PathBuf> {
        let files = self.setup().checkout.as_ref()?;
        // One commit may be in use with two DAG folders.
        Some(
            files.with_file_name(".work").join(pitot_model::digest([&*self
                .root
                .strip_prefix(files)
                .ok()?
                .to_string_lossy()])),
        )
    }

    /// Returns the processes in which triggers run on these files. It must be called within a Tokio runtime.
    pub fn triggers(&self, purpose: TriggerUse, task_api: &TaskApi) -> &Triggers {
        self.triggers[purpose as usize].get_or_init(|| Triggers::start(self.airflow.clone(), task_api.clone()))
    }
}
