//! The condition on datasets that a DAG's `triggered_by` states.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::DatasetName;

/// Which datasets must have an unclaimed event for a run to start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// This dataset has an event.
    Dataset(DatasetName),
    /// Every part holds.
    All(Vec<Condition>),
    /// At least one part holds.
    Any(Vec<Condition>),
}

impl Condition {
    /// Evaluates the condition, where `has` says whether a dataset has an event.
    pub fn holds(&self, has: &impl Fn(&DatasetName) -> bool) -> bool {
        match self {
            Self::Dataset(name) => has(name),
            Self::All(parts) => parts.iter().all(|part| part.holds(has)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(has)),
        }
    }

    /// Returns what must still arrive for the condition to hold, or `None` if it holds already.
    pub fn lacking(&self, has: &impl Fn(&DatasetName) -> bool) -> Option<Condition> {
        let rest = |parts: &[Condition], join: fn(Vec<Condition>) -> Condition| {
            let mut lacking: Vec<_> = parts.iter().filter_map(|part| part.lacking(has)).collect();
            if lacking.len() == 1 { lacking.remove(0) } else { join(lacking) }
        };
        (!self.holds(has)).then(|| match self {
            Self::Dataset(_) => self.clone(),
            Self::All(parts) => rest(parts, Self::All),
            Self::Any(parts) => rest(parts, Self::Any),
        })
    }

    /// Returns every dataset that the condition names, at any depth.
    pub fn datasets(&self) -> BTreeSet<DatasetName> {
        match self {
            Self::Dataset(name) => BTreeSet::from([name.clone()]),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::datasets).collect(),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (parts, operator) = match self {
            Self::Dataset(name) => return out.write_str(name),
            Self::All(parts) => (parts, " & "),
            Self::Any(parts) => (parts, " | "),
        };
        let bracketed = parts.iter().map(|part| match part {
            Self::Dataset(name) => name.to_string(),
            inner => format!("({inner})"),
        });
        out.write_str(&bracketed.collect::<Vec<_>>().join(operator))
    }
}
