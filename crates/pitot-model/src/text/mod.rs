//! Templates, and rendered text that remembers which parts came from outside.

mod checks;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::limits;
pub use checks::{Defect, InvalidValue, check_json, check_name, check_output, check_value_count};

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
    /// Text from an event, a run's `conf` or a task's output, which must stay data.
    Outside {
        /// The text as it was printed, not yet escaped.
        text: String,
        /// The value that it was printed from.
        value: Value,
    },
}

impl Piece {
    /// Returns the piece's text, unescaped.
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
