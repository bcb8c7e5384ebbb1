//! Whose request it is, and what they may do.

use std::collections::BTreeSet;

use pitot_model::record::{Scope, Token};

/// Whose request it is. A handler gets it as `Extension<Caller>`, or from [`crate::Server::caller`].
#[derive(Clone, PartialEq)]
pub enum Caller {
    /// The installation's own token, which may do everything and cannot be revoked.
    Root,
    /// A token or session that was made through the API.
    Made {
        /// What the caller holds at the time of the request.
        token: Token,
        /// The digest under which the store keeps the token.
        digest: String,
    },
}

impl Caller {
    /// Returns the name to record for what the caller does: that of a person, that of a token, or `root`.
    pub fn actor(&self) -> &str {
        match self {
            Self::Root => "root",
            Self::Made { token, .. } => token.holder.as_deref().unwrap_or(&token.name),
        }
    }

    /// Whether the caller is a browser or has used `pitot login`, and so is no program.
    pub fn is_session(&self) -> bool {
        matches!(self, Self::Made { token, .. } if token.expires_at.is_some())
    }

    /// Whether the caller holds `scope` for all projects.
    pub fn allows(&self, scope: Scope) -> bool {
        match self {
            Self::Root => true,
            Self::Made { token, .. } => token.allows(scope),
        }
    }

    /// Whether the caller holds `scope` in `project`.
    pub fn allows_in(&self, scope: Scope, project: &str) -> bool {
        self.projects_with(scope).is_none_or(|projects| projects.contains(project))
    }

    /// Returns the projects in which the caller holds `scope`, or `None` if they hold it for all.
    pub fn projects_with(&self, scope: Scope) -> Option<BTreeSet<String>> {
        match self {
            Self::Made { token, .. } if !token.allows(scope) => {
                let projects = token.projects.iter().filter(|(_, held)| held.includes(scope));
                Some(projects.map(|(project, _)| project.clone()).collect())
            }
            _ => None,
        }
    }
}
