//! Tokens and sessions.

use std::collections::BTreeSet;

use pitot_model::record::{Scope, Token};
use pitot_model::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A token to make.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// Unique among tokens. Space around it is dropped.
    pub name: String,
    /// What the token may do.
    #[schemars(length(min = 1))]
    pub scopes: BTreeSet<Scope>,
}

/// A new token or session, with its secret.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MadeToken {
    /// What listings of tokens show of it.
    #[serde(flatten)]
    pub record: Token,
    /// The secret itself, which is given only this once.
    pub token: String,
}

/// A code that signs one browser in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SignInCode {
    /// It works once.
    pub code: String,
    /// When it stops working, if it has not been used.
    pub expires_at: Time,
}

/// A request for a browser's session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    /// A sign-in code that has not been used yet.
    pub code: String,
}

/// Whose token a request carries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    /// The token's name, or `root` for the installation's own token.
    pub name: String,
    /// What the token may do.
    pub scopes: BTreeSet<Scope>,
}
