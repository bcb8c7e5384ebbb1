//! Tokens and sessions.

use std::collections::BTreeSet;

use pitot_model::record::{Scope, Token};
use pitot_model::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    pub name: String,
    #[schemars(length(min = 1))]
    pub scopes: BTreeSet<Scope>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MadeToken {
    #[serde(flatten)]
    pub record: Token,
    /// The secret itself, which is given only this once.
    pub token: String,
}

/// Good for signing one browser in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SignInCode {
    pub code: String,
    pub expires_at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    pub code: String,
}

/// Whose token a request carries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    pub name: String,
    pub scopes: BTreeSet<Scope>,
}
