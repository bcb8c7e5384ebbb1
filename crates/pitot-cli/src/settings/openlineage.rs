//! The settings for reports to an OpenLineage collector.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use pitot_model::limits::NAME_BYTES;
use pitot_model::text::check_name;
use pitot_openlineage::Collector;

use super::{Settings, variable};

/// The variable that holds the collector's API key.
pub const OPENLINEAGE_API_KEY: &str = "PITOT_OPENLINEAGE_API_KEY";
/// The variables from which Airflow's provider takes its namespace. The first wins. Other tools read the second too.
const NAMESPACE_VARIABLES: [&str; 2] = ["AIRFLOW__OPENLINEAGE__NAMESPACE", "OPENLINEAGE_NAMESPACE"];
/// The provider's own default.
const DEFAULT_NAMESPACE: &str = "default";

impl Settings {
    /// Returns the collector that `--openlineage` names, if it is given.
    pub fn lineage_collector(&self) -> Result<Option<Collector>> {
        let Some(url) = &self.openlineage else { return Ok(None) };
        Ok(Some(Collector::new(url, variable(OPENLINEAGE_API_KEY))?))
    }

    /// Returns the namespace of the jobs that are reported.
    pub fn lineage_namespace(&self) -> Result<String> {
        let chosen = self.openlineage_namespace.clone().or_else(|| NAMESPACE_VARIABLES.into_iter().find_map(variable));
        let namespace = chosen.as_deref().unwrap_or(DEFAULT_NAMESPACE).trim();
        check_name("--openlineage-namespace", namespace, NAME_BYTES)?;
        Ok(namespace.to_owned())
    }

    /// Adds the namespace to a project's variables if Pitot reports, so that its tasks' own reports name the same jobs.
    pub(super) fn with_lineage_namespace(&self, mut env: BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
        if self.openlineage.is_none() {
            return Ok(env);
        }
        let namespace = self.lineage_namespace()?;
        for name in NAMESPACE_VARIABLES {
            let value = env.entry(name.to_owned()).or_insert_with(|| namespace.clone());
            ensure!(
                *value == namespace,
                "env: {name} is {value:?}, but Pitot reports its tasks in the namespace {namespace:?}; \
                 leave the variable out, or give that name as --openlineage-namespace"
            );
        }
        Ok(env)
    }
}
