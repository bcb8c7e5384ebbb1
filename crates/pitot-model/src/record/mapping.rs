//! The items that a mapped task runs for.

use serde_json::{Value, json};

/// A task's `expand` has rendered to something that has no items.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expand needs a list, but got {found}")]
pub struct NotAList {
    found: String,
}

impl From<NotAList> for String {
    fn from(error: NotAList) -> Self {
        error.to_string()
    }
}

/// Reads the rendered `expand` of a task: a list, a JSON list in text, or an object, whose items are its key and value
/// pairs.
pub fn mapped_items(value: Value) -> Result<Vec<Value>, NotAList> {
    let found = match value {
        Value::Array(items) => return Ok(items),
        Value::Object(map) => return Ok(map.into_iter().map(|(key, value)| json!([key, value])).collect()),
        // A command can only print text.
        Value::String(text) => match crate::json::parse(&text) {
            Ok(items) => return Ok(items),
            Err(_) => format!("text that is not a JSON list: {text}"),
        },
        Value::Null => "nothing; does the task that it reads have an output?".to_owned(),
        other => other.to_string(),
    };
    Err(NotAList { found })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_come_in_three_forms() {
        assert_eq!(mapped_items(json!([1, "a"])), Ok(vec![json!(1), json!("a")]));
        assert_eq!(mapped_items(json!(" [1, \"a\"]")), Ok(vec![json!(1), json!("a")]));
        assert_eq!(mapped_items(json!({"b": 1, "a": 2})), Ok(vec![json!(["b", 1]), json!(["a", 2])]));
        for other in [json!("a b"), json!("{}"), json!(3), json!(null)] {
            assert!(mapped_items(other).unwrap_err().to_string().starts_with("expand needs a list"));
        }
    }
}
