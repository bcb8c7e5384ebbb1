//! A pod's copy of its project's code, which it downloads only if its operator needs files.

use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pitot_airflow::{Airflow, Setup};
use pitot_model::record::{ProjectInPod, StartedAttempt};
use pitot_projects::{Archive, Checkout};

use super::link::{self, Link};
use crate::operators::Halt;

pub struct ProjectFiles {
    link: Link,
    /// The folder that the archive is unpacked into.
    top: PathBuf,
    /// An error says why the server cannot serve the project.
    checkout: Result<Arc<Checkout>, String>,
}

impl ProjectFiles {
    /// Without `own_python`, tasks need the project's Python in the image, and fail if it is not there.
    pub fn new(link: Link, started: &StartedAttempt, top: PathBuf, own_python: Option<PathBuf>) -> Self {
        let checkout = started.project.clone().map(|ProjectInPod { dags, python, env, assume_airflow_2 }| {
            let python = own_python.unwrap_or(python);
            let root = top.join(dags).components().collect();
            let plain = Setup::new(started.context.run.dag.project.clone(), root, python);
            let setup = Setup { env, assume_airflow_2, file_limit: crate::file_limit::original(), ..plain };
            Checkout::new(Arc::new(Airflow::new(setup)))
        });
        Self { link, top, checkout }
    }

    /// Returns the path that the DAG folder has once it is downloaded.
    pub fn dag_folder(&self) -> Option<Arc<Path>> {
        self.checkout.as_ref().ok().map(|checkout| checkout.root().clone())
    }

    pub async fn download(&self) -> Result<Arc<Checkout>, Halt> {
        let checkout = self.checkout.clone().map_err(Halt::Postponed)?;
        let archive = self.link.download_files().await.map_err(|error| match error {
            link::Error::Lacking(cause) => Halt::Postponed(cause),
            link::Error::Refused(cause) => Halt::Failed(cause),
            link::Error::Stale | link::Error::Stopping => Halt::Stopped,
        })?;
        let top = self.top.clone();
        let unpacked = tokio::task::spawn_blocking(move || Archive::unpack(BufReader::new(archive), &top)).await?;
        unpacked.map_err(|error| format!("cannot unpack the project's files: {error}"))?;
        Ok(checkout)
    }
}
