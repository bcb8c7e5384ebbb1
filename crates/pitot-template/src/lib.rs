//! Jinja templates with Airflow's names, in which outside text stays data.
//!
//! A [`Scope`] holds the names of a run or task, and has one method for each kind of place that rendered text can go.

#![warn(missing_docs)]

mod check;
mod compile;
mod dates;
mod error;
mod escape;
mod expression;
mod limits;
mod names;
mod python;
mod scope;
mod shell;

pub use check::{check, check_expression, reads_outputs};
pub use error::TemplateError;
pub use expression::Expression;
pub use scope::Scope;
pub use shell::Script;
