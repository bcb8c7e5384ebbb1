//! Lets a `BashOperator` that runs in Python ask the guard that native tasks have.

use pitot_template::RenderedScript;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A script that is about to be run. The fields are those of [`RenderedScript`].
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct BashScript {
    source: String,
    env: Vec<(String, String)>,
    outside: Value,
    trusted: Vec<String>,
}

impl BashScript {
    /// Returns null if the script may run, or else the reason why not.
    pub(super) fn refusal(&self) -> Value {
        let script =
            RenderedScript { source: &self.source, env: &self.env, outside: &self.outside, trusted: &self.trusted };
        script.check().err().map(|error| error.to_string()).into()
    }
}
