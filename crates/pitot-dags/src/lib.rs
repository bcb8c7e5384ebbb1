//! Reads a folder of YAML definitions into `pitot-model`'s types, validates them, and generates their JSON Schema.
//!
//! This crate knows nothing of runs, the store or the bus. It runs no Python: DAGs from Airflow's files come in through
//! [`PythonFiles`].
//!
//! A reader reports a problem and carries on with a stand-in value, so that one pass finds every problem. A document
//! that had an error is then dropped whole, and no stand-in leaves the crate.

#![warn(missing_docs)]

mod airflow_ignore;
mod assets;
mod checkout;
mod cross_file;
mod dag;
mod data;
mod dataset;
mod file;
mod folder;
mod for_each;
mod foreign;
mod input;
mod limits;
mod parallel;
mod projects;
mod python;
mod read;
mod report;
mod scan;
mod schema;
mod senders;
mod spelling;
mod symlinks;
mod task;
#[cfg(test)]
mod tests;
mod walk;
mod watch;
mod yaml;

pub use airflow_ignore::IgnoreSyntax;
pub use assets::UsedAsset;
pub use data::{DefinitionFolders, stays_in_its_data_folder};
pub use file::File;
pub use folder::Folder;
pub use input::Input;
pub use limits::MIN_POKE_INTERVAL;
pub use pitot_model::definition::{Problem, Severity};
pub use projects::combine;
pub use python::{PythonFile, PythonFiles};
pub use scan::Scan;
pub use schema::json_schema;
pub use senders::read_senders;
pub use task::pod::parse_pod;
pub use task::standalone::{parse_wait, read_wait};
