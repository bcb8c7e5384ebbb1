//! The files that `airflow connections export` writes: JSON, YAML and env.

use std::collections::{BTreeMap, HashSet};

use pitot_model::JsonMap;
use serde::de::IgnoredAny;
use serde_json::json;

use super::Connection;
use super::parse::bad_json;
use crate::Fault;

impl Connection {
    /// Reads a JSON or YAML mapping of connections by id, or lines of `id=URI` or `id=JSON`.
    pub fn parse_export(text: &str) -> Result<Vec<Self>, Fault> {
        let text = text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n");
        let first = entries(&text).next().map_or("", |(_, line)| line);
        if first.starts_with(['{', '[']) {
            from_json(&text)
        } else if first == "---" || (first.ends_with(':') && !first.contains('=')) {
            from_yaml(&text)
        } else {
            from_env(&text)
        }
    }
}

/// The lines that are neither blank nor comments, with their numbers.
fn entries(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

pub(super) fn unreadable(cause: String) -> Fault {
    Fault::permanent(cause).context("cannot read the export")
}

fn from_json(text: &str) -> Result<Vec<Connection>, Fault> {
    let by_id: JsonMap = pitot_model::json::parse(text).map_err(|error| unreadable(bad_json(&error)))?;
    by_id.iter().map(|(id, value)| Connection::from_json(id, value)).collect()
}

/// Every field is read as text, so that a password such as `1e5` or `no` stays what it is.
fn from_yaml(text: &str) -> Result<Vec<Connection>, Fault> {
    type Fields = BTreeMap<String, Option<String>>;
    // The library's own message quotes the input.
    let by_id = serde_saphyr::from_str::<BTreeMap<String, Fields>>(text).map_err(|error| {
        let line = error.location().map(|place| format!(" (line {})", place.line())).unwrap_or_default();
        unreadable(format!(
            "it is not YAML that maps each id to fields of text, with `extra` as JSON in a string{line}"
        ))
    })?;
    by_id.iter().map(|(id, fields)| Connection::from_json(id, &json!(fields))).collect()
}

fn from_env(text: &str) -> Result<Vec<Connection>, Fault> {
    let mut connections = Vec::new();
    let mut ids = HashSet::new();
    for (number, line) in entries(text) {
        let connection = from_line(line).map_err(|fault| fault.context(format!("line {number}")))?;
        if !ids.insert(connection.id.clone()) {
            return Err(Fault::permanent(format!("line {number}: connection {:?} is there twice", connection.id)));
        }
        connections.push(connection);
    }
    Ok(connections)
}

fn from_line(line: &str) -> Result<Connection, Fault> {
    let line = line.strip_prefix("export ").unwrap_or(line);
    // A line that is a bare URI has an `=` in its query, and a password before that.
    let entry = line.split_once('=').filter(|(id, _)| !id.contains([':', '/', '{']));
    let (id, value) =
        entry.ok_or_else(|| Fault::permanent("expected id=URI, as `airflow connections export` writes"))?;
    let id = id.trim();
    let from_environment = ["AIRFLOW_CONN_", "PITOT_CONN_"].iter().find_map(|prefix| id.strip_prefix(prefix));
    let value = env_value(value.trim()).map_err(Fault::permanent)?;
    Connection::parse(&from_environment.map_or(id.to_owned(), str::to_lowercase), value)
}

/// The value without its quotes, and without a comment that follows it.
fn env_value(text: &str) -> Result<&str, &'static str> {
    let (value, rest) = match text.chars().next() {
        Some(quote @ ('"' | '\'')) => text[1..].split_once(quote).ok_or("a quote is never closed")?,
        Some('{') => text.split_at(json_length(text)),
        _ => {
            let mut marks = text.match_indices('#').map(|(at, _)| at);
            text.split_at(marks.find(|&at| text[..at].ends_with(char::is_whitespace)).unwrap_or(text.len()))
        }
    };
    let rest = rest.trim_start();
    if !rest.is_empty() && !rest.starts_with('#') {
        return Err("text follows the value; a comment begins with #, and JSON goes in single quotes or none");
    }
    if !text.starts_with(['\'', '{']) && value.contains("${") {
        return Err("the value holds `${`, which only a shell would expand; write it out, or put it in single quotes");
    }
    Ok(value)
}

/// How far the JSON at the start of `text` reaches. Broken JSON reaches to the end, and is reported when it is parsed.
fn json_length(text: &str) -> usize {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    if matches!(values.next(), Some(Ok(_))) { values.byte_offset() } else { text.len() }
}
