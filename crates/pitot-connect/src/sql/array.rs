//! Reads and writes PostgreSQL's arrays in their text form.

use std::iter::Peekable;
use std::str::Chars;

use serde_json::Value;

/// The most dimensions that PostgreSQL allows an array.
pub(super) const MAX_DIMENSIONS: usize = 6;

/// Writes an array literal in which every item but null is quoted.
pub(super) fn write(items: &[Value]) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
    let item = |item: &Value| match item {
        Value::Null => "NULL".to_owned(),
        Value::Array(items) => write(items),
        Value::String(text) => quoted(text),
        other => quoted(&other.to_string()),
    };
    format!("{{{}}}", items.iter().map(item).collect::<Vec<_>>().join(","))
}

/// Reads an array as the server writes it, or with spaces between its items. Returns `None` for an array with explicit
/// bounds, such as `[0:1]={1,2}`.
pub(super) fn read(text: &str, item: &dyn Fn(&str) -> Value) -> Option<Value> {
    let mut chars = text.chars().peekable();
    chars.next_if_eq(&'{')?;
    rest_of_list(&mut chars, item, 1).filter(|_| chars.all(char::is_whitespace))
}

fn rest_of_list(chars: &mut Peekable<Chars>, item: &dyn Fn(&str) -> Value, depth: usize) -> Option<Value> {
    if depth > MAX_DIMENSIONS {
        return None;
    }
    let mut items = Vec::new();
    loop {
        match chars.next()? {
            '}' => return Some(items.into()),
            ',' | ' ' => {}
            '{' => items.push(rest_of_list(chars, item, depth + 1)?),
            '"' => items.push(item(&rest_of_string(chars)?)),
            first => {
                let rest = std::iter::from_fn(|| chars.next_if(|c| !matches!(c, ',' | '}')));
                let text: String = [first].into_iter().chain(rest).collect();
                items.push(if text.trim_end().eq_ignore_ascii_case("NULL") { Value::Null } else { item(&text) });
            }
        }
    }
}

fn rest_of_string(chars: &mut Peekable<Chars>) -> Option<String> {
    let mut text = String::new();
    loop {
        match chars.next()? {
            '"' => return Some(text),
            '\\' => text.push(chars.next()?),
            other => text.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_written_is_read_back() {
        let items = json!([["a,b", "NULL", null], ["\"\\", "{}", ""]]);
        assert_eq!(read(&write(items.as_array().unwrap()), &|text| text.into()), Some(items));
        assert_eq!(read("{1,NULL,x}", &|text| text.into()), Some(json!(["1", null, "x"])));
    }
}
