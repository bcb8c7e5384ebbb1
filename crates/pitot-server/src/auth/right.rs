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
    /// To end one's own session. It goes by the roles that were last confirmed, and so needs no identity provider.
    SignOut,
    /// To trigger, clear, mark, pause, backfill, adopt and release in a project.
    Operate,
    /// To delete a project's history, as its admin may.
    Manage,
    /// To publish events, which reach every project.
    Publish,
    /// To create standalone waits, which belong to no project.
    Wait,
    /// To look at standalone waits: all with `read` for all projects, and one's own with `wait`.
    ReadWaits,
    /// To cancel standalone waits: all with `operate` for all projects, and one's own with `wait`.
    CancelWaits,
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
            Self::Read | Self::SignOut | Self::ReadWaits => Some(Scope::Read),
            Self::Operate | Self::CancelWaits => Some(Scope::Operate),
            Self::Wait => Some(Scope::Wait),
            Self::Publish => Some(Scope::Publish),
            Self::Manage | Self::Admin => Some(Scope::Admin),
        }
    }

    /// Whether it is enough to hold the scope in one project.
    pub fn is_by_project(self) -> bool {
        matches!(self, Self::Read | Self::SignOut | Self::ReadWaits | Self::Operate | Self::Manage)
    }

    /// Whether the scope `wait` opens the route too. Its handler must then keep to the caller's own waits.
    pub fn is_for_own_waits(self) -> bool {
        matches!(self, Self::ReadWaits | Self::CancelWaits)
    }

    /// Returns the sentence that the OpenAPI document has about the right.
    pub fn describe(self) -> String {
        match self.scope() {
            Some(scope) if self.is_for_own_waits() => {
                format!("Needs the scope `{scope}` for all projects, or `wait` for the caller's own waits.")
            }
            Some(scope) if self.is_by_project() => format!("Needs the scope `{scope}`."),
            Some(scope) => format!("Needs the scope `{scope}`, for all projects."),
            None if self == Self::Attempt => "Needs the token of a running attempt.".to_owned(),
            None => "Needs no token.".to_owned(),
        }
    }
}
