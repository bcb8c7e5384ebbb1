//! Fits a value from a file or another database to a column, or says why the column cannot hold it.
//!
//! Each database has its own ways to guess, round and cut. So Pitot reads every value itself, and sends it in the one
//! spelling that the database cannot misread.

mod cell;
mod kind;
mod number;
#[cfg(test)]
mod tests;
mod time;

use chrono::FixedOffset;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

pub use cell::{Cell, CellRow};
pub(super) use kind::Kind;
pub(super) use time::{DateOrder, fixed_offset};

use super::statement::Param;
use super::{array, row};
use crate::Dialect;

/// How much of a refused value a message shows.
const SHOWN_CHARACTERS: usize = 60;

/// What the destination's session says about the meaning of a value.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub dialect: Dialect,
    /// The order of `01/02/2026`, if the author has chosen one.
    pub date_order: Option<DateOrder>,
    /// The time zone of a MySQL session, if that is a fixed offset.
    pub offset: Option<FixedOffset>,
}

/// A refusal is the rest of a sentence whose subject is the value, such as "is not a number".
type Fitted = Result<Param, String>;

/// A refusal names the value and the cause.
pub(super) fn convert(cell: &Cell, kind: &Kind, settings: Settings) -> Result<Param, String> {
    fit(cell, kind, settings).map_err(|cause| {
        let text = cell.text();
        let start = String::from_iter(text.chars().take(SHOWN_CHARACTERS));
        let ellipsis = if start.len() < text.len() { "…" } else { "" };
        match cell {
            Cell::Text(_) => format!("{start:?}{ellipsis} {cause}"),
            _ => format!("{start}{ellipsis} {cause}"),
        }
    })
}

fn fit(cell: &Cell, kind: &Kind, settings: Settings) -> Fitted {
    // Only a JSON column keeps the quotes of a JSON string.
    let scalar = if matches!(kind, Kind::Json { .. }) { None } else { cell.json_scalar()? };
    let cell = scalar.as_ref().unwrap_or(cell);
    let dialect = settings.dialect;
    let text = cell.text();
    let word = text.trim();
    match (kind, cell) {
        (_, Cell::Null) => Ok(Param::Null),
        (Kind::Text { length }, _) => bounded_text(&text, *length),
        (Kind::Binary { length }, _) => binary(cell, *length),
        (Kind::Choice { labels, is_set }, _) => choice(&text, labels, *is_set),
        (Kind::Json { rounds_numbers }, _) => json(&text, *rounds_numbers, dialect),
        (Kind::Array(item), _) => list(&text, item, settings),

        (Kind::Boolean, _) => boolean(word, dialect),
        (Kind::Integer(range), _) => number::integer(word, range),
        (Kind::Bits(width), _) => number::bits(word, *width),
        (Kind::Decimal(size), _) => number::decimal(word, *size, dialect),
        (Kind::Float { is_single, size }, _) => number::float(word, *is_single, *size, dialect),
        (Kind::Money, _) => number::money(word),

        (Kind::Date, _) => time::date(word, settings),
        // SQLite also keeps times as seconds since 1970, or as Julian days.
        (Kind::Timestamp { .. }, Cell::Number(_)) if dialect == Dialect::Sqlite => number::for_sqlite(word),
        (Kind::Timestamp { digits, has_zone }, _) => time::timestamp(word, *digits, *has_zone, settings),
        (Kind::Time { digits, has_zone }, _) => time::time_of_day(word, *digits, *has_zone, dialect),

        (Kind::Untyped | Kind::Other, Cell::Bytes(bytes)) => Ok(Param::Bytes(bytes.clone())),
        (Kind::Untyped | Kind::Other, Cell::Bool(flag)) if dialect == Dialect::Sqlite => Ok(Param::Bool(*flag)),
        (Kind::Untyped | Kind::Other, Cell::Number(_)) if dialect == Dialect::Sqlite => number::for_sqlite(word),
        (Kind::Other, _) if dialect == Dialect::Sqlite => number::text_despite_affinity(&text),
        (Kind::Untyped | Kind::Other, _) => Ok(Param::Text(text.to_string())),
    }
}

/// PostgreSQL and MySQL would cut off spaces at the end without a word.
fn bounded_text(text: &str, length: Option<usize>) -> Fitted {
    match length {
        Some(length) if text.len() > length && text.chars().count() > length => {
            Err(format!("is longer than the column's {length} characters"))
        }
        _ => Ok(Param::Text(text.to_owned())),
    }
}

fn binary(cell: &Cell, length: Option<usize>) -> Fitted {
    let bytes = match cell {
        Cell::Bytes(bytes) => bytes.clone(),
        _ => row::from_hex(&cell.text()).unwrap_or_else(|| cell.text().as_bytes().to_vec()),
    };
    match length {
        Some(length) if bytes.len() != length => Err(format!("is not the {length} bytes that the column holds")),
        _ => Ok(Param::Bytes(bytes)),
    }
}

/// MySQL would take a number for a label's position, and a label in another case for the label.
fn choice(text: &str, labels: &[String], is_set: bool) -> Fitted {
    let is_label = |text: &str| labels.iter().any(|label| label == text);
    let is_known = if is_set { text.is_empty() || text.split(',').all(is_label) } else { is_label(text) };
    if is_known { Ok(Param::Text(text.to_owned())) } else { Err(format!("is not among the column's {labels:?}")) }
}

fn boolean(word: &str, dialect: Dialect) -> Fitted {
    match word.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" => return Ok(Param::Integer(1)),
        "false" | "f" | "no" | "n" | "off" => return Ok(Param::Integer(0)),
        _ => {}
    }
    // MySQL's boolean is a tinyint, in which people also keep other small numbers.
    let range = if dialect == Dialect::MySql { -128..=255 } else { 0..=1 };
    number::integer(word, &range).map_err(|_| "is not a boolean, such as true, false, yes, no, 1 or 0".into())
}

fn json(text: &str, rounds_numbers: bool, dialect: Dialect) -> Fitted {
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| format!("is not JSON: {error}"))?;
    if rounds_numbers && let Some(number) = number::first_rounded_in_json(text) {
        return Err(format!("holds the number {number}, which MySQL's JSON would round; use a text column"));
    }
    if dialect == Dialect::Sqlite { number::text_despite_affinity(text) } else { Ok(Param::Text(text.to_owned())) }
}

/// A PostgreSQL array, from a JSON array or from PostgreSQL's own `{1,2}`.
fn list(text: &str, item: &Kind, settings: Settings) -> Fitted {
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
        return Ok(Param::Text(array::write(&json_items(&items, item, settings, 1)?)));
    }
    let is_checked = !matches!(item, Kind::Text { length: None } | Kind::Json { .. } | Kind::Other);
    let Some(items) = array::read(text, &|item| item.into()).filter(|_| is_checked) else {
        return Ok(Param::Text(text.to_owned()));
    };
    match (literal_item(items, item, settings)?, item) {
        // These are the only items whose meaning depends on Pitot's spelling of them.
        (Value::Array(items), Kind::Timestamp { .. }) => Ok(Param::Text(array::write(&items))),
        _ => Ok(Param::Text(text.to_owned())),
    }
}

fn json_items(items: &[&RawValue], kind: &Kind, settings: Settings, depth: usize) -> Result<Vec<Value>, String> {
    if depth > array::MAX_DIMENSIONS {
        return Err(format!("has more than {} dimensions", array::MAX_DIMENSIONS));
    }
    let mut fitted = Vec::new();
    for item in items {
        let is_dimension = item.get().starts_with('[') && !matches!(kind, Kind::Json { .. });
        fitted.push(if is_dimension {
            let inner: Vec<&RawValue> = serde_json::from_str(item.get()).map_err(|error| error.to_string())?;
            Value::Array(json_items(&inner, kind, settings, depth + 1)?)
        } else {
            array_item(&Cell::from_json(item), kind, settings)?
        });
    }
    Ok(fitted)
}

fn literal_item(item: Value, kind: &Kind, settings: Settings) -> Result<Value, String> {
    match item {
        Value::Array(items) => items.into_iter().map(|item| literal_item(item, kind, settings)).collect(),
        Value::String(text) => array_item(&Cell::Text(text), kind, settings),
        _ => Ok(Value::Null),
    }
}

fn array_item(cell: &Cell, kind: &Kind, settings: Settings) -> Result<Value, String> {
    let param = convert(cell, kind, settings).map_err(|cause| format!("has an item that does not fit: {cause}"))?;
    Ok(param.text().map_or(Value::Null, Value::String))
}
