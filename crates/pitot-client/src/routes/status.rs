//! The routes that show waits, and the health of the installation.

use pitot_model::definition;
use pitot_model::record::{ProjectStatus, WaitGroup};

use crate::api::{Stats, Status, Wait};
use crate::filter::WaitFilter;
use crate::{Client, Result};

impl Client {
    /// Lists waits, those of the oldest run first.
    pub async fn waits(&self, filter: &WaitFilter, limit: usize) -> Result<Vec<Wait>> {
        self.get(&["waits"]).filter(filter).items(limit).await
    }

    /// Lists the ten waits that have lasted longest.
    pub async fn longest_waits(&self) -> Result<Vec<Wait>> {
        self.get(&["waits", "longest"]).items(usize::MAX).await
    }

    /// Counts waits by what they watch. Groups with failing waits come first, and then the largest.
    pub async fn wait_groups(&self) -> Result<Vec<WaitGroup>> {
        self.get(&["waits", "groups"]).items(usize::MAX).await
    }

    /// Lists the errors and warnings that were found in the projects' files.
    pub async fn problems(&self) -> Result<Vec<definition::Problem>> {
        self.get(&["problems"]).items(usize::MAX).await
    }

    /// Lists the projects, with the commit in force in each.
    pub async fn projects(&self) -> Result<Vec<ProjectStatus>> {
        self.get(&["projects"]).items(usize::MAX).await
    }

    /// Counts the stored runs and tasks by state.
    pub async fn stats(&self) -> Result<Stats> {
        self.get(&["stats"]).send().await
    }

    /// Returns which roles are running, and what is wrong with them.
    pub async fn status(&self) -> Result<Status> {
        self.get(&["status"]).send().await
    }
}
