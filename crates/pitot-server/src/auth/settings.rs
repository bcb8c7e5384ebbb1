//! The `[oidc]` table of `pitot.toml`: the identity provider, and the roles that its groups give.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pitot_model::record::Scope;
use serde::{Deserialize, Deserializer};

const MINUTE: Duration = Duration::from_secs(60);

/// Why the `[oidc]` table cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadOidcSettings(pub(super) String);

/// The `[oidc]` table.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OidcSettings {
    pub(super) issuer: String,
    pub(super) client_id: String,
    /// What the page's button calls the provider.
    pub(super) name: Option<String>,
    pub(super) scopes: Option<Vec<String>>,
    pub(super) groups_claim: String,
    #[serde(deserialize_with = "duration")]
    pub(super) session_lifetime: Duration,
    /// How long the provider's word on someone's groups is believed.
    #[serde(deserialize_with = "duration")]
    pub(super) recheck_interval: Duration,
    /// How long that word is believed while the provider does not answer.
    #[serde(deserialize_with = "duration")]
    pub(super) outage_grace: Duration,
    pub(super) roles: Vec<RoleGrant>,
}

impl Default for OidcSettings {
    fn default() -> Self {
        Self {
            issuer: String::new(),
            client_id: String::new(),
            name: None,
            scopes: None,
            groups_claim: "groups".to_owned(),
            session_lifetime: 12 * 60 * MINUTE,
            recheck_interval: MINUTE,
            outage_grace: 60 * MINUTE,
            roles: Vec::new(),
        }
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    pitot_model::time::parse_duration(&String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

/// One `[[oidc.roles]]` table.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RoleGrant {
    group: String,
    role: Role,
    /// With `None`, the role is for all projects.
    projects: Option<Vec<String>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Role {
    Viewer,
    Operator,
    Admin,
}

impl Role {
    fn scope(self) -> Scope {
        match self {
            Self::Viewer => Scope::Read,
            Self::Operator => Scope::Operate,
            Self::Admin => Scope::Admin,
        }
    }
}

/// What someone's roles allow.
#[derive(Debug, Default, PartialEq)]
pub struct Held {
    /// For all projects.
    pub scopes: BTreeSet<Scope>,
    /// For single projects.
    pub projects: BTreeMap<String, Scope>,
}

impl OidcSettings {
    /// Returns the projects that roles name.
    pub fn named_projects(&self) -> impl Iterator<Item = &str> {
        self.roles.iter().flat_map(|grant| grant.projects.iter().flatten()).map(String::as_str)
    }

    pub(super) fn check(&self) -> Result<(), BadOidcSettings> {
        let cause = if self.client_id.trim().is_empty() {
            "it needs `client_id`"
        } else if self.roles.is_empty() {
            "it needs an [[oidc.roles]] table, or else nobody could sign in"
        } else if self.roles.iter().any(|grant| grant.projects.as_ref().is_some_and(Vec::is_empty)) {
            "a role has an empty list of `projects`; leave the list out to mean all projects"
        } else if self.session_lifetime.is_zero() || self.recheck_interval.is_zero() {
            "`session_lifetime` and `recheck_interval` must be above 0"
        } else {
            return Ok(());
        };
        Err(BadOidcSettings(cause.to_owned()))
    }

    /// Returns what a member of `groups` holds, or `None` if they have no role.
    pub(super) fn held_by(&self, groups: &[String]) -> Option<Held> {
        let mut grants = Vec::from_iter(self.roles.iter().filter(|grant| groups.contains(&grant.group)));
        // Each role includes those before it, so the last one counts.
        grants.sort_by_key(|grant| grant.role.scope());
        let mut held = Held::default();
        for grant in &grants {
            let scope = grant.role.scope();
            match &grant.projects {
                Some(projects) => held.projects.extend(projects.iter().map(|project| (project.clone(), scope))),
                None => held.scopes = [scope].into(),
            }
        }
        held.projects.retain(|_, scope| !held.scopes.iter().any(|everywhere| everywhere.includes(*scope)));
        (!grants.is_empty()).then_some(held)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_highest_role_counts_in_each_project() {
        let settings: OidcSettings = serde_json::from_value(json!({"roles": [
            {"group": "sales", "role": "admin", "projects": ["sales"]},
            {"group": "sales", "role": "viewer", "projects": ["sales", "finance"]},
            {"group": "on-call", "role": "operator"},
            {"group": "staff", "role": "viewer"},
        ]}))
        .unwrap();
        let held = |groups: &str| {
            let held = settings.held_by(&Vec::from_iter(groups.split(' ').map(String::from)))?;
            Some(json!([held.scopes, held.projects]))
        };
        assert_eq!(held("guests"), None);
        assert_eq!(held("sales"), Some(json!([[], {"sales": "admin", "finance": "read"}])));
        assert_eq!(held("staff sales on-call"), Some(json!([["operate"], {"sales": "admin"}])));
    }
}
