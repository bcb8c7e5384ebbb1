//! The files that `airflow connections export` and `airflow variables export` write.

use pitot_core::{JsonMap, limits, text};
use serde_json::Value;

use super::Connection;
use super::parse::bad_json;
use crate::Fault;

impl Connection {
    /// Reads a JSON object of connections by id, or lines of `id=URI` or `id=JSON`.
    pub fn parse_export(text: &str) -> Result<Vec<Self>, Fault> {
        let text = text.trim_start_matches('\u{FEFF}');
        if text.trim_start().starts_with('{') {
            return object(text)?.iter().map(|(id, value)| Self::from_json(id, value)).collect();
        }
        let lines = (1..).zip(text.lines().map(str::trim));
        let entries = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        entries.map(|(number, line)| from_line(line).map_err(|fault| fault.context(format!("line {number}")))).collect()
    }
}

fn from_line(line: &str) -> Result<Connection, Fault> {
    let line = line.strip_prefix("export ").unwrap_or(line);
    // A line that is a bare URI has an `=` in its query, and a password before that.
    let entry = line.split_once('=').filter(|(id, _)| !id.contains([':', '/', '{']));
    let (id, value) =
        entry.ok_or_else(|| Fault::lasting("expected id=URI; export with --file-format json or --file-format env"))?;
    let (id, value) = (id.trim(), value.trim());
    let from_environment = ["AIRFLOW_CONN_", "PITOT_CONN_"].iter().find_map(|prefix| id.strip_prefix(prefix));
    let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    Connection::parse(&from_environment.map_or(id.to_owned(), str::to_lowercase), unquoted.unwrap_or(value))
}

/// Reads the JSON of `airflow variables export` into keys and values. A value that is not a string is kept as JSON.
pub fn parse_variables(text: &str) -> Result<Vec<(String, String)>, Fault> {
    let variable = |(key, value): (String, Value)| {
        text::check_name("a variable's key", &key, limits::NAME_BYTES).map_err(Fault::lasting)?;
        let is_described = value.as_object().is_some_and(|fields| {
            fields.contains_key("value") && fields.keys().all(|name| name == "value" || name == "description")
        });
        let value = if is_described { &value["value"] } else { &value };
        Ok((key, value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
    };
    object(text.trim_start_matches('\u{FEFF}'))?.into_iter().map(variable).collect()
}

fn object(text: &str) -> Result<JsonMap, Fault> {
    pitot_core::json::parse(text).map_err(|error| Fault::lasting(bad_json(&error)).context("cannot read the export"))
}
