//! Checks that names and JSON from outside are fit to be stored.

use serde_json::Value;

use crate::limits;

/// A name or a JSON value that Pitot refuses to keep.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{what} {defect}")]
pub struct InvalidValue {
    /// How the message names the value, such as `the task's output`.
    pub what: String,
    /// The rule that the value breaks.
    pub defect: Defect,
}

/// What is wrong with an [`InvalidValue`]. Each message continues a sentence that starts with the value's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Defect {
    /// A name has nothing but white space.
    #[error("is empty")]
    Empty,
    /// A name, key or string holds a NUL, which PostgreSQL cannot store.
    #[error("holds a NUL character")]
    Nul,
    /// A name holds this control character.
    #[error("holds the control character {0:?}")]
    ControlCharacter(char),
    /// A name is past its limit.
    #[error("is {bytes} bytes long; the limit is {max_bytes}")]
    TooLong {
        /// The name's length in UTF-8.
        bytes: usize,
        /// The greatest length allowed.
        max_bytes: usize,
    },
    /// JSON is past its limit.
    #[error("is {bytes} bytes of JSON; the limit is {max_bytes}")]
    TooLarge {
        /// The value's size as compact JSON.
        bytes: usize,
        /// The greatest size allowed.
        max_bytes: usize,
    },
    /// JSON has this many values, which is more than [`limits::OUTPUT_VALUES`].
    #[error("holds {0} JSON values; the limit is {limit}", limit = limits::OUTPUT_VALUES)]
    TooManyValues(usize),
    /// JSON has more levels than [`limits::JSON_DEPTH`].
    #[error("is nested deeper than {} levels", limits::JSON_DEPTH)]
    TooDeep,
}

impl Defect {
    fn of(self, what: &str) -> InvalidValue {
        InvalidValue { what: what.to_owned(), defect: self }
    }
}

impl From<InvalidValue> for String {
    fn from(error: InvalidValue) -> Self {
        error.to_string()
    }
}

/// Refuses JSON that is too large or too deep to keep, or that holds a NUL. `what` names it in the message.
pub fn check_json(what: &str, value: &Value, max_bytes: usize) -> Result<(), InvalidValue> {
    checked_text(what, value, max_bytes).map(drop)
}

/// Refuses an output, or a list to map over, that is past the limits.
pub fn check_output(what: &str, value: &Value) -> Result<(), InvalidValue> {
    check_value_count(what, checked_text(what, value, limits::OUTPUT_BYTES)?.as_bytes())
}

/// Refuses JSON text that would take too much memory once it is parsed.
pub fn check_value_count(what: &str, json: &[u8]) -> Result<(), InvalidValue> {
    let values = crate::json::count_values(json);
    if values > limits::OUTPUT_VALUES { Err(Defect::TooManyValues(values).of(what)) } else { Ok(()) }
}

fn checked_text(what: &str, value: &Value, max_bytes: usize) -> Result<String, InvalidValue> {
    check_contents(value, 0).map_err(|defect| defect.of(what))?;
    let text = serde_json::to_string(value).expect("a JSON value can be written");
    if text.len() > max_bytes {
        return Err(Defect::TooLarge { bytes: text.len(), max_bytes }.of(what));
    }
    Ok(text)
}

fn check_contents(value: &Value, depth: usize) -> Result<(), Defect> {
    match value {
        _ if depth > limits::JSON_DEPTH => Err(Defect::TooDeep),
        Value::String(text) if text.contains('\0') => Err(Defect::Nul),
        Value::Object(map) if map.keys().any(|key| key.contains('\0')) => Err(Defect::Nul),
        Value::Object(map) => map.values().try_for_each(|value| check_contents(value, depth + 1)),
        Value::Array(items) => items.iter().try_for_each(|value| check_contents(value, depth + 1)),
        _ => Ok(()),
    }
}

/// Refuses a name or id that is blank, too long, or holds a control character. `what` names it in the message.
pub fn check_name(what: &str, name: &str, max_bytes: usize) -> Result<(), InvalidValue> {
    let defect = match name.chars().find(|character| character.is_control()) {
        Some('\0') => Defect::Nul,
        Some(control) => Defect::ControlCharacter(control),
        None if name.trim().is_empty() => Defect::Empty,
        None if name.len() > max_bytes => Defect::TooLong { bytes: name.len(), max_bytes },
        None => return Ok(()),
    };
    Err(defect.of(what))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_names_the_value_and_its_defect() {
        let of_name = |name: &str| check_name("id", name, 3).unwrap_err().to_string();
        assert_eq!(of_name(" "), "id is empty");
        assert_eq!(of_name("a\n"), r"id holds the control character '\n'");
        assert_eq!(of_name("abcd"), "id is 4 bytes long; the limit is 3");
        let of_json = |value: Value| check_json("extra", &value, 3).unwrap_err().to_string();
        assert_eq!(of_json(json!(["\0"])), "extra holds a NUL character");
        assert_eq!(of_json(json!([10])), "extra is 4 bytes of JSON; the limit is 3");
    }
}
