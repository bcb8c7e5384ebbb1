//! The tasks that wait for a person.

use pitot_model::JsonMap;
use pitot_model::record::ApprovalRequest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a waiting task asks of a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// Changes whenever the task asks anew, as after a clear.
    pub id: u32,
    /// The question, and the answers that it takes.
    #[serde(flatten)]
    pub request: ApprovalRequest,
}

/// A person's answer. For a `wait_approval` it may be empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewAnswer {
    /// The `id` of the approval that the person has read. The answer is refused if the task has asked anew since.
    pub id: Option<u32>,
    /// The options to choose. Without any, `approve` chooses `Approve` or the only option. `reject` takes none.
    pub options: Vec<String>,
    /// Values for the approval's params. Any other param keeps its own value.
    pub params: JsonMap,
}
