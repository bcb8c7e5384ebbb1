//! The file that `airflow variables export` writes. It is Python's JSON, which also has `NaN` and `Infinity`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use pitot_model::{limits, text};
use regex::{Captures, Regex};
use serde_json::Value;
use serde_json::value::RawValue;

use super::export::{refuse_repeats, unreadable, unreadable_json};
use crate::Fault;

/// Matches a JSON string, one of Python's constants, or white space. Strings are matched whole, so that the other two
/// never match within one.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?<string>"(?:[^"\\]|\\.)*")|(?<constant>\b(?:NaN|Infinity)\b)|[ \t\r\n]+"#).expect("a valid pattern")
});

/// Reads the export into keys and values. A value that is not a string is kept as JSON, with all its digits.
pub fn parse_variables(export: &str) -> Result<Vec<(String, String)>, Fault> {
    let export = export.trim_start_matches('\u{FEFF}');
    let mut variables: Vec<(String, String)> = Vec::new();
    for (key, json) in members(export).map_err(|error| unreadable_json(export, &error))? {
        let key = key.trim().to_owned();
        text::check_name("a variable's key", &key, limits::NAME_BYTES).map_err(Fault::permanent)?;
        let json = described_value(json).unwrap_or(json);
        let value = if json.starts_with('"') { serde_json::from_str(json).ok() } else { Some(compact(json)) };
        let value = value.ok_or_else(|| unreadable(format!("the variable {key:?} is not Unicode text")))?;
        variables.push((key, value));
    }
    refuse_repeats("variable", variables.iter().map(|(key, _)| key.as_str()))?;
    Ok(variables)
}

/// Unwraps a variable that has a description, which Airflow writes as `{"value": …, "description": …}`.
fn described_value(json: &str) -> Option<&str> {
    let fields = members(json).ok()?;
    let is_described = fields.keys().all(|name| name == "value" || name == "description");
    fields.get("value").copied().filter(|_| is_described)
}

/// Returns the members of a JSON object, each value as the text that it has there.
fn members(object: &str) -> serde_json::Result<BTreeMap<String, &str>> {
    // The parser gets a copy in which each constant is a number of the same length, so places are the same in both.
    let copy = TOKEN.replace_all(object, |token: &Captures| match token.name("constant") {
        Some(constant) => "1".repeat(constant.len()),
        None => token[0].to_owned(),
    });
    let parsed: BTreeMap<String, &RawValue> = serde_json::from_str(&copy)?;
    let mut members = BTreeMap::new();
    for (key, value) in parsed {
        let start = value.get().as_ptr().addr() - copy.as_ptr().addr();
        members.insert(key, &object[start..start + value.get().len()]);
    }
    Ok(members)
}

/// Drops the export's indentation, and its escapes of letters beyond ASCII.
fn compact(json: &str) -> String {
    let respell = |token: &Captures| match token.name("string") {
        Some(_) => {
            serde_json::from_str::<Value>(&token[0]).map_or_else(|_| token[0].to_owned(), |text| text.to_string())
        }
        None => token[0].trim().to_owned(),
    };
    TOKEN.replace_all(json, respell).into_owned()
}
