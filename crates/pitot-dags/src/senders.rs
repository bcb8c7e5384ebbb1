//! Reads a list of alert senders that is written outside the DAG folder, in the settings.

use std::path::Path;

use pitot_model::definition::{Sender, default_project};

use crate::read::{Field, Reader};
use crate::report::Report;
use crate::task;
use crate::yaml::Documents;

/// Reads what an `on_failure` of a YAML file may hold, given as JSON. Fails with the first error in it.
pub fn read_senders(json: &str) -> Result<Vec<Sender>, pitot_model::definition::Problem> {
    let reader = Reader::new(&default_project(), Path::new(""), Path::new(""), Report::new(""));
    let document = Documents::new(json, &reader.report).next();
    let senders = document.and_then(|(node, _)| task::alert_senders(Field::document(&node, &reader)));
    let (report, ..) = reader.finish();
    let error = report.into_problems().into_iter().find(|problem| problem.is_error_of_loading());
    error.map_or_else(|| Ok(senders.unwrap_or_default()), Err)
}
