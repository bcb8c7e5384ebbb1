//! The JSON of the HTTP API.

mod access;
mod dags;
mod events;
mod lineage;
mod runs;
mod settings;
mod status;

pub use access::*;
pub use dags::*;
pub use events::*;
pub use lineage::*;
pub use runs::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use settings::*;
pub use status::*;

/// An RFC 9457 problem, the body of every error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    pub kind: String,
    pub title: String,
    pub status: u16,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{Item}Page")]
pub struct Page<Item> {
    pub items: Vec<Item>,
    /// The `cursor` of the next page.
    pub next: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DryRun {
    pub dry_run: bool,
}

/// The answer to a request that has only a sentence to say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Done {
    pub message: String,
}
