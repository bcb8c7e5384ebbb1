//! YAML definitions, read into the model and validated.
//!
//! Readers report a fault and carry on with a stand-in value, so that one pass finds every problem. A document that
//! gave an error is then dropped whole, and no stand-in leaves the crate.

#![warn(missing_docs)]

mod across;
mod dag;
mod data;
mod dataset;
mod file;
mod folder;
mod for_each;
mod input;
mod limits;
mod links;
mod parallel;
mod python;
mod read;
mod report;
mod spelling;
mod task;
#[cfg(test)]
mod tests;
mod walk;
mod yaml;

pub use data::{Places, is_settled_by_its_definition};
pub use file::File;
pub use folder::{Folder, Scan};
pub use input::Input;
pub use pitot_model::definition::{Problem, Severity};
pub use python::{PythonFile, PythonFiles};

/// A JSON Schema of the documents, for editors.
pub const SCHEMA: &str = include_str!("../schema.json");
