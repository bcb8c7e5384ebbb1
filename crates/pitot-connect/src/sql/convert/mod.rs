//! Fits a value from a file or another database to a column, or says why the column cannot hold it.
//!
//! Each database has its own ways to guess, round and cut. So Pitot reads every value itself, and sends it in the one
//! spelling that the database cannot misread.

mod cell;
mod interval;
mod kind;
mod number;
mod range;
#[cfg(test)]
mod tests;
mod time;

use std::ops::RangeInclusive;

use chrono::FixedOffset;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

pub use cell::{Cell, CellRow};
pub(super) use kind::ColumnKind;
pub(super) use time::{DateOrder, fixed_offset};

use super::statement::Param;
use super::{array, row};
use crate::Dialect;

/// A message shows this many characters of a refused value.
const SHOWN_CHARACTERS: usize = 60;

/// The settings of the destination's session that decide what a value means.
#[derive(Clone, Copy)]
pub(super) struct TargetSettings {
    pub dialect: Dialect,
    /// The order of `01/02/2026`, if the author has chosen one.
    pub date_order: Option<DateOrder>,
    /// The time zone of a MySQL session, if that is a fixed offset.
    pub offset: Option<FixedOffset>,
}

/// The parameter to send, or else the cause of a refusal. The cause completes a sentence whose subject is the value,
/// such as "is not a number".
type Fitted = Result<Param, String>;

/// Converts a value for a column of this kind. The error names the value and the cause.
pub(super) fn convert(cell: &Cell, kind: &ColumnKind, settings: TargetSettings) -> Result<Param, String> {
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

fn fit(cell: &Cell, kind: &ColumnKind, settings: TargetSettings) -> Fitted {
    // Only a JSON column keeps the quotes of a JSON string.
    let scalar = if matches!(kind, ColumnKind::Json { .. }) { None } else { cell.json_scalar()? };
    let cell = scalar.as_ref().unwrap_or(cell);
    let dialect = settings.dialect;
    let text = cell.text();
    let word = text.trim();
    let is_number = matches!(cell, Cell::Number(_) | Cell::TinyInt(_));
    match (kind, cell) {
        (_, Cell::Null) => Ok(Param::Null),
        (ColumnKind::Bits(width), Cell::Bits(_)) => number::bit_string(word, *width),
        (_, Cell::Bits(_)) if has_several_digits(word) && !keeps_bit_strings(kind) => {
            Err("is a bit string, which the column would misread as decimal digits; cast it in the query".into())
        }
        (ColumnKind::BitString, _) if is_number && has_several_digits(word) => {
            Err("is a number, whose decimal digits the column would misread as bits; cast it in the query".into())
        }
        (ColumnKind::Choice { is_set: false, .. }, Cell::EmptyEnum) => Ok(Param::Text(String::new())),
        // MySQL cannot tell a boolean from a `tinyint(1)`, so a copy between two such columns keeps any number.
        (ColumnKind::Boolean, Cell::TinyInt(_)) if dialect == Dialect::MySql => number::integer(word, &(-128..=127)),

        (ColumnKind::Text { length }, _) => bounded_text(&text, *length),
        (ColumnKind::ShortText(bytes), _) => short_text(&text, *bytes),
        (ColumnKind::BitString, _) => Ok(Param::Text(text.to_string())),
        (ColumnKind::Binary { length }, _) => binary(cell, *length),
        (ColumnKind::Choice { labels, is_set }, _) => choice(&text, labels, *is_set),
        (ColumnKind::Json { rounds_numbers }, _) => json(&text, *rounds_numbers, dialect),
        (ColumnKind::Array(item), _) => list(&text, item, settings),
        (ColumnKind::Range(bound), _) => range::fit(word, bound, settings),

        (ColumnKind::Boolean, _) => boolean(word, &(0..=1)),
        (ColumnKind::BooleanOrByte, _) => boolean(word, &(0..=255)),
        (ColumnKind::Year, _) => number::year(word, is_number),
        (ColumnKind::Integer(range), _) => number::integer(word, range),
        (ColumnKind::Bits(width), _) => number::bits(word, *width),
        (ColumnKind::Decimal(size), _) => number::decimal(word, *size, dialect),
        (ColumnKind::Float { is_single, size }, _) => number::float(word, *is_single, *size, dialect),
        (ColumnKind::Money, _) => number::money(word),

        (ColumnKind::Date, _) => time::date(word, settings),
        // SQLite also keeps times as seconds since 1970, or as Julian days.
        (ColumnKind::Timestamp { .. }, _) if is_number && dialect == Dialect::Sqlite => number::for_sqlite(word),
        (ColumnKind::Timestamp { digits, has_zone }, _) => time::timestamp(word, *digits, *has_zone, settings),
        (ColumnKind::Time { digits, has_zone }, _) => time::time_of_day(word, *digits, *has_zone, dialect),
        (ColumnKind::Interval(fields), _) => interval::fit(word, fields),

        (ColumnKind::Untyped | ColumnKind::Other, Cell::Bytes(bytes)) => Ok(Param::Bytes(bytes.clone())),
        (ColumnKind::Untyped | ColumnKind::Other, Cell::Bool(flag)) if dialect == Dialect::Sqlite => {
            Ok(Param::Bool(*flag))
        }
        (ColumnKind::Untyped | ColumnKind::Other, _) if is_number && dialect == Dialect::Sqlite => {
            number::for_sqlite(word)
        }
        (ColumnKind::Other, _) if dialect == Dialect::Sqlite => number::text_despite_affinity(&text),
        (ColumnKind::Untyped | ColumnKind::Other, _) => Ok(Param::Text(text.to_string())),
    }
}

/// Whether [`convert`] lets this value through as the error value of a MySQL `enum`, and not as one of its labels.
pub(super) fn is_enum_error(cell: &Cell, kind: &ColumnKind) -> bool {
    match (cell, kind) {
        (Cell::EmptyEnum, ColumnKind::Choice { labels, is_set: false }) => !labels.iter().any(String::is_empty),
        _ => false,
    }
}

/// A single 0 or 1 means the same as a bit and as a decimal number. Two digits in a row do not.
fn has_several_digits(text: &str) -> bool {
    text.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_digit))
}

fn keeps_bit_strings(kind: &ColumnKind) -> bool {
    if let ColumnKind::Array(item) = kind {
        return keeps_bit_strings(item);
    }
    let is_text = matches!(kind, ColumnKind::Text { .. } | ColumnKind::ShortText(_) | ColumnKind::Choice { .. });
    is_text
        || matches!(kind, ColumnKind::BitString | ColumnKind::Binary { .. } | ColumnKind::Untyped | ColumnKind::Other)
}

fn short_text(text: &str, bytes: usize) -> Fitted {
    // PostgreSQL writes a `"char"` outside ASCII as a backslash and three octal digits.
    let is_one_byte = matches!(text.as_bytes(), [b'\\', b'0'..=b'3', b'0'..=b'7', b'0'..=b'7']);
    if text.len() > bytes && !is_one_byte {
        return Err(format!("is longer than the column's {bytes} bytes"));
    }
    Ok(Param::Text(text.to_owned()))
}

/// Checks the length here, since PostgreSQL and MySQL would cut off trailing spaces without a warning.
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

/// Accepts only exact labels, since MySQL would take a number for a label's position, and would ignore case.
fn choice(text: &str, labels: &[String], is_set: bool) -> Fitted {
    let is_label = |text: &str| labels.iter().any(|label| label == text);
    let is_known = if is_set { text.is_empty() || text.split(',').all(is_label) } else { is_label(text) };
    if is_known { Ok(Param::Text(text.to_owned())) } else { Err(format!("is not among the column's {labels:?}")) }
}

fn boolean(word: &str, numbers: &RangeInclusive<i128>) -> Fitted {
    match word.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" => return Ok(Param::Integer(1)),
        "false" | "f" | "no" | "n" | "off" => return Ok(Param::Integer(0)),
        _ => {}
    }
    number::integer(word, numbers).map_err(|_| "is not a boolean, such as true, false, yes, no, 1 or 0".into())
}

fn json(text: &str, rounds_numbers: bool, dialect: Dialect) -> Fitted {
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| format!("is not JSON: {error}"))?;
    if rounds_numbers && let Some(number) = number::first_rounded_in_json(text) {
        return Err(format!("holds the number {number}, which MySQL's JSON would round; use a text column"));
    }
    if dialect == Dialect::Sqlite { number::text_despite_affinity(text) } else { Ok(Param::Text(text.to_owned())) }
}

/// Builds a PostgreSQL array from a JSON array, or from PostgreSQL's own `{1,2}`.
fn list(text: &str, item: &ColumnKind, settings: TargetSettings) -> Fitted {
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
        return Ok(Param::Text(array::write(&json_items(&items, item, settings, 1)?)));
    }
    let is_checked = !matches!(
        item,
        ColumnKind::Text { length: None } | ColumnKind::Json { .. } | ColumnKind::BitString | ColumnKind::Other
    );
    let Some(items) = array::read(text, &|item| item.into()).filter(|_| is_checked) else {
        return Ok(Param::Text(text.to_owned()));
    };
    match (literal_item(items, item, settings)?, item) {
        // These are the only items whose meaning depends on Pitot's spelling of them.
        (Value::Array(items), ColumnKind::Timestamp { .. } | ColumnKind::Range(_) | ColumnKind::Interval(_)) => {
            Ok(Param::Text(array::write(&items)))
        }
        _ => Ok(Param::Text(text.to_owned())),
    }
}

fn json_items(
    items: &[&RawValue],
    kind: &ColumnKind,
    settings: TargetSettings,
    depth: usize,
) -> Result<Vec<Value>, String> {
    if depth > array::MAX_DIMENSIONS {
        return Err(format!("has more than {} dimensions", array::MAX_DIMENSIONS));
    }
    let mut fitted = Vec::new();
    for item in items {
        let is_dimension = item.get().starts_with('[') && !matches!(kind, ColumnKind::Json { .. });
        fitted.push(if is_dimension {
            let inner: Vec<&RawValue> = serde_json::from_str(item.get()).map_err(|error| error.to_string())?;
            Value::Array(json_items(&inner, kind, settings, depth + 1)?)
        } else {
            array_item(&Cell::from_json(item), kind, settings)?
        });
    }
    Ok(fitted)
}

fn literal_item(item: Value, kind: &ColumnKind, settings: TargetSettings) -> Result<Value, String> {
    match item {
        Value::Array(items) => items.into_iter().map(|item| literal_item(item, kind, settings)).collect(),
        Value::String(text) => array_item(&Cell::Text(text), kind, settings),
        _ => Ok(Value::Null),
    }
}

fn array_item(cell: &Cell, kind: &ColumnKind, settings: TargetSettings) -> Result<Value, String> {
    let param = convert(cell, kind, settings).map_err(|cause| format!("has an item that does not fit: {cause}"))?;
    Ok(param.text().map_or(Value::Null, Value::String))
}
