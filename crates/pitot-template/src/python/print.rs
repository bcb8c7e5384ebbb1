//! Python's `str` and `repr`.

use minijinja::value::ValueKind;
use minijinja::{State, Value};

use super::typed::Foreign;
use super::{Result, deeper, defined, pairs, too_long};
use crate::dates::{Moment, Span};
use crate::limits;

/// Python's `str`. An undefined value fails, unless it comes from an `if` without an `else`.
pub fn text(state: &State, value: &Value) -> Result<String> {
    match value.kind() {
        ValueKind::Undefined => minijinja::filters::string(state, value).map(|_| String::new()),
        ValueKind::Plain if let Some(foreign) = Foreign::of(value) => foreign.text().map(str::to_owned),
        ValueKind::String | ValueKind::Plain => Ok(value.to_string()),
        _ => repr(state, value),
    }
}

pub fn repr(state: &State, value: &Value) -> Result<String> {
    let mut out = String::new();
    write_repr(&mut out, value, 0)?;
    state.consume_fuel(out.len() as u64 / 8)?;
    Ok(out)
}

fn write_repr(out: &mut String, value: &Value, depth: usize) -> Result<()> {
    match defined(value)?.kind() {
        ValueKind::Number if !value.is_integer() => out.push_str(&float(f64::try_from(value.clone())?)),
        ValueKind::Seq | ValueKind::Iterable => {
            out.push(if value.is_tuple() { '(' } else { '[' });
            for (index, item) in value.try_iter()?.checked().enumerate() {
                out.push_str(if index > 0 { ", " } else { "" });
                write_repr(out, &item?, deeper(depth)?)?;
            }
            out.push_str(match (value.is_tuple(), value.len()) {
                (true, Some(1)) => ",)",
                (true, _) => ")",
                (false, _) => "]",
            });
        }
        ValueKind::Map => {
            out.push('{');
            for (index, (key, item)) in pairs(value).enumerate() {
                out.push_str(if index > 0 { ", " } else { "" });
                write_repr(out, &key, deeper(depth)?)?;
                out.push_str(": ");
                write_repr(out, &item, deeper(depth)?)?;
            }
            out.push('}');
        }
        ValueKind::Plain if let Some(foreign) = Foreign::of(value) => out.push_str(&foreign.python_repr()?),
        _ => out.push_str(&Moment::of(value).map_or_else(|| format!("{value:?}"), Moment::repr)),
    }
    if out.len() > limits::OUTPUT_BYTES { Err(too_long()) } else { Ok(()) }
}

pub fn float(number: f64) -> String {
    let shortest = format!("{number:?}").to_lowercase();
    match shortest.split_once('e') {
        Some((digits, exponent)) => match exponent.strip_prefix('-') {
            Some(exponent) => format!("{digits}e-{exponent:0>2}"),
            None => format!("{digits}e+{exponent:0>2}"),
        },
        None => shortest,
    }
}

/// Returns the name of a value's type, for an error message.
pub fn type_name(value: &Value) -> &'static str {
    match value.kind() {
        ValueKind::Undefined => "an undefined value",
        ValueKind::None => "None",
        ValueKind::Bool => "a boolean",
        ValueKind::Number => "a number",
        ValueKind::String => "a string",
        ValueKind::Seq | ValueKind::Iterable => "a list",
        ValueKind::Map => "a dict",
        _ if Moment::of(value).is_some() => "a date",
        _ if Span::of(value).is_some() => "a duration",
        _ => "an object",
    }
}
