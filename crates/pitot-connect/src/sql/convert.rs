//! Fits a value from a file or another database to a column. The database does the rest, from text.

use chrono::DateTime;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::statement::Param;
use super::{array, row};
use crate::Dialect;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Text,
    /// Integers, bits and booleans.
    Whole,
    Timestamp,
    Json,
    Array,
    Binary,
    Other,
}

impl Kind {
    /// From the type as the database names it, such as `varchar(20)`.
    pub fn of(declared: &str) -> Self {
        let name = declared.split('(').next().unwrap_or_default().trim().to_lowercase();
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        match name.as_str() {
            _ if name.ends_with("[]") => Self::Array,
            "json" | "jsonb" => Self::Json,
            "" | "set" | "string" => Self::Text,
            _ if has(&["char", "text", "clob"]) => Self::Text,
            _ if has(&["blob", "binary", "bytea"]) => Self::Binary,
            _ if has(&["timestamp", "datetime"]) => Self::Timestamp,
            _ if has(&["int", "bool"]) || name == "bit" => Self::Whole,
            _ => Self::Other,
        }
    }
}

pub(super) fn convert(value: &Value, kind: Kind, dialect: Dialect) -> Param {
    match (value, kind) {
        (Value::Null, _) => Param::Null,
        (Value::String(text), _) => from_text(text, kind, dialect),
        (Value::Array(items), Kind::Array) => Param::Text(array::write(items)),
        (_, Kind::Json) => Param::Text(value.to_string()),
        (Value::Bool(flag), Kind::Whole) => Param::Integer((*flag).into()),
        // As text without an exponent or `.0`, a number reaches a decimal or integer column unrounded.
        (Value::Number(number), Kind::Whole | Kind::Other) if number.is_f64() && dialect != Dialect::Sqlite => {
            Param::Text(number.as_f64().unwrap_or_default().to_string())
        }
        _ => Param::from(value),
    }
}

fn from_text(text: &str, kind: Kind, dialect: Dialect) -> Param {
    let converted = match (kind, dialect) {
        (Kind::Text, _) => None,
        (Kind::Binary, _) => Some(Param::Bytes(row::from_hex(text).unwrap_or_else(|| text.into()))),
        // This is how CSV writes a missing value.
        _ if text.is_empty() => Some(Param::Null),
        (Kind::Json, _) if serde_json::from_str::<IgnoredAny>(text).is_err() => {
            Some(Param::Text(Value::from(text).to_string()))
        }
        (Kind::Array, _) => {
            pitot_core::json::parse::<Vec<Value>>(text).ok().map(|items| Param::Text(array::write(&items)))
        }
        (Kind::Whole, Dialect::MySql | Dialect::Sqlite) => match text.to_lowercase().as_str() {
            "true" | "t" => Some(Param::Integer(1)),
            "false" | "f" => Some(Param::Integer(0)),
            digits => digits.parse().ok().map(Param::Integer),
        },
        // MariaDB refuses an offset, and PostgreSQL drops it for a column without a time zone.
        (Kind::Timestamp, Dialect::MySql | Dialect::Postgres) => DateTime::parse_from_rfc3339(text).ok().map(|time| {
            let zone = if dialect == Dialect::Postgres { "+00" } else { "" };
            Param::Text(format!("{}{zone}", time.naive_utc()))
        }),
        _ => None,
    };
    converted.unwrap_or_else(|| Param::Text(text.to_owned()))
}
