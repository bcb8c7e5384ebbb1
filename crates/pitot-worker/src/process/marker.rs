//! The environment variable that identifies a task's processes, even those that leave its process group. Its value is
//! `INSTALLATION/NODE/BOOT/ATTEMPT`, and all before the last slash names one incarnation of a worker.

use std::ffi::OsStr;

use pitot_model::record::Attempt;

/// The environment variable that every process of a task has. Its value names the worker and the attempt.
pub const MARKER: &str = "PITOT_ATTEMPT";

/// Names one start of a worker. Two stores may have nodes of one name on one machine, so the worker's id is not enough.
pub fn incarnation(installation: &str, worker: &str) -> String {
    format!("{installation}/{worker}")
}

pub fn attempt_name(Attempt { run, instance_index, serial }: Attempt) -> String {
    format!("{run}.{instance_index}.{serial}")
}

pub fn marker(incarnation: &str, attempt: Attempt) -> String {
    format!("{incarnation}/{}", attempt_name(attempt))
}

/// Selects processes by their marker.
pub enum MarkerFilter {
    Marker(String),
    Incarnation(String),
    /// Every incarnation of the node that this incarnation belongs to.
    NodeOf(String),
}

impl MarkerFilter {
    /// `variable` is an entry of an environment, as `NAME=value`.
    pub fn accepts(&self, variable: &OsStr) -> bool {
        let value = variable.to_str().and_then(|variable| variable.strip_prefix(MARKER)?.strip_prefix('='));
        value.is_some_and(|value| match self {
            Self::Marker(marker) => value == marker,
            Self::Incarnation(incarnation) => parent(value) == Some(incarnation),
            Self::NodeOf(incarnation) => {
                parent(value).and_then(parent).is_some_and(|node| parent(incarnation) == Some(node))
            }
        })
    }
}

fn parent(name: &str) -> Option<&str> {
    name.rsplit_once('/').map(|(parent, _)| parent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_incarnation_is_told_from_similar_ones() {
        let variable = format!(
            "{MARKER}={}",
            marker(&incarnation("store", "node/02"), Attempt { run: 1, instance_index: 2, serial: 3 })
        );
        let accepted = |wanted: MarkerFilter| wanted.accepts(variable.as_ref());
        assert!(accepted(MarkerFilter::Marker("store/node/02/1.2.3".into())));
        assert!(accepted(MarkerFilter::Incarnation("store/node/02".into())));
        assert!(accepted(MarkerFilter::NodeOf("store/node/03".into())));
        for other in ["store/node/01", "store/node/0", "store/node", ""] {
            assert!(!accepted(MarkerFilter::Incarnation(other.into())), "{other}");
        }
        for other in ["other/node/02", "store/nod/02", "store/node", ""] {
            assert!(!accepted(MarkerFilter::NodeOf(other.into())), "{other}");
        }
    }
}
