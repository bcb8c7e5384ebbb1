//! `var` and `conn`, which read variables and connections through the scope's lookup.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr};
use minijinja::{State, Value};
use pitot_model::record::Lookup;

use crate::python::args::bind;
use crate::python::json::{from_json, loads, loads_exactly};
use crate::python::{Result, excerpt, fail, pairs};

#[derive(Clone, Copy)]
pub enum LookupKind {
    /// `var` itself, which has `var.value` (`Texts`) and `var.json` (`Json`).
    Variables,
    Texts,
    Json,
    Connections,
}

pub struct LookupObject {
    lookup: Arc<dyn Lookup>,
    kind: LookupKind,
    is_from_airflow: bool,
}

impl LookupObject {
    pub fn value(lookup: &Arc<dyn Lookup>, kind: LookupKind, is_from_airflow: bool) -> Value {
        Value::from_object(Self { lookup: lookup.clone(), kind, is_from_airflow })
    }

    fn find(&self, key: &str) -> Option<Result<Value>> {
        Some(Ok(match (self.kind, key) {
            (LookupKind::Variables, "value") => Self::value(&self.lookup, LookupKind::Texts, self.is_from_airflow),
            (LookupKind::Variables, "json") => Self::value(&self.lookup, LookupKind::Json, self.is_from_airflow),
            (LookupKind::Variables, _) => return None,
            (LookupKind::Texts, _) => return Some(self.lookup.variable(key)?.map(Value::from).map_err(fail)),
            (LookupKind::Json, _) => {
                let named = |error: minijinja::Error| {
                    fail(format!("the variable {} holds {}", excerpt(key), error.detail().unwrap_or_default()))
                };
                let parse = if self.is_from_airflow { loads_exactly } else { loads };
                return Some(self.lookup.variable(key)?.map_err(fail).and_then(|text| parse(&text).map_err(named)));
            }
            (LookupKind::Connections, _) => {
                let mut fields = match self.lookup.connection(key)? {
                    Ok(fields) => fields,
                    Err(unreadable) => return Some(Err(fail(unreadable))),
                };
                let extra = fields.get("extra_dejson").map(ToString::to_string);
                fields.entry("extra").or_insert(extra.into());
                let uri = fields.shift_remove("uri").map(|uri| from_json(&uri)).unwrap_or_default();
                let get_uri = (Value::from("get_uri"), Value::from_function(move || uri.clone()));
                Value::from_pairs(pairs(&from_json(&fields.into())).chain([get_uri]))
            }
        }))
    }
}

impl Object for LookupObject {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.find(key.as_str()?).map(|found| found.unwrap_or_else(Value::from))
    }

    fn call_method(self: &Arc<Self>, _: &mut State, method: &str, args: &[Value]) -> Result<Value> {
        let what = match (self.kind, method) {
            (LookupKind::Texts | LookupKind::Json, "get") => "variable",
            (LookupKind::Connections, "get") => "connection",
            _ => return Err(fail(format!("`{self:?}.{method}` is undefined"))),
        };
        let [key, default] = bind(args, ["key", "default"])?;
        let key = key.text()?;
        let missing = || fail(format!("there is no {what} {}, and `get` was given no default", excerpt(key)));
        self.find(key).unwrap_or_else(|| default.passed().cloned().ok_or_else(missing))
    }
}

impl fmt::Debug for LookupObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            LookupKind::Variables => "var",
            LookupKind::Texts => "var.value",
            LookupKind::Json => "var.json",
            LookupKind::Connections => "conn",
        })
    }
}
