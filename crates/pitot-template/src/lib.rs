//! Jinja templates with Airflow's names, in which outside text stays data.
//!
//! A [`Scope`] holds the names of a run or task, and has one method for each kind of place that rendered text can go.
//! Outside text is text that the DAG's author did not write, such as an object's key or a run's `conf`.
//!
//! This crate starts no process, and knows nothing of the store or the network. Its caller supplies the run, and a
//! lookup for variables and connections.

#![warn(missing_docs)]

mod check;
mod compile;
mod dates;
mod error;
mod escape;
mod expression;
mod limits;
mod names;
mod outputs_read;
mod python;
mod relayed;
mod scope;
mod settings;
mod shell;
mod transcript;

pub use check::{check, check_expression, reads_outputs};
pub use error::TemplateError;
pub use expression::{Expression, names_in_expression};
pub use outputs_read::OutputsRead;
pub use relayed::RenderedScript;
pub use scope::Scope;
pub use settings::{Place, Setting, settings_of};
pub use shell::Script;
pub use transcript::Transcript;
