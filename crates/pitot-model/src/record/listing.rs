//! What listings show of connections and variables.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Where a connection or variable is defined. The environment wins over the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Source")]
pub enum DefinedIn {
    /// An environment variable of the server, which the API cannot change.
    Environment,
    /// The store, where the API put it.
    Store,
}

/// A connection with its secrets replaced by `***`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListedConnection {
    /// The name by which tasks refer to it.
    pub id: String,
    /// Where the definition that is in force comes from.
    pub source: DefinedIn,
    /// Airflow's connection type, such as `postgres` or `aws`.
    pub conn_type: String,
    /// Free text for people.
    pub description: Option<String>,
    /// A host name or, for some types, a URL or a path.
    pub host: Option<String>,
    /// Null means the type's usual port.
    pub port: Option<u16>,
    /// The user name, or the id of an access key.
    pub login: Option<String>,
    /// `***` if it has one.
    pub password: Option<String>,
    /// As in Airflow: the database of a SQL connection, or the scheme of an HTTP one.
    pub schema: Option<String>,
    /// Further settings, which depend on the type.
    pub extra: Value,
    /// Changes whenever it is stored. Give it as `If-Match` to edit it. Null if it comes from the environment.
    pub version: Option<String>,
    /// Why it cannot be read. The other fields are then empty.
    pub error: Option<String>,
}

/// A variable with its secrets replaced by `***`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ListedVariable {
    /// The name by which templates and tasks refer to it.
    pub key: String,
    /// Where the value that is in force comes from.
    pub source: DefinedIn,
    /// Always text, even if it was stored as JSON.
    pub value: String,
    /// Whether its key marks the whole value as a secret.
    pub secret: bool,
    /// Changes whenever it is stored. Give it as `If-Match` to edit it. Null if it comes from the environment.
    pub version: Option<String>,
    /// Why it cannot be read.
    pub error: Option<String>,
}
