//! API tokens that are made and revoked. Only a digest of each is stored.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::time::Time;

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
    /// Everything.
    Admin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub name: String,
    pub scopes: BTreeSet<Scope>,
    pub created_at: Time,
    /// Only those of browsers expire.
    pub expires_at: Option<Time>,
}

impl Token {
    /// Such a token allows nothing but to be exchanged, once, for a browser's session.
    pub fn is_sign_in_code(&self) -> bool {
        self.scopes.is_empty()
    }

    pub fn has_expired(&self, now: Time) -> bool {
        self.expires_at.is_some_and(|end| end <= now)
    }

    pub fn is_in_force(&self, now: Time) -> bool {
        !self.is_sign_in_code() && !self.has_expired(now)
    }

    pub fn allows(&self, needed: Scope) -> bool {
        self.scopes.contains(&needed) || self.scopes.contains(&Scope::Admin)
    }
}
