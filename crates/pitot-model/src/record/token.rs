//! API tokens that are made and revoked. Only a digest of each is stored.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::time::Time;

/// What a token allows.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    /// Look at all but connections, variables and tokens, and subscribe.
    Read,
    /// Send events and bucket notifications.
    Publish,
    /// Create standalone waits on the token's connections, and follow and cancel those.
    Wait,
    /// Read, and also trigger, clear, mark, cancel, pause, backfill, replay and discard.
    Operate,
    /// Everything.
    Admin,
}

impl Scope {
    /// Whether someone who holds this scope may do what `needed` allows.
    pub fn includes(self, needed: Self) -> bool {
        self == needed || self == Self::Admin || (self, needed) == (Self::Operate, Self::Read)
    }
}

/// An API token, without its secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    /// The unique name by which the token is listed and revoked.
    pub name: String,
    /// What the token allows, in all projects.
    pub scopes: BTreeSet<Scope>,
    /// What a person's session allows in single projects, beyond `scopes`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub projects: BTreeMap<String, Scope>,
    /// The ids of the connections that the token's standalone waits may use.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub connections: BTreeSet<String>,
    /// Whose session it is: the name of a person, or of the token that was pasted into the page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    /// When the token was created.
    pub created_at: Time,
    /// When the token stops working. Only sessions expire.
    pub expires_at: Option<Time>,
}

impl Token {
    /// Whether the token is a sign-in code, which allows nothing but to be exchanged, once, for a browser's session.
    pub fn is_sign_in_code(&self) -> bool {
        self.scopes.is_empty() && self.projects.is_empty()
    }

    /// Whether the token has an expiry that `now` has reached.
    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    /// Whether the token can authorise requests at `now`.
    pub fn is_in_force(&self, now: Time) -> bool {
        !self.is_sign_in_code() && !self.has_expired(now)
    }

    /// Whether the token allows `needed` in all projects. This does not look at its expiry.
    pub fn allows(&self, needed: Scope) -> bool {
        self.scopes.iter().any(|held| held.includes(needed))
    }
}
