//! The variable by which a task's processes are known, however far they stray.
//! Its value is `INSTALLATION/NODE/BOOT/ATTEMPT`, and all before the last slash names one life of a worker.

use std::ffi::OsStr;

use pitot_model::record::Attempt;

pub const MARKER: &str = "PITOT_ATTEMPT";

/// Two stores may have nodes of one name on one machine, so a worker's id is not enough.
pub fn life(installation: &str, worker: &str) -> String {
    format!("{installation}/{worker}")
}

pub fn attempt_name(Attempt { run, instance_index, serial }: Attempt) -> String {
    format!("{run}.{instance_index}.{serial}")
}

pub fn marker(life: &str, attempt: Attempt) -> String {
    format!("{life}/{}", attempt_name(attempt))
}

pub enum Wanted {
    Marker(String),
    Life(String),
    /// Every life of the node that this life belongs to.
    NodeOf(String),
}

impl Wanted {
    /// `variable` is an entry of an environment, as `NAME=value`.
    pub fn accepts(&self, variable: &OsStr) -> bool {
        let value = variable.to_str().and_then(|variable| variable.strip_prefix(MARKER)?.strip_prefix('='));
        value.is_some_and(|value| match self {
            Self::Marker(marker) => value == marker,
            Self::Life(life) => above(value) == Some(life),
            Self::NodeOf(life) => above(value).and_then(above).is_some_and(|node| above(life) == Some(node)),
        })
    }
}

fn above(name: &str) -> Option<&str> {
    name.rsplit_once('/').map(|(above, _)| above)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_life_is_told_from_its_neighbours() {
        let variable =
            format!("{MARKER}={}", marker(&life("store", "node/02"), Attempt { run: 1, instance_index: 2, serial: 3 }));
        let accepted = |wanted: Wanted| wanted.accepts(variable.as_ref());
        assert!(accepted(Wanted::Marker("store/node/02/1.2.3".into())));
        assert!(accepted(Wanted::Life("store/node/02".into())));
        assert!(accepted(Wanted::NodeOf("store/node/03".into())));
        for other in ["store/node/01", "store/node/0", "store/node", ""] {
            assert!(!accepted(Wanted::Life(other.into())), "{other}");
        }
        for other in ["other/node/02", "store/nod/02", "store/node", ""] {
            assert!(!accepted(Wanted::NodeOf(other.into())), "{other}");
        }
    }
}
