//! Errors and warnings about definition files.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{ProjectFile, default_project, is_default_project};
use crate::Name;

const TIMETABLE_HELP: &str = "the DAG gets no further scheduled runs until its timetable answers";

/// Something wrong in a definition file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "FileProblem")]
pub struct Problem {
    /// Whether this is an error or only a warning.
    pub severity: Severity,
    /// The project that holds the file.
    #[serde(default = "default_project")]
    pub project: Name,
    /// The file's path, relative to the project's DAG folder.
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
    /// A problem at the start of a file.
    pub fn new(severity: Severity, project: &Name, file: &str, message: String) -> Self {
        Self {
            severity,
            project: project.clone(),
            file: file.to_owned(),
            line: 1,
            column: 1,
            message,
            suggestion: None,
        }
    }

    /// The error of a DAG in `file` whose timetable in Python has failed.
    pub fn of_timetable(file: &ProjectFile, message: String) -> Self {
        let suggestion = Some(TIMETABLE_HELP.to_owned());
        Self { suggestion, ..Self::new(Severity::Error, &file.project, &file.path, message) }
    }

    /// Whether this is an error that has kept its file, or a part of it, from loading. A timetable's failure has not.
    pub fn is_error_of_loading(&self) -> bool {
        self.severity == Severity::Error && self.suggestion.as_deref() != Some(TIMETABLE_HELP)
    }

    /// Returns the message and the suggestion in one line, for a problem that is in no file.
    pub fn without_place(&self) -> String {
        match &self.suggestion {
            Some(suggestion) => format!("{}; {suggestion}", self.message),
            None => self.message.clone(),
        }
    }

    /// An error of a project's DAG folder as a whole.
    pub fn of_folder(project: &Name, message: &str) -> Self {
        Self::new(Severity::Error, project, ".", message.to_owned())
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !is_default_project(&self.project) {
            write!(out, "[{}] ", self.project)?;
        }
        write!(out, "{}:{}:{}: {}: {}", self.file, self.line, self.column, self.severity, self.message)?;
        self.suggestion.iter().try_for_each(|suggestion| write!(out, "\n  help: {suggestion}"))
    }
}
