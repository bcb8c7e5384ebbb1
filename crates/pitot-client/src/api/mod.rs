//! The JSON of the HTTP API.

mod access;
mod approvals;
mod attempt;
mod chain;
mod dags;
mod events;
mod lineage;
mod partitions;
mod runs;
mod settings;
mod standalone_waits;
mod status;

pub use access::*;
pub use approvals::*;
pub use attempt::*;
pub use chain::*;
pub use dags::*;
pub use events::*;
pub use lineage::*;
pub use partitions::*;
pub use runs::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use settings::*;
pub use standalone_waits::*;
pub use status::*;

/// The header that makes a request safe to repeat.
pub const IDEMPOTENCY_KEY_HEADER: &str = "idempotency-key";

/// An RFC 9457 problem, the body of every error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// Always `about:blank`, so the status tells problems apart.
    #[serde(rename = "type")]
    pub kind: String,
    /// The standard phrase of the status, such as `Not Found`.
    pub title: String,
    /// The HTTP status code.
    pub status: u16,
    /// The cause, written for people. Its wording may change.
    pub detail: String,
}

/// One page of a listing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{Item}Page")]
pub struct Page<Item> {
    /// A page of large items may hold fewer than `limit`, and still have a next page.
    pub items: Vec<Item>,
    /// The `cursor` of the next page. Null on the last page.
    pub next: Option<String>,
}

/// The body of a command that has no other option.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DryRun {
    /// Changes nothing, and answers with what the command would affect.
    pub dry_run: bool,
}

/// The answer to a request that has only a sentence to say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Done {
    /// What was done, written for people.
    pub message: String,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}
