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
        let Some((_, first)) = entries(&text).next() else {
            return Err(unreadable("it is empty, or holds only comments".to_owned()));
        };
        let is_commented_json = is_comment(first) && entries(&text).any(|(_, line)| line.starts_with('{'));
        let connections = if first.starts_with(['{', '[']) || is_commented_json {
            from_json(&text)?
        } else if first == "---" || (first.ends_with(':') && !first.contains('=')) {
            from_yaml(&text)?
        } else {
            from_env(&text)?
        };
        refuse_repeats("connection", connections.iter().map(|connection| connection.id.as_str()))?;
        Ok(connections)
    }
}

/// Refuses an export in which two names are equal, as they may be once the space around them is dropped.
pub(super) fn refuse_repeats<'a>(noun: &str, names: impl Iterator<Item = &'a str>) -> Result<(), Fault> {
    let mut seen = HashSet::new();
    for name in names {
        if !seen.insert(name) {
            return Err(unreadable(format!("{noun} {name:?} is there twice; space around a name does not count")));
        }
    }
    Ok(())
}

fn is_comment(line: &str) -> bool {
    ["#", "//", "/*"].into_iter().any(|mark| line.trim_start().starts_with(mark))
}

/// Explains why `text` is not JSON, without quoting it.
pub(super) fn unreadable_json(text: &str, error: &serde_json::Error) -> Fault {
    let number = error.line();
    if text.lines().nth(number.saturating_sub(1)).is_some_and(is_comment) {
        return unreadable(format!("line {number} is a comment, which JSON does not allow; remove it"));
    }
    unreadable(bad_json(error))
}

/// Returns the lines that are neither blank nor comments, with their numbers.
fn entries(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

pub(super) fn unreadable(cause: String) -> Fault {
    Fault::permanent(cause).context("cannot read the export")
}

fn from_json(text: &str) -> Result<Vec<Connection>, Fault> {
    let by_id: JsonMap = pitot_model::json::parse(text).map_err(|error| unreadable_json(text, &error))?;
    by_id.iter().map(|(id, value)| Connection::from_json(id, value)).collect()
}

/// Reads a YAML export. Every field is read as text, so that a password such as `1e5` or `no` stays what it is.
fn from_yaml(text: &str) -> Result<Vec<Connection>, Fault> {
    type Fields = BTreeMap<String, Option<String>>;
    // The YAML library's own message is not used, because it quotes the input.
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

/// Returns the value of an env line without its quotes, and without a comment that follows it.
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

/// Returns the length of the JSON at the start of `text`. Broken JSON reaches to the end, and is reported when it is
/// parsed.
fn json_length(text: &str) -> usize {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    if matches!(values.next(), Some(Ok(_))) { values.byte_offset() } else { text.len() }
}
