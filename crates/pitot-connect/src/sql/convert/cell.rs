//! The values that a copy carries from its source to a table.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::sql::row::{self, Row};

/// A value with the type and all the digits that its source gave it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Cell {
    /// SQL's NULL, JSON's `null`, or an empty CSV field.
    #[default]
    Null,
    /// A value of a boolean column.
    Bool(bool),
    /// A number in decimal, as the source wrote it.
    Number(String),
    /// Text, or a value of a type that the source writes as text, such as a date.
    Text(String),
    /// A value of a binary column.
    Bytes(Vec<u8>),
    /// Any JSON value but `null`, as the source wrote it.
    Json(String),
    /// A PostgreSQL bit string, or an array of them, as text. Its digits are not a decimal number.
    Bits(String),
    /// The `''` of a MySQL `enum`, which is a label or else the enum's error value.
    EmptyEnum,
    /// The digits of a MySQL `tinyint(1)`. That type is MySQL's boolean, but people also keep other numbers in it.
    TinyInt(String),
}

/// A row of a query, for copying.
pub struct CellRow {
    /// The names of the query's columns, which all its rows share.
    pub columns: Arc<[String]>,
    /// One value for each column, in order.
    pub cells: Vec<Cell>,
}

impl CellRow {
    pub(in crate::sql) fn from_typed(row: Row) -> Self {
        Self { columns: row.columns, cells: row.values.into_iter().map(Cell::from_typed).collect() }
    }
}

impl Cell {
    /// Parses a JSON object into its keys and values, in order. A repeated key appears twice.
    pub fn members_of_json(object: &[u8]) -> serde_json::Result<Vec<(String, Self)>> {
        serde_json::from_slice::<Members>(object).map(|members| members.0)
    }

    pub(super) fn from_json(json: &RawValue) -> Self {
        if json.get() == "null" { Self::Null } else { Self::Json(json.get().to_owned()) }
    }

    /// Converts a value that a driver read as [`row::CellFormat::Typed`].
    fn from_typed(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(flag),
            Value::Number(number) => Self::Number(number.to_string()),
            Value::String(text) => Self::Text(text),
            Value::Object(tagged) => match tagged.into_iter().next() {
                Some((tag, Value::String(text))) => Self::from_tagged(&tag, text),
                _ => unreachable!("a driver tags only text"),
            },
            Value::Array(_) => unreachable!("a driver leaves an array as text for a copy"),
        }
    }

    fn from_tagged(tag: &str, text: String) -> Self {
        match tag {
            row::NUMBER_TAG => Self::Number(text),
            row::BYTES_TAG => Self::Bytes(row::from_hex(&text).unwrap_or_default()),
            row::BITS_TAG => Self::Bits(text),
            row::EMPTY_ENUM_TAG => Self::EmptyEnum,
            row::TINYINT_TAG => Self::TinyInt(text),
            _ => unreachable!("no driver writes the tag {tag}"),
        }
    }

    /// Returns the value as text. Null is empty, and bytes are `\x` and hex.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Null | Self::EmptyEnum => Cow::Borrowed(""),
            Self::Bool(flag) => Cow::Owned(flag.to_string()),
            Self::Number(text) | Self::Text(text) | Self::Json(text) | Self::Bits(text) | Self::TinyInt(text) => {
                Cow::Borrowed(text.as_str())
            }
            Self::Bytes(bytes) => Cow::Owned(row::hex(bytes)),
        }
    }

    /// Returns the string, boolean or number that this cell holds as JSON, if it holds one.
    pub(super) fn json_scalar(&self) -> Result<Option<Self>, String> {
        let Self::Json(json) = self else { return Ok(None) };
        Ok(match json.as_bytes().first() {
            Some(b'"') => {
                Some(Self::Text(serde_json::from_str(json).map_err(|error| format!("is not Unicode text: {error}"))?))
            }
            Some(b't') => Some(Self::Bool(true)),
            Some(b'f') => Some(Self::Bool(false)),
            Some(b'[' | b'{') | None => None,
            Some(_) => Some(Self::Number(json.clone())),
        })
    }
}

struct Members(Vec<(String, Cell)>);

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, &'de RawValue>()? {
            self.0.push((key, Cell::from_json(value)));
        }
        Ok(self)
    }
}
