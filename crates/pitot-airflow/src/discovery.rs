//! Decides which Python files may define DAGs, by the rules of the installed Airflow.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use pitot_dags::IgnoreSyntax;
use regex::bytes::Regex;
use serde::Deserialize;
use tokio::runtime::Handle;

use crate::{Airflow, Home};

/// What `installation.py` finds out about the user's Python, without importing Airflow.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Installation {
    /// A digest of the interpreter, its packages and its environment.
    identity: String,
    is_airflow_2: bool,
    /// Whether the settings choose regular expressions for `.airflowignore`. `None` means that they do not choose.
    ignores_by_regexp: Option<bool>,
    /// A DAG file holds a word of each of these lists, in any case.
    words: Vec<Vec<String>>,
}

/// Asks Python about its Airflow when an answer is first needed, so that a folder of YAML files starts no Python. The
/// methods block the thread.
pub(crate) struct Discovery {
    airflow: Arc<Airflow>,
    runtime: Handle,
    has_asked: bool,
    /// `None` after asking means that the Python has no usable Airflow. Loading a file then tells why.
    installation: Option<Installation>,
}

impl Discovery {
    pub fn new(airflow: Arc<Airflow>, runtime: Handle) -> Self {
        Self { airflow, runtime, has_asked: false, installation: None }
    }

    fn installation(&mut self) -> Option<&Installation> {
        if !self.has_asked {
            self.installation = self.runtime.block_on(self.airflow.installation());
            self.has_asked = true;
        }
        self.installation.as_ref()
    }

    /// Notes that Python has loaded a file. If it had no Airflow before, it is asked again.
    pub fn note_that_python_works(&mut self) {
        self.has_asked = self.installation.is_some();
    }

    pub fn identity(&mut self) -> Option<String> {
        self.installation().map(|installed| installed.identity.clone())
    }

    /// Returns whether files are to run on the layer that makes Airflow 3 look like Airflow 2.
    pub fn assumes_airflow_2(&mut self) -> bool {
        self.airflow.setup.assume_airflow_2 && self.installation().is_none_or(|installed| !installed.is_airflow_2)
    }

    pub fn ignore_syntax(&mut self) -> IgnoreSyntax {
        let is_assumed = self.airflow.setup.assume_airflow_2;
        let by_regexp = self.installation().map_or(is_assumed, |installed| {
            installed.ignores_by_regexp.unwrap_or(installed.is_airflow_2 || is_assumed)
        });
        if by_regexp { IgnoreSyntax::Regexp } else { IgnoreSyntax::Glob }
    }

    /// Applies Airflow's own test for a DAG file, so that other scripts in the folder are never run.
    pub fn may_define_dags(&mut self, path: &Path, content: &[u8]) -> bool {
        let text = String::from_utf8_lossy(content).to_ascii_lowercase();
        if is_zip(path) {
            return text.contains(".py");
        }
        let mentions_airflow = text.contains("airflow");
        if !mentions_airflow && !Home::of(&self.airflow.setup).has_settings() {
            return false;
        }
        match self.installation() {
            Some(installed) => {
                installed.words.iter().all(|words| words.iter().any(|word| text.contains(word.as_str())))
            }
            None => mentions_airflow && (text.contains("dag") || text.contains("asset")),
        }
    }
}

/// Returns whether a file imports Airflow, and does not just mention it.
pub fn imports_airflow(content: &[u8]) -> bool {
    static IMPORT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^\W*(from|import)\s+(airflow|dagfactory)\b").expect("a fixed pattern"));
    IMPORT.is_match(content)
}

pub fn is_zip(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "zip")
}
