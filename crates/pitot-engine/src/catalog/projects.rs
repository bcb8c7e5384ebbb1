//! The state of the projects: which commit new runs use, and the alert for a project in trouble.

use std::collections::HashMap;
use std::sync::Arc;

use pitot_model::Name;
use pitot_model::record::{AlertKind, ProjectStatus, Revision};
use pitot_model::scheduling::Definitions;
use pitot_model::time::Time;

use crate::alerts::new_alert;
use crate::batch::OpenBatch;

/// A project's commit is stored in the same batch as the definitions that it holds.
#[derive(Default)]
pub(crate) struct Projects {
    statuses: Vec<ProjectStatus>,
    /// The revision in force in each project from git. All runs that start on one share it.
    revisions: HashMap<Name, Arc<Revision>>,
    has_changed: bool,
}

impl Projects {
    pub fn restore(statuses: Vec<ProjectStatus>) -> Self {
        let in_force = |status: &ProjectStatus| Some((status.name.clone(), Arc::new(status.revision()?)));
        Self { revisions: statuses.iter().filter_map(in_force).collect(), statuses, has_changed: false }
    }

    pub fn all(&self) -> &[ProjectStatus] {
        &self.statuses
    }

    fn get(&self, project: &str) -> Option<&ProjectStatus> {
        self.statuses.iter().find(|status| *status.name == *project)
    }

    /// Returns the revision in force, if the project is from git.
    pub fn revision_of(&self, project: &str) -> Option<Arc<Revision>> {
        self.revisions.get(project).cloned()
    }

    /// Returns the revision in force, if `definitions` put another in its place.
    pub fn replaced_revision(&self, project: &str, definitions: &Definitions) -> Option<Arc<Revision>> {
        let new = definitions.projects.iter().find(|status| *status.name == *project)?;
        self.revision_of(project).filter(|old| new.revision().as_ref() != Some(&**old))
    }

    /// Takes in the projects' new state. One alert is raised for each outage, and one for each refused commit.
    pub fn define(&mut self, definitions: &Definitions, now: Time, batch: &mut OpenBatch) {
        if definitions.projects == self.statuses {
            return;
        }
        for new in &definitions.projects {
            let old = self.get(&new.name);
            if old.and_then(ProjectStatus::revision) != new.revision() {
                // The triggers of an asset's watchers run the code of the commit in force.
                batch.reload_watches();
            }
            let is_known = old.is_some_and(|old| old.trouble.is_some() && old.refused_commit == new.refused_commit);
            if let Some(message) = new.describe_trouble().filter(|_| !is_known) {
                let alert = new_alert(AlertKind::Deploy, now, format!("Project {} is not deployed", new.name), message);
                let senders = definitions.on_trouble.get(&new.name).map(Vec::as_slice).unwrap_or_default();
                batch.add_alert(alert, senders, None, None, None);
            }
        }
        *self = Self { has_changed: true, ..Self::restore(definitions.projects.clone()) };
    }

    pub(super) fn take_changed(&mut self) -> Option<Vec<ProjectStatus>> {
        std::mem::take(&mut self.has_changed).then(|| self.statuses.clone())
    }
}
