//! Pools, variables and connections.

use pitot_model::record::SecretKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The settings of a pool to make or resize.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolSize {
    /// How many slots the pool's tasks may use at once. -1 is unlimited.
    #[schemars(range(min = -1, max = u32::MAX))]
    pub slots: i64,
    /// Free text for people.
    pub description: Option<String>,
}

/// The value to store under a variable's key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VariableValue {
    /// Anything but a string is stored as its JSON.
    pub value: Value,
}

/// A connection or variable as the store holds it. Opening it takes the secret key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SealedSecret {
    /// Whether it is a connection or a variable.
    pub kind: SecretKind,
    /// The connection's id, or the variable's key.
    pub key: String,
    /// The encrypted value.
    pub sealed: String,
}
