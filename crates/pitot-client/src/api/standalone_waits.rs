//! The waits that belong to no DAG.

use pitot_model::JsonMap;
use pitot_model::record::{CheckStatus, WaitRecord};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A wait to create. Beside `id`, it has one sensor's key of the YAML, such as `wait_s3`, and may have `timeout` and
/// `poke_interval`. The provider for Airflow sends the one key `airflow_sensor` instead.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct NewWait {
    /// Unique among all waits. A request that repeats the id and the other keys creates nothing.
    pub id: String,
    /// The keys beside `id`.
    #[serde(flatten)]
    pub keys: JsonMap,
}

/// A wait that belongs to no DAG.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StandaloneWait {
    /// What is on record of it.
    #[serde(flatten)]
    pub record: WaitRecord,
    /// What it seeks, and what its latest check saw. Only a `GET` gives this, and only while the wait lasts.
    pub check: Option<CheckStatus>,
    /// How many waits share that check, itself included.
    pub shared_by: Option<u32>,
}

impl From<WaitRecord> for StandaloneWait {
    fn from(record: WaitRecord) -> Self {
        Self { record, check: None, shared_by: None }
    }
}
