//! Where an attempt runs, and what its operator may use there beside the task API.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pitot_airflow::TaskApi;
use pitot_connect::{Clients, Fault, Vault};
use pitot_model::definition::Task;
use pitot_model::record::{Attempt, Rendering, RunContext, TaskContext, TryRendering};
use pitot_projects::Checkout;

use crate::host::Host;
use crate::operators::Halt;
use crate::session::WorkerSession;
use crate::single_attempt::SingleAttempt;

/// The process that runs an attempt. It offers neither the store nor the bus, so that every operator runs in both.
#[derive(Clone, Copy)]
pub enum Site<'a> {
    Worker(&'a WorkerSession),
    Pod(&'a SingleAttempt),
}

impl<'a> Site<'a> {
    pub fn host(self) -> &'a Host {
        match self {
            Self::Worker(session) => &session.host,
            Self::Pod(pod) => &pod.host,
        }
    }

    pub fn clients(self) -> &'a Clients {
        match self {
            Self::Worker(session) => &session.worker.clients,
            Self::Pod(pod) => &pod.clients,
        }
    }

    pub fn task_api(self) -> &'a TaskApi {
        match self {
            Self::Worker(session) => &session.worker.task_api,
            Self::Pod(pod) => &pod.task_api,
        }
    }

    /// Returns the files of a run's project at its commit.
    pub async fn checkout(self, run: &RunContext) -> Result<Arc<Checkout>, Halt> {
        match self {
            Self::Worker(session) => {
                session.worker.projects.checkout_for(run).await.map_err(|error| Halt::Postponed(error.to_string()))
            }
            Self::Pod(pod) => pod.files.download().await,
        }
    }

    /// Returns once `dag` is in force, if this is a command that reads files only when a task needs them.
    pub async fn find_dag(self, project: &str, dag: &str) {
        if let Self::Worker(session) = self
            && let Ok(project) = session.worker.projects.get(project)
        {
            project.unread_files().find(dag).await;
        }
    }

    /// Returns the id of the store that the attempt belongs to.
    pub fn installation(self) -> &'a str {
        match self {
            Self::Worker(session) => session.worker.store.installation(),
            Self::Pod(pod) => &pod.installation,
        }
    }

    /// Returns the context with its secrets in the clear. For a pod, the server has opened it already.
    pub fn open_context(self, context: &TaskContext, vault: &Arc<Vault>) -> Result<TaskContext, Fault> {
        match self {
            Self::Worker(_) => vault.open_context(context),
            Self::Pod(_) => Ok(context.clone()),
        }
    }

    /// Has the store keep what an attempt's templates gave. A failure to do so does not affect the task.
    pub async fn save_rendering(self, attempt: Attempt, context: &TaskContext, rendering: Rendering, vault: &Vault) {
        match self {
            Self::Worker(session) => session.logs.save_rendering(TryRendering {
                attempt,
                task: context.task().id.clone(),
                map_index: context.instance.map_index,
                try_number: context.instance.try_number,
                rendering: vault.seal_rendering(rendering),
            }),
            // A pod has no master key, so the server encrypts what it sends.
            Self::Pod(pod) => pod.save_rendering(&rendering).await,
        }
    }

    /// Resolves when a shutdown of the worker must interrupt `task`. A pod outlives the shutdown of its executor.
    pub async fn shut_down(self, task: &Task) {
        let Self::Worker(session) = self else { return std::future::pending().await };
        // A shutdown cancels `draining` at once, and `grace_over` when running tasks must stop.
        // A sensor's check loses nothing by being cut short, so it gets no grace period.
        let shutdown = if task.checks_on_a_worker() { &session.draining } else { &session.grace_over };
        shutdown.cancelled().await
    }

    /// Returns the folder in which a task starts in place of `folder`. An error says what to wait for.
    pub async fn work_folder(self, checkout: &Checkout, folder: &Path) -> Result<PathBuf, String> {
        match self {
            Self::Worker(session) => session.work_folders.prepare(checkout, folder).await,
            // The pod's copy of the code ends with the pod, so the task may write to it.
            Self::Pod(_) => Ok(folder.to_owned()),
        }
    }

    /// Moves the watched and awaited folders that a task has made to the DAG folder. A pod has no such folders.
    pub async fn move_data_folders(self) -> std::io::Result<()> {
        let Self::Worker(session) = self else { return Ok(()) };
        // After a restart in place, the node's other workers use the work folder too.
        let generation = &session.worker.generation;
        let other_workers_run = generation.paused.is_cancelled() || *generation.slots.elsewhere.borrow() > 0;
        let others_run = other_workers_run || session.running_attempts.running().len() > 1;
        session.work_folders.move_data_folders(others_run).await
    }
}
