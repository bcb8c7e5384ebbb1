//! Tokens and sessions.

use std::collections::{BTreeMap, BTreeSet};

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
    /// With the scope `wait`, the ids of the connections that the token's waits may use.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub connections: BTreeSet<String>,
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

/// A request for a session. It has exactly one of `code`, `token` and `provider`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    /// A sign-in code that has not been used yet.
    pub code: Option<String>,
    /// A token. The session may do what the token may, and ends when the token is revoked.
    pub token: Option<String>,
    /// What the identity provider has sent someone back with.
    pub provider: Option<ProviderReply>,
    /// Keeps the session's token out of the answer, and ends the session of the cookie that is replaced.
    #[serde(default)]
    pub cookie_only: bool,
}

/// A new session. The answer also sets its cookie.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SignedIn {
    /// What listings of tokens show of it.
    #[serde(flatten)]
    pub record: Token,
    /// The session as a bearer token, unless `cookie_only` was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// What a request with the cookie must send as the header `Pitot-Proof`, to do more than read.
    pub proof: String,
}

/// The identity provider at which people sign in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProviderName {
    /// Null if the server has no provider.
    pub name: Option<String>,
}

/// The options for a sign-in at the identity provider.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewProviderSignIn {
    /// Has the page show the provider's reply as `STATE.CODE`, for the person to paste into a terminal.
    pub for_terminal: bool,
}

/// A sign-in that has begun.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BegunSignIn {
    /// Where the person signs in. The provider then sends them to the page, with `state` and `code` in the query.
    pub url: String,
    /// The secret that finishes this sign-in, within 15 minutes.
    pub flow: String,
}

/// What finishes a sign-in at the identity provider.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProviderReply {
    /// The `flow` with which the sign-in began.
    pub flow: String,
    /// The provider's parameter of that name.
    pub state: String,
    /// The provider's parameter of that name.
    pub code: String,
}

/// Whose token a request carries.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    /// The token's name, or `root` for the installation's own token.
    pub name: String,
    /// What the token may do, in all projects.
    pub scopes: BTreeSet<Scope>,
    /// What a person may do in single projects, beyond `scopes`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub projects: BTreeMap<String, Scope>,
    /// Whose session it is: the name of a person, or of the token that was pasted into the page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
}
