use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

/// Something wrong in a definition file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "FileProblem")]
pub struct Problem {
    pub severity: Severity,
    /// Relative to the DAG folder.
    pub file: String,
    /// Counted from 1, as is `column`.
    pub line: u32,
    pub column: u32,
    pub message: String,
    pub suggestion: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

impl Problem {
    /// An error of the DAG folder as a whole.
    pub fn of_folder(message: &str) -> Self {
        let file = ".".to_owned();
        Self { severity: Severity::Error, file, line: 1, column: 1, message: message.to_owned(), suggestion: None }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}:{}: {}: {}", self.file, self.line, self.column, self.severity, self.message)?;
        self.suggestion.iter().try_for_each(|suggestion| write!(out, "\n  help: {suggestion}"))
    }
}
