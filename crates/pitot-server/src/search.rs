//! The text that a listing is searched for.

use pitot_connect::Vault;
use pitot_model::{PackedMap, sealed};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

const LONGEST_SEARCH: usize = 2_000;

/// The text to search for, in upper or lower case.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct SearchText(String);

impl TryFrom<String> for SearchText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.len() > LONGEST_SEARCH {
            true => Err(format!("it is past the limit of {LONGEST_SEARCH} bytes")),
            false => Ok(Self(text.trim().to_lowercase())),
        }
    }
}

/// How well a name fits a search. The best comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Whole,
    Start,
    Other,
}

/// Returns what orders `name` in a listing: how well it fits the search, if there is one, and then the name itself.
pub fn rank<'a>(search: Option<&SearchText>, name: &'a str) -> (Fit, &'a str) {
    (search.map_or(Fit::Other, |search| search.fit(name)), name)
}

impl SearchText {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_in(&self, text: &str) -> bool {
        text.to_lowercase().contains(&self.0)
    }

    /// Like [`Self::is_in`], for text that replies mask. It must match as it is shown too, or a search could spell out
    /// a secret letter by letter.
    pub fn is_shown_in(&self, text: &str, vault: &Vault) -> bool {
        self.is_in(text) && self.is_in(&vault.mask(sealed::hide(text).as_deref().unwrap_or(text)))
    }

    /// Like [`Self::is_shown_in`], for the values in a JSON object.
    pub fn is_shown_in_values(&self, map: &PackedMap, vault: &Vault) -> bool {
        // Most objects need not be parsed. An escape in the JSON text could hide a match.
        if !self.is_in(map.text()) && !map.text().contains('\\') {
            return false;
        }
        let mut shown = Value::Object(map.unpack());
        if !self.is_in_values(&shown) {
            return false;
        }
        sealed::edit_texts(&mut shown, &mut sealed::hide);
        vault.mask_json(&mut shown);
        self.is_in_values(&shown)
    }

    fn is_in_values(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.is_in(text),
            Value::Number(number) => self.is_in(&number.to_string()),
            Value::Array(items) => items.iter().any(|item| self.is_in_values(item)),
            Value::Object(fields) => fields.values().any(|field| self.is_in_values(field)),
            Value::Null | Value::Bool(_) => false,
        }
    }

    fn fit(&self, name: &str) -> Fit {
        match name.to_lowercase().strip_prefix(&self.0) {
            Some("") => Fit::Whole,
            Some(_) => Fit::Start,
            None => Fit::Other,
        }
    }
}
