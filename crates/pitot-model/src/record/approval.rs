//! What a task asks of a person, and which answers it takes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::definition::find_violation;
use crate::time::Time;
use crate::{JsonMap, sealed};

/// The option that approves. Airflow's `ApprovalOperator` has the same word.
pub const APPROVE: &str = "Approve";
/// The option that rejects. Airflow's `ApprovalOperator` has the same word.
pub const REJECT: &str = "Reject";

/// What a task asks of a person. A `wait_approval` offers only `Approve` and `Reject`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalRequest {
    /// The question, in one line.
    pub message: String,
    /// What a person should know before they answer.
    pub description: Option<String>,
    /// What can be chosen.
    pub options: Vec<String>,
    /// Whether several options may be chosen.
    pub multiple: bool,
    /// The options that count as chosen if nobody answers in time. Null if the task then times out.
    pub defaults: Option<Vec<String>>,
    /// The values that an answer gives besides its options.
    pub params: Vec<ApprovalParam>,
    /// If there are any, only these people may answer.
    pub assignees: Vec<Assignee>,
    /// When the task stops waiting. Null if it never does.
    pub deadline: Option<Time>,
}

/// A value that an answer gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalParam {
    /// Its key in an answer's `params`.
    pub name: String,
    /// What it is unless the answer gives it.
    pub value: Value,
    /// What it means.
    pub description: Option<String>,
    /// The JSON Schema that it must fit.
    pub schema: JsonMap,
}

/// One of the `assigned_users` of an Airflow operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Assignee {
    /// The user's id in Airflow.
    pub id: String,
    /// The user's name.
    pub name: String,
}

/// Why a request does not take an answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadAnswer {
    /// Nothing was chosen, or something that is not offered.
    #[error("choose among the options {0:?}")]
    NotOffered(Vec<String>),
    /// Several options were chosen, and the request takes one.
    #[error("choose only one option")]
    Several,
    /// The answer has a param that the request lacks.
    #[error("the task has no param {0:?}")]
    UnknownParam(String),
    /// A value breaks its param's schema.
    #[error("the param {name} is not valid: {violation}")]
    InvalidParam {
        /// The param's name.
        name: String,
        /// The validator's complaint.
        violation: String,
    },
}

impl ApprovalRequest {
    /// Returns the assignee that `actor` is, by id or by name.
    pub fn assignee(&self, actor: &str) -> Option<&Assignee> {
        self.assignees.iter().find(|assignee| assignee.id == actor || assignee.name == actor)
    }

    /// Refuses a choice that the request does not offer.
    pub fn check_choice(&self, chosen: &[String]) -> Result<(), BadAnswer> {
        if chosen.is_empty() || chosen.iter().any(|option| !self.options.contains(option)) {
            return Err(BadAnswer::NotOffered(self.options.clone()));
        }
        if chosen.len() > 1 && !self.multiple { Err(BadAnswer::Several) } else { Ok(()) }
    }

    /// Returns the value of every param: the one in `given`, or else its own.
    pub fn complete_params(&self, mut given: JsonMap) -> Result<JsonMap, BadAnswer> {
        let mut values = JsonMap::new();
        for ApprovalParam { name, value, schema, .. } in &self.params {
            let value = given.remove(name).unwrap_or_else(|| value.clone());
            // A sealed secret does not look like its value. The task checks it once it has been opened.
            if let Some(violation) = find_violation(&json!(schema), &value).filter(|_| !sealed::is_in(&value)) {
                return Err(BadAnswer::InvalidParam { name: name.clone(), violation });
            }
            values.insert(name.clone(), value);
        }
        given.keys().next().map_or(Ok(values), |name| Err(BadAnswer::UnknownParam(name.clone())))
    }
}

/// What a person has answered to a Python task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovalAnswer {
    /// The options that were chosen.
    pub options: Vec<String>,
    /// The value of each of the request's params.
    pub params: JsonMap,
    /// Who has answered.
    pub by: Assignee,
    /// When they did.
    pub at: Time,
}

/// The request of a Python task, with its answer once there is one.
///
/// It is kept in the place of the task's output until the task has an output of its own. So the request is stored by
/// the commit that defers the task, and the answer by the commit that resumes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptApproval {
    /// What the task has asked.
    pub request: ApprovalRequest,
    /// `None` in a task that has been resumed means that nobody answered in time.
    pub answer: Option<ApprovalAnswer>,
}

impl KeptApproval {
    const KEY: &str = "__approval__";

    /// Whether a stored output holds an approval, and so is nothing that the task has returned.
    pub fn is_in(output: &Value) -> bool {
        output.get(Self::KEY).is_some()
    }

    /// Returns the approval that a stored output holds, if it holds one.
    pub fn read(output: &Value) -> Option<Self> {
        Self::deserialize(output.get(Self::KEY)?).ok()
    }

    /// Returns what is stored in the place of the output.
    pub fn to_output(&self) -> Value {
        Value::Object(JsonMap::from_iter([(Self::KEY.to_owned(), json!(self))]))
    }
}
