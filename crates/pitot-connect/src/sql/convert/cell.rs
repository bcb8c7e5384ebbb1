//! A value on its way from a source to a table.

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
    #[default]
    Null,
    Bool(bool),
    /// In decimal, as the source wrote it.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
    /// Any JSON value but `null`, as the source wrote it.
    Json(String),
}

/// A row of a query, for copying.
pub struct CellRow {
    pub columns: Arc<[String]>,
    pub cells: Vec<Cell>,
}

impl CellRow {
    pub(in crate::sql) fn from_typed(row: Row) -> Self {
        Self { columns: row.columns, cells: row.values.into_iter().map(Cell::from_typed).collect() }
    }
}

impl Cell {
    /// The keys and values of a JSON object, in order. A repeated key is there twice.
    pub fn members_of_json(object: &[u8]) -> serde_json::Result<Vec<(String, Self)>> {
        serde_json::from_slice::<Members>(object).map(|members| members.0)
    }

    pub(super) fn from_json(json: &RawValue) -> Self {
        if json.get() == "null" { Self::Null } else { Self::Json(json.get().to_owned()) }
    }

    /// From a value that a driver read as [`row::Cells::Typed`].
    fn from_typed(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(flag),
            Value::Number(number) => Self::Number(number.to_string()),
            Value::String(text) => Self::Text(text),
            tagged => match tagged[row::NUMBER_TAG].as_str() {
                Some(digits) => Self::Number(digits.to_owned()),
                None => Self::Bytes(tagged[row::BYTES_TAG].as_str().and_then(row::from_hex).unwrap_or_default()),
            },
        }
    }

    /// Null is empty, and bytes are `\x` and hex.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => Cow::Borrowed(""),
            Self::Bool(flag) => Cow::Owned(flag.to_string()),
            Self::Number(text) | Self::Text(text) | Self::Json(text) => Cow::Borrowed(text.as_str()),
            Self::Bytes(bytes) => Cow::Owned(row::hex(bytes)),
        }
    }

    /// The string, boolean or number that this cell holds as JSON, if it holds one.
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
