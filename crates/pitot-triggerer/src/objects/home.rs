//! The folder from which the relative paths of a file wait or a file watch start.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use pitot_connect::Fault;
use pitot_projects::{Project, Projects};

/// The project whose DAG folder the paths start from. It is `None` where that folder plays no part, since the project
/// has none here and every path is absolute.
#[derive(Clone)]
pub struct Home(Option<Arc<Project>>);

impl Home {
    /// Fails if one of `paths` is relative, and the project has no folder that lasts.
    pub fn of<'a>(projects: &Projects, project: &str, mut paths: impl Iterator<Item = &'a str>) -> Result<Self, Fault> {
        let cause = match projects.get(project) {
            Ok(project) if project.git().is_none() => return Ok(Self(Some(project.clone()))),
            Ok(_) => "each commit of a project from git has a folder of its own; give an absolute path".to_owned(),
            Err(unknown) => unknown.to_string(),
        };
        match paths.find(|path| Path::new(path).is_relative()) {
            Some(path) => Err(Fault::permanent(format!("no file can land at the relative path {path}: {cause}"))),
            None => Ok(Self(None)),
        }
    }

    pub fn project(&self) -> Option<&Arc<Project>> {
        self.0.as_ref()
    }

    /// Returns the absolute path of `folder`, which is relative to the DAG folder.
    pub fn path_of(&self, folder: &Path) -> PathBuf {
        let root = self.0.as_ref().and_then(|project| project.lasting_folder());
        root.map_or_else(|| PathBuf::from("/"), |root| root.components().chain(folder.components()).collect())
    }
}
