//! Errors and warnings about definition files.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

const TIMETABLE_HELP: &str = "the DAG gets no further scheduled runs until its timetable answers";

/// Something wrong in a definition file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "FileProblem")]
pub struct Problem {
    /// Whether this is an error or only a warning.
    pub severity: Severity,
    /// The file's path, relative to the DAG folder.
    pub file: String,
    /// The line, counted from 1.
    pub line: u32,
    /// The column, counted from 1.
    pub column: u32,
    /// What is wrong.
    pub message: String,
    /// How to put it right, where Pitot can tell.
    pub suggestion: Option<String>,
}

/// How serious a problem in a definition file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    /// The definition cannot be loaded as it is written.
    Error,
    /// The definition loads, but may not do what its author meant.
    Warning,
}

impl Problem {
    /// The error of a DAG in `file` whose timetable in Python has failed.
    pub fn of_timetable(file: String, message: String) -> Self {
        let suggestion = Some(TIMETABLE_HELP.to_owned());
        Self { severity: Severity::Error, file, line: 1, column: 1, message, suggestion }
    }

    /// Whether this is an error that has kept its file, or a part of it, from loading. A timetable's failure has not.
    pub fn is_error_of_loading(&self) -> bool {
        self.severity == Severity::Error && self.suggestion.as_deref() != Some(TIMETABLE_HELP)
    }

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
