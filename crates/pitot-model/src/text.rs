//! Templates, and rendered text that remembers which parts came from outside.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::limits;

/// Jinja source, written by a DAG's author.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Template(pub String);

impl Template {
    /// Whether it holds no template syntax.
    pub fn is_plain(&self) -> bool {
        !["{{", "{%", "{#"].iter().any(|opener| self.0.contains(opener))
    }
}

impl From<&str> for Template {
    fn from(source: &str) -> Self {
        Self(source.to_owned())
    }
}

/// JSON in which every string is a template. A string that is one `{{ expression }}` keeps that value's type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct JsonTemplate(pub Value);

/// A stretch of rendered text.
#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    /// The author's own text, which pastes as written.
    Own(String),
    /// Text from an event, a run's `conf` or a task's output, which must stay data. `value` is what it was printed from.
    Outside { text: String, value: Value },
}

impl Piece {
    pub fn text(&self) -> &str {
        match self {
            Self::Own(text) | Self::Outside { text, .. } => text,
        }
    }
}

/// Joins pieces, passing the outside ones through `escape`.
pub fn join(pieces: &[Piece], escape: impl Fn(&str) -> String) -> String {
    let escaped = pieces.iter().map(|piece| match piece {
        Piece::Own(text) => text.clone(),
        Piece::Outside { text, .. } => escape(text),
    });
    escaped.collect()
}

/// Fits text to be stored as a note: bounded, and without the NUL that PostgreSQL refuses.
pub fn note(text: &str) -> Box<str> {
    let end = text.floor_char_boundary(limits::NOTE_BYTES);
    let ellipsis = if end < text.len() { "…" } else { "" };
    (text[..end].replace('\0', "\u{FFFD}") + ellipsis).into()
}

/// Refuses JSON that is too large or too deep to keep, or that holds a NUL. `what` names it in the message.
pub fn check_json(what: &str, value: &Value, max_bytes: usize) -> Result<(), String> {
    fn walk(value: &Value, depth: usize) -> Result<(), String> {
        let nul = || Err("holds a NUL character".to_owned());
        match value {
            _ if depth > limits::JSON_DEPTH => Err(format!("is nested deeper than {} levels", limits::JSON_DEPTH)),
            Value::String(text) if text.contains('\0') => nul(),
            Value::Object(map) if map.keys().any(|key| key.contains('\0')) => nul(),
            Value::Object(map) => map.values().try_for_each(|value| walk(value, depth + 1)),
            Value::Array(items) => items.iter().try_for_each(|value| walk(value, depth + 1)),
            _ => Ok(()),
        }
    }
    walk(value, 0).map_err(|fault| format!("{what} {fault}"))?;
    match value.to_string().len() {
        bytes if bytes > max_bytes => Err(format!("{what} is {bytes} bytes of JSON; the limit is {max_bytes}")),
        _ => Ok(()),
    }
}

/// Refuses a name or id that is blank, too long, or holds a control character.
pub fn check_name(what: &str, name: &str, max_bytes: usize) -> Result<(), String> {
    match name.chars().find(|character| character.is_control()) {
        Some('\0') => Err(format!("{what} holds a NUL character")),
        Some(control) => Err(format!("{what} holds the control character {control:?}")),
        None if name.trim().is_empty() => Err(format!("{what} is empty")),
        None if name.len() > max_bytes => Err(format!("{what} is {} bytes long; the limit is {max_bytes}", name.len())),
        None => Ok(()),
    }
}

/// Python's truth: `null`, `false`, zero and whatever is empty are false.
pub fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
    }
}

/// `; did you mean …?` with the nearest of `known`, or nothing if none is near.
pub fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(typed, name), name));
    let nearest = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    nearest.map(|(_, name)| format!("; did you mean {name}?")).unwrap_or_default()
}
