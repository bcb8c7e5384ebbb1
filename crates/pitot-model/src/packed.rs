//! A JSON object that is kept as text. Parsed JSON can take a hundred times the memory of its text, and most of Pitot
//! only passes an event's `extra` or a run's `conf` on.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::JsonMap;

const EMPTY: &str = "{}";

/// A JSON object in its text form. Reading it as a map parses it once, and keeps the result for as long as this value
/// lives. A clone shares only the text.
#[derive(Default)]
pub struct PackedMap {
    /// `None` for the empty object.
    json: Option<Arc<RawValue>>,
    parsed: OnceLock<Box<JsonMap>>,
}

impl PackedMap {
    /// Restores a map from the text that [`Self::text`] returned.
    pub fn from_text(text: String) -> serde_json::Result<Self> {
        if !text.starts_with('{') {
            return serde_json::from_str(&text);
        }
        let json = Some(RawValue::from_string(text)?.into());
        Ok(Self { json, parsed: OnceLock::new() })
    }

    /// Returns the object as JSON text, without parsing it.
    pub fn text(&self) -> &str {
        self.json.as_deref().map_or(EMPTY, RawValue::get)
    }

    /// Returns the length of the text, or 0 for the empty object.
    pub fn bytes(&self) -> usize {
        self.json.as_deref().map_or(0, |json| json.get().len())
    }

    /// Whether the object has no keys. This does not parse it.
    pub fn is_empty(&self) -> bool {
        self.json.is_none()
    }

    /// Parses the text, and does not keep the result.
    pub fn unpack(&self) -> JsonMap {
        serde_json::from_str(self.text()).expect("the text was written from a JSON object")
    }

    /// Parses the object, applies `edit`, and packs the result again. Returns what `edit` returns.
    pub fn edit<T>(&mut self, edit: impl FnOnce(&mut JsonMap) -> T) -> T {
        let mut map = self.unpack();
        let outcome = edit(&mut map);
        *self = map.into();
        outcome
    }
}

impl From<JsonMap> for PackedMap {
    fn from(map: JsonMap) -> Self {
        let pack = || to_raw_value(&map).expect("a JSON object can be written").into();
        Self { json: (!map.is_empty()).then(pack), parsed: OnceLock::new() }
    }
}

impl From<PackedMap> for Value {
    fn from(packed: PackedMap) -> Self {
        Self::Object(packed.unpack())
    }
}

impl Deref for PackedMap {
    type Target = JsonMap;

    fn deref(&self) -> &JsonMap {
        self.parsed.get_or_init(|| Box::new(self.unpack()))
    }
}

impl Clone for PackedMap {
    fn clone(&self) -> Self {
        Self { json: self.json.clone(), parsed: OnceLock::new() }
    }
}

impl PartialEq for PackedMap {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl std::fmt::Debug for PackedMap {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.text())
    }
}

impl Serialize for PackedMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.json {
            Some(json) => json.serialize(serializer),
            None => JsonMap::new().serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for PackedMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        JsonMap::deserialize(deserializer).map(Self::from)
    }
}

impl JsonSchema for PackedMap {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        JsonMap::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        JsonMap::json_schema(generator)
    }
}
