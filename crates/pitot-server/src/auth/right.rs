//! The rights that routes declare.

use std::collections::HashMap;

use axum::http::Method;
use pitot_model::record::Scope;

/// What a route asks of its caller.
///
/// `Read`, `Operate` and `Manage` can be held for single projects. The handler of such a route gets a server that knows
/// only the projects in which the caller holds that right.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Right {
    /// The route needs no token.
    Open,
    /// To look at a project.
    Read,
    /// To trigger, clear, mark, pause and backfill in a project.
    Operate,
    /// To delete a project's history, as its admin may.
    Manage,
    /// To publish events, which reach every project.
    Publish,
    /// To use what all projects share: connections, variables, pools and tokens.
    Admin,
    /// The route belongs to the task API. Only the token of an attempt opens it, and that token opens nothing else.
    Attempt,
}

/// The right of each route, by its method and the pattern of its whole path.
pub type Rights = HashMap<(Method, String), Right>;

impl Right {
    /// Returns the scope that a token or a person needs, or `None` if the route is not for them.
    pub fn scope(self) -> Option<Scope> {
        match self {
            Self::Open | Self::Attempt => None,
            Self::Read => Some(Scope::Read),
            Self::Operate => Some(Scope::Operate),
            Self::Publish => Some(Scope::Publish),
            Self::Manage | Self::Admin => Some(Scope::Admin),
        }
    }

    /// Whether it is enough to hold the scope in one project.
    pub fn is_by_project(self) -> bool {
        matches!(self, Self::Read | Self::Operate | Self::Manage)
    }

    /// Returns the sentence that the OpenAPI document has about the right.
    pub fn describe(self) -> String {
        match self.scope() {
            Some(scope) if self.is_by_project() => format!("Needs the scope `{scope}`."),
            Some(scope) => format!("Needs the scope `{scope}`, for all projects."),
            None if self == Self::Attempt => "Needs the token of a running attempt.".to_owned(),
            None => "Needs no token.".to_owned(),
        }
    }
}
