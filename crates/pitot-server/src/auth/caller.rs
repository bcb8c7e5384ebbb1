//! Whose request it is, and what they may do.

use std::collections::BTreeSet;

use pitot_model::record::{Scope, Token};

use super::actors::ROOT;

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
        /// Whether `token` has been cut down by [`Caller::into_viewer`].
        is_cut_down: bool,
    },
}

impl Caller {
    /// Returns the name to record for what the caller does: that of a person, that of a token, or `root`.
    pub fn actor(&self) -> &str {
        match self {
            Self::Root => ROOT,
            Self::Made { token, .. } => token.holder.as_deref().unwrap_or(&token.name),
        }
    }

    /// Returns the caller with no more than a viewer's rights, in the projects that they may read.
    pub(super) fn into_viewer(mut self) -> Self {
        if let Self::Made { token, is_cut_down, .. } = &mut self {
            token.scopes = token.allows(Scope::Read).then_some(Scope::Read).into_iter().collect();
            token.projects.retain(|_, held| held.includes(Scope::Read));
            token.projects.values_mut().for_each(|held| *held = Scope::Read);
            token.connections.clear();
            *is_cut_down = true;
        }
        self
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
