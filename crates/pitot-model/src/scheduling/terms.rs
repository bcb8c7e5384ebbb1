//! The terms on which a sender wants its command carried out.

use serde::{Deserialize, Serialize};

use super::Refusal;
use crate::Name;

/// What must hold for a command to be carried out. The default asks for nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// What the sender has seen of the things that the command changes.
    pub expected: Option<Expected>,
    /// Identifies the request. A repeat of a request that was carried out changes nothing, and gets the same reply.
    pub request: Option<Name>,
}

/// What a sender has seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expected {
    /// No setting has the name.
    Absent,
    /// The `version` of a setting, or the `preview` of a dry run.
    Tag(String),
}

impl Expected {
    /// Refuses to store a setting unless it is as the sender saw it. `what` names the setting, as in `pool gpu`.
    /// `version` is the stored setting's version, if there is one.
    pub fn check(&self, what: &str, version: Option<&str>) -> Result<(), Refusal> {
        let cause = match (self, version) {
            (Self::Absent, None) => return Ok(()),
            (Self::Tag(tag), Some(version)) if tag == version => return Ok(()),
            (Self::Absent, Some(_)) => "exists already",
            (Self::Tag(_), Some(_)) => "has been changed since you read it",
            (Self::Tag(_), None) => "has been deleted since you read it",
        };
        Err(Refusal::Changed(format!("{what} {cause}, so nothing was stored")))
    }
}
