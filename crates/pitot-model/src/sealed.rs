//! How a secret stands in stored data: as a token, `<sealed:…>`, that holds it encrypted.
//!
//! Only the vault can make or open a token. Hiding one needs no key, so it stays hidden whatever becomes of the secret.
//! Where data itself has the text `<sealed:`, an empty token stands for that text, so that no token can be brought in.

use serde_json::Value;

use crate::JsonMap;

/// The text with which every token starts.
pub const OPENER: &str = "<sealed:";
/// What people see in place of a secret.
pub const MASK: &str = "***";
/// The cipher's tag alone has this many characters in base64.
const SHORTEST_BODY: usize = 22;

/// A piece of text that may hold tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part<'a> {
    /// Ordinary text between tokens.
    Clear(&'a str),
    /// The empty token.
    Opener,
    /// A token's body, in base64.
    Secret(&'a str),
}

/// Wraps an encrypted body, in base64, as a token. An empty body makes the empty token.
pub fn token(body: &str) -> String {
    format!("{OPENER}{body}>")
}

/// Splits text into its tokens and the ordinary text around them, in order.
pub fn parts(text: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    let mut done = 0;
    for (start, _) in text.match_indices(OPENER) {
        let rest = &text[start + OPENER.len()..];
        let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_');
        let body = &rest[..rest.len() - after.len()];
        if after.starts_with('>') && (body.is_empty() || body.len() >= SHORTEST_BODY) {
            parts.push(Part::Clear(&text[done..start]));
            parts.push(if body.is_empty() { Part::Opener } else { Part::Secret(body) });
            done = text.len() - after.len() + 1;
        }
    }
    parts.push(Part::Clear(&text[done..]));
    parts
}

/// Whether a string or key may hold a token.
pub fn is_in(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(OPENER),
        Value::Array(items) => items.iter().any(is_in),
        Value::Object(map) => is_in_map(map),
        _ => false,
    }
}

/// Whether a key or a string at any depth of `map` may hold a token.
pub fn is_in_map(map: &JsonMap) -> bool {
    map.iter().any(|(key, value)| key.contains(OPENER) || is_in(value))
}

/// Puts `***` for each secret. `None` if the text has no token.
pub fn hide(text: &str) -> Option<String> {
    if !text.contains(OPENER) {
        return None;
    }
    let shown = parts(text).into_iter().map(|part| match part {
        Part::Clear(text) => text,
        Part::Opener => OPENER,
        Part::Secret(_) => MASK,
    });
    Some(shown.collect())
}

/// Replaces every string and key for which `edit` returns another.
pub fn edit_texts(value: &mut Value, edit: &mut impl FnMut(&str) -> Option<String>) {
    match value {
        Value::String(text) => {
            if let Some(edited) = edit(text) {
                *text = edited;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| edit_texts(item, edit)),
        Value::Object(map) => {
            if map.keys().any(|key| edit(key).is_some()) {
                *map = std::mem::take(map).into_iter().map(|(key, item)| (edit(&key).unwrap_or(key), item)).collect();
            }
            map.values_mut().for_each(|item| edit_texts(item, edit));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_tokens_are_hidden() {
        let secret = token(&"A".repeat(SHORTEST_BODY));
        let text = format!("é{secret}{secret} <sealed:>x> <sealed:short> <sealed:");
        assert_eq!(hide(&text).unwrap(), "é****** <sealed:x> <sealed:short> <sealed:");
        assert_eq!(hide("plain"), None);
    }
}
