//! Replaces known secrets in text, in one pass.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Regex, RegexBuilder};
use serde_json::Value;

use crate::http::UNRESERVED;

pub(super) const MASK: &str = "***";

pub(super) struct Masker(Regex);

impl Masker {
    /// `None` when there is nothing to mask.
    pub fn new<'a>(secrets: impl Iterator<Item = &'a String>, min_chars: usize) -> Option<Self> {
        let parts = secrets.flat_map(|secret| secret.lines().map(str::trim).chain([secret.as_str()]));
        let distinct: BTreeSet<_> =
            parts.filter(|part| part.chars().count() >= min_chars).flat_map(spellings).collect();
        // The first alternative that matches wins, so a secret must come before its own prefixes.
        let mut literals = Vec::from_iter(distinct);
        literals.sort_by_key(|literal| Reverse(literal.len()));
        let pattern = literals.iter().map(|literal| regex::escape(literal)).collect::<Vec<_>>().join("|");
        let build = || RegexBuilder::new(&pattern).size_limit(usize::MAX).build().expect("escaped literals are valid");
        (!literals.is_empty()).then(|| Self(build()))
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.replace_all(text, MASK)
    }

    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(masked) = self.mask(text) {
                    *text = masked;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(map) => {
                if map.keys().any(|key| self.0.is_match(key)) {
                    *map = std::mem::take(map).into_iter().map(|(key, item)| (self.mask(&key).into(), item)).collect();
                }
                map.values_mut().for_each(|item| self.mask_json(item));
            }
            _ => {}
        }
    }
}

/// How a secret looks as it is, and in a URL, a JSON string (also as Python writes it), a SQL string and a fault.
fn spellings(secret: &str) -> [String; 10] {
    let encoded = utf8_percent_encode(secret, UNRESERVED).to_string();
    let quoted = Value::from(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let ascii = |unit: u16| if unit < 128 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    [
        secret.to_owned(),
        secret.replace('\'', "''"),
        secret.replace(char::is_control, " "),
        json.to_owned(),
        json.encode_utf16().map(ascii).collect(),
        utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string(),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        encoded.replace("%2F", "/"),
        encoded.replace("%20", "+"),
        encoded,
    ]
}
