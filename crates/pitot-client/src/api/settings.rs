//! Pools, variables and connections.

use pitot_model::record::SecretKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolSize {
    /// -1 is unlimited.
    #[schemars(range(min = -1, max = u32::MAX))]
    pub slots: i64,
    pub description: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VariableValue {
    /// Anything but a string is stored as its JSON.
    pub value: Value,
}

/// A connection or variable as the store holds it. Opening it takes the secret key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SealedSecret {
    pub kind: SecretKind,
    pub key: String,
    pub sealed: String,
}
