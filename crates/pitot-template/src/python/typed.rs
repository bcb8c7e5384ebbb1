//! XComs that are more than JSON in Python. A tuple is a tuple again, and a date or a `Decimal` can be printed.
//! Whatever else is done with such a value fails, since it would not give what Python gives.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr, Tuple};
use minijinja::{Error, Value};
use serde_json::Value as Json;

use super::json::{from_json, to_json};
use super::{Result, fail};

const DECIMAL: &str = "decimal.Decimal";

/// A Python object of a class that templates here do not have.
#[derive(Debug)]
pub struct Foreign {
    class: String,
    /// Python's `str` of the object, if that is known.
    text: Option<String>,
}

impl Foreign {
    pub fn of(value: &Value) -> Option<&Self> {
        value.downcast_object_ref()
    }

    pub fn text(&self) -> Result<&str> {
        self.text.as_deref().ok_or_else(|| self.refusal())
    }

    pub fn python_repr(&self) -> Result<String> {
        if self.class == DECIMAL { Ok(format!("Decimal('{}')", self.text()?)) } else { Err(self.refusal()) }
    }

    pub fn refusal(&self) -> Error {
        fail(format!(
            "an XCom holds a {}, which a native task cannot use in this way; push it as text, a number or a list",
            self.class
        ))
    }
}

impl Object for Foreign {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    /// Only a zero is false. The text of a zero `Decimal` or span of time has no other digit.
    fn is_true(self: &Arc<Self>) -> bool {
        let may_be_zero = self.class == DECIMAL || self.class == "datetime.timedelta";
        !may_be_zero || self.text.as_ref().is_some_and(|text| text.contains(|digit: char| matches!(digit, '1'..='9')))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text.as_deref().unwrap_or(&self.class))
    }
}

/// Returns an XCom with its types. One that is more than JSON is stored both with Airflow's type marks and without.
pub fn restore(stored: Value) -> Value {
    let form = |name: &str| stored.get_attr(name).ok().filter(|form| !form.is_undefined());
    let json = |form: Value| to_json(&form).ok();
    match form("__typed__").and_then(json).zip(form("__plain__").and_then(json)) {
        Some((typed, plain)) => merge(&typed, &plain),
        None => stored,
    }
}

fn merge(typed: &Json, plain: &Json) -> Value {
    let items = |typed: &Json| {
        let pairs = typed.as_array().into_iter().flatten().enumerate();
        Vec::from_iter(pairs.map(|(index, item)| merge(item, &plain[index])))
    };
    match (typed["__classname__"].as_str(), typed) {
        (Some("builtins.tuple"), _) => Tuple::from(items(&typed["__data__"])).into(),
        (Some(class), _) => {
            Value::from_object(Foreign { class: class.to_owned(), text: plain.as_str().map(str::to_owned) })
        }
        (None, Json::Array(_)) => items(typed).into(),
        (None, Json::Object(map)) => {
            Value::from_pairs(map.iter().map(|(key, item)| (Value::from(key.as_str()), merge(item, &plain[key]))))
        }
        (None, Json::Null | Json::Bool(_) | Json::Number(_) | Json::String(_)) => from_json(typed),
    }
}
