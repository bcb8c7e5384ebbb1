//! The assets of a DAG as `assets.py` describes them, and what they mean for the DAG's definition.

use pitot_connect::Vault;
use pitot_dags::UsedAsset;
use pitot_model::definition::{AirflowFile, Asset, Condition, Dag, WatchTrigger, WhilePaused};
use pitot_model::{DagId, DatasetName, JsonMap, limits};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An asset in the schedule, the inlets or the outlets of a DAG.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AssetDescription {
    name: DatasetName,
    uri: String,
    group: String,
    extra: JsonMap,
    watchers: Vec<WatcherDescription>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct WatcherDescription {
    name: String,
    /// The import path of the trigger's class.
    class: String,
    /// The JSON of the trigger's arguments, in Airflow's own encoding. It may hold secrets that Pitot does not know.
    arguments: String,
}

impl AssetDescription {
    /// Encrypts the watchers' arguments whole, and the known secrets in the `extra`. `line` is that of the DAG.
    pub fn into_used(
        self,
        dag: &DagId,
        line: u32,
        origin: &AirflowFile,
        setup: &crate::Setup,
        vault: &Vault,
    ) -> UsedAsset {
        let mut extra = Value::Object(self.extra);
        vault.seal(&mut extra);
        let extra = extra.as_object().cloned().unwrap_or_default();
        let trigger = |WatcherDescription { name, class, arguments }| WatchTrigger {
            name,
            class,
            arguments: vault.seal_whole(&setup.without_checkout(&arguments)),
            datasets: Vec::new(),
        };
        UsedAsset {
            dag: dag.clone(),
            line,
            file: AirflowFile { source: None, ..origin.clone() },
            name: self.name,
            asset: Asset { uri: self.uri, group: self.group, extra },
            triggers: self.watchers.into_iter().map(trigger).collect(),
        }
    }
}

/// Gives a DAG Airflow's rules for events. One that comes while the DAG is paused starts no run, and one that waits for
/// another asset, or for the rest of its period, never expires.
pub(crate) fn with_event_rules(dag: Dag) -> Dag {
    let Some(condition) = &dag.triggered_by else { return dag };
    let expire_after = if dag.rollup.is_some() || can_wait(condition) { limits::DURATION } else { dag.expire_after };
    Dag { while_paused: WhilePaused::Drop, expire_after, ..dag }
}

/// Returns whether some event alone is not enough to meet the condition.
fn can_wait(condition: &Condition) -> bool {
    condition.datasets().iter().any(|only| !condition.holds(&|dataset: &DatasetName| dataset == only))
}
