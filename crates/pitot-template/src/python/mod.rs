//! What Jinja takes from Python: printing, operators, methods and modules.

pub mod args;
pub mod filters;
mod format;
pub mod json;
pub mod methods;
pub mod modules;
pub mod mutable;
pub mod operators;
pub mod print;
pub mod typed;

use minijinja::{Error, ErrorKind, State, Value};

use crate::limits;

/// The name under which a scope tells filters whether it is an Airflow file's.
pub const FROM_AIRFLOW: &str = "__from_airflow";

pub type Result<T, E = Error> = std::result::Result<T, E>;

pub fn fail(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, detail.into())
}

/// Quotes the start of a text for an error message.
pub fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(60);
    format!("{:?}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

/// Fails on an undefined value, with the error that names where it came from.
pub fn defined(value: &Value) -> Result<&Value> {
    if value.is_undefined() { value.get_attr("").map(|_| value) } else { Ok(value) }
}

/// Charges the steps for a text before it is made, so that a huge one is refused without being allocated.
fn reserve(state: &State, bytes: usize) -> Result<()> {
    if bytes > limits::OUTPUT_BYTES { Err(too_long()) } else { state.consume_fuel(bytes as u64 / 64) }
}

pub fn too_long() -> Error {
    fail(format!("the rendered text is longer than the limit of {} bytes", limits::OUTPUT_BYTES))
}

fn deeper(depth: usize) -> Result<usize> {
    match depth < limits::VALUE_DEPTH {
        true => Ok(depth + 1),
        false => Err(fail(format!("a value is nested deeper than {} levels", limits::VALUE_DEPTH))),
    }
}

/// Returns the entries of a dict, or nothing for any other value.
pub fn pairs(value: &Value) -> impl Iterator<Item = (Value, Value)> + use<> {
    value.as_object().and_then(|object| object.try_iter_pairs()).into_iter().flatten()
}

/// Fails on `None` in an Airflow file, as Python does. minijinja takes it for an empty list, which would hide an XCom
/// that is missing.
pub fn iterable(state: &State, value: &Value) -> Result<Value> {
    if value.is_none() && state.lookup(FROM_AIRFLOW).is_some_and(|flag| flag.is_true()) {
        return Err(fail("None is used as a list or a text; an XCom that was not pushed is None"));
    }
    Ok(value.clone())
}

/// Returns what a loop goes through. A text becomes a list, since minijinja does not know where a text ends.
pub fn looped(state: &State, value: &Value) -> Result<Value> {
    let Some(text) = value.as_str() else { return iterable(state, value) };
    state.consume_fuel(text.len() as u64)?;
    Ok(text.chars().map(Value::from).collect())
}

fn items(value: &Value) -> Result<Vec<Value>> {
    defined(value)?.try_iter()?.checked().collect()
}
