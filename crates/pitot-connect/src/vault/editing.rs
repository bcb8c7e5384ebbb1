//! Edits of stored connections and variables by someone who cannot read their secrets. Where the edited value still
//! has the `***` that a listing showed, the stored secret is kept.

use std::collections::BTreeMap;

use pitot_model::record::Sealed;
use pitot_model::sealed::MASK;
use serde_json::Value;
use url::Url;

use super::Vault;
use super::key::noun;
use crate::{Connection, Fault};

impl Vault {
    /// Returns `edited` with the secrets that it keeps from `stored`.
    pub fn edit_connection(&self, stored: &Sealed, edited: &Connection) -> Result<Connection, Fault> {
        let fields = |connection: &Connection| {
            let mut fields = connection.to_json();
            fields["extra"] = Value::Object(connection.extra.clone());
            fields
        };
        let actual = self.key.open(stored).and_then(|text| Connection::parse(&edited.id, &text).ok());
        let actual = actual.unwrap_or_default();
        let kept = keep_secrets(&fields(edited), &fields(&self.masked_connection(&actual)), &fields(&actual));
        Connection::from_json(&edited.id, &kept.ok_or_else(unplaced_mask)?)
    }

    /// Returns `edited` with the secrets that it keeps from `stored`. It refuses to break a value that is JSON.
    pub fn edit_variable(&self, stored: &Sealed, edited: &str) -> Result<String, Fault> {
        let actual = self.key.open(stored).unwrap_or_default();
        let shown = self.masked_variable(stored.key.trim(), &actual);
        let kept = keep_secrets_in_text(edited, &shown, &actual);
        match broken_json(&actual, kept.as_deref().unwrap_or(edited)) {
            Some(fault) => Err(fault),
            None => kept.ok_or_else(unplaced_mask),
        }
    }

    /// Says so if a stored variable is a JSON object or list, and `value` only looks like one.
    pub fn breaks_json(&self, stored: &Sealed, value: &str) -> Option<Fault> {
        broken_json(&self.key.open(stored)?, value)
    }

    /// Whether two records hold the same value.
    pub fn hold_the_same(&self, one: &Sealed, other: &Sealed) -> bool {
        self.key.open(one).is_some_and(|value| self.key.open(other) == Some(value))
    }

    /// Returns those of `new` that differ from what is `stored`. Of two with the same key, only the later counts.
    pub fn changed_among(&self, new: &[Sealed], stored: &[Sealed]) -> Vec<Sealed> {
        let mut latest =
            BTreeMap::from_iter(new.iter().map(|record| ((noun(&record.kind), record.key.as_str()), record)));
        for old in stored {
            let name = (noun(&old.kind), old.key.as_str());
            if latest.get(&name).is_some_and(|record| self.hold_the_same(old, record)) {
                latest.remove(&name);
            }
        }
        latest.into_values().cloned().collect()
    }
}

fn unplaced_mask() -> Fault {
    Fault::permanent(format!("a {MASK} stands where no stored secret can be kept; give that secret itself"))
}

fn json_container(text: &str) -> Option<Value> {
    serde_json::from_str::<Value>(text).ok().filter(|value| value.is_object() || value.is_array())
}

/// The fault gives only a position, because serde_json's own messages can quote the input.
fn broken_json(earlier: &str, value: &str) -> Option<Fault> {
    let looks_like_json = value.trim().starts_with(['{', '[']) || value.trim().ends_with(['}', ']']);
    let error = serde_json::from_str::<Value>(value).err().filter(|_| looks_like_json)?;
    json_container(earlier)?;
    let place = format!("line {}, column {}", error.line(), error.column());
    Some(Fault::permanent(format!("the variable held JSON, but the new value is not valid JSON ({place})")))
}

/// Returns `edited`, with each mask that it shares with `shown` replaced by that part of `actual`. Returns `None` if it
/// is unclear which secret a mask stands for.
fn keep_secrets(edited: &Value, shown: &Value, actual: &Value) -> Option<Value> {
    if edited == shown {
        return Some(actual.clone());
    }
    if !edited.to_string().contains(MASK) {
        return Some(edited.clone());
    }
    match edited {
        Value::Object(fields) => {
            let field = |(name, item): (&String, &Value)| {
                Some((name.clone(), keep_secrets(item, &shown[name], &actual[name])?))
            };
            fields.iter().map(field).collect::<Option<_>>().map(Value::Object)
        }
        Value::Array(items) => {
            let shown_items = shown.as_array()?;
            let item = |(position, item): (usize, &Value)| {
                if !item.to_string().contains(MASK) {
                    return Some(item.clone());
                }
                // An item that has moved takes its secrets along. Its position counts only if the list is as long.
                let equals = Vec::from_iter((0..shown_items.len()).filter(|&index| shown_items[index] == *item));
                let origin = match equals[..] {
                    [only] => only,
                    _ if items.len() == shown_items.len() => position,
                    _ => return None,
                };
                keep_secrets(item, &shown[origin], &actual[origin])
            };
            items.iter().enumerate().map(item).collect::<Option<_>>().map(Value::Array)
        }
        Value::String(text) if text != MASK => {
            keep_secrets_in_text(text, shown.as_str()?, actual.as_str()?).map(Value::String)
        }
        _ => None,
    }
}

/// Does what [`keep_secrets`] does for a text, which may be JSON or a URL.
fn keep_secrets_in_text(edited: &str, shown: &str, actual: &str) -> Option<String> {
    if edited == shown {
        return Some(actual.to_owned());
    }
    // If nothing or everything was hidden, the stars in a new text are its own.
    if !edited.contains(MASK) || shown == actual || shown == MASK {
        return Some(edited.to_owned());
    }
    if let [Some(edited), Some(shown), Some(actual)] = [edited, shown, actual].map(json_container) {
        return keep_secrets(&edited, &shown, &actual).map(|kept| kept.to_string());
    }
    if edited.matches(MASK).count() > 1 {
        return None;
    }
    let password = |text: &str| Url::parse(text).ok()?.password().map(str::to_owned);
    let secret = if password(edited).as_deref() == Some(MASK) {
        password(actual)?
    } else {
        let (before, after) = shown.split_once(MASK)?;
        actual.strip_prefix(before)?.strip_suffix(after)?.to_owned()
    };
    Some(edited.replace(MASK, &secret))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mask_keeps_its_secret_only_where_that_is_certain() {
        let actual =
            json!({"url": "pg://u:pw@a/db", "token": 7, "users": [{"n": 1, "pwd": "x"}, {"n": 2, "pwd": "y"}]});
        let shown =
            json!({"url": "pg://u:***@a/db", "token": MASK, "users": [{"n": 1, "pwd": MASK}, {"n": 2, "pwd": MASK}]});
        for (edited, expected) in [
            (json!({"url": "pg://u:***@b/db", "token": MASK}), Some(json!({"url": "pg://u:pw@b/db", "token": 7}))),
            (json!({"token": "new"}), Some(json!({"token": "new"}))),
            (json!({"users": [{"n": 2, "pwd": MASK}]}), Some(json!({"users": [{"n": 2, "pwd": "y"}]}))),
            (json!({"users": [{"n": 3, "pwd": MASK}]}), None),
            (json!({"renamed": MASK}), None),
            (json!({"renamed": "pg://u:***@a/db"}), None),
        ] {
            assert_eq!(keep_secrets(&edited, &shown, &actual), expected, "{edited}");
        }
    }
}
