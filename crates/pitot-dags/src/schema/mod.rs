//! Generates the JSON Schema for editors from the key tables that the reader uses.
//!
//! The schema must accept all that the reader accepts. So nearly every value may also be null, which gives its default,
//! or a string that holds a `for_each` placeholder.

mod keys;

pub use keys::{Key, KeyEnum, Keys, Shape, Shorthand, Type};
use serde_json::{Map, Value, json};

use crate::dag::DAG;
use crate::dataset::DATASET;

/// The regular expression that finds a `for_each` placeholder.
pub const PLACEHOLDER: &str = r"\$\{\{";
/// The regular expression that finds a template.
const TEMPLATE: &str = r"\{[{%#]";

/// Returns a JSON Schema (draft 7) of DAG and dataset documents, for editors, as indented text.
pub fn json_schema() -> String {
    let mut definitions = Definitions::default();
    let dag = definitions.schema_of(Type::Mapping(&DAG));
    let dataset = definitions.schema_of(Type::Mapping(&DATASET));
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Pitot definition",
        "description": "A DAG or a dataset. `pitot check` also checks templates, names, and which keys go together.",
        "if": {"type": "object", "required": ["dataset"]},
        "then": dataset,
        "else": dag,
        "definitions": definitions.0,
    });
    format!("{schema:#}\n")
}

/// The schema's named parts, in the order of their first use.
#[derive(Default)]
pub struct Definitions(Map<String, Value>);

impl Definitions {
    /// Returns the schema of a type, and defines the named parts that it refers to.
    pub fn schema_of(&mut self, value: Type) -> Value {
        match value {
            Type::Any => json!({}),
            Type::Text => self.define("text", |_| json!({"type": ["string", "number", "boolean", "null"]})),
            Type::Texts => self.define("texts", |definitions| {
                let text = definitions.schema_of(Type::Text);
                json!({"type": ["array", "string", "number", "boolean", "null"], "items": text})
            }),
            Type::Pairs => self.define("pairs", |definitions| {
                let text = definitions.schema_of(Type::Text);
                merged(any_mapping(), json!({"additionalProperties": text}))
            }),
            Type::Flag => self.define("flag", |definitions| {
                let words = "^([Tt]rue|TRUE|[Ff]alse|FALSE|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF)$";
                let unset = definitions.unset();
                json!({"anyOf": [{"type": "boolean"}, {"type": "string", "pattern": words}, unset]})
            }),
            Type::Duration => self.define("duration", |_| {
                let pattern = format!(r"^[-+\s]*[0-9.]|{PLACEHOLDER}");
                or_string("number", &pattern, "Write a duration as 500ms, 30s, 5m, 1h30m or 7d.")
            }),
            Type::Size => self.define("size", |_| {
                let pattern = format!(r"^\s*[0-9.]|{PLACEHOLDER}");
                merged(or_string("number", &pattern, "Write a size as 1024, 10KB or 5MiB."), json!({"minimum": 0}))
            }),
            Type::ListTemplate => self.define("listTemplate", |_| or_string("array", TEMPLATE, "Expected a list.")),
            Type::MappingTemplate => {
                self.define("mappingTemplate", |_| or_string("object", TEMPLATE, "Expected a mapping."))
            }
            Type::Integer { min, max } => {
                let pattern = format!(r"^\s*[-+]?[0-9]+\s*$|{PLACEHOLDER}");
                let integer = or_string("integer", &pattern, "Expected a whole number.");
                merged(integer, json!({"minimum": min, "maximum": max}))
            }
            Type::Word(words) => self.one_of(words),
            Type::Choice { name, words, aliases } => {
                self.define(name, |definitions| definitions.one_of(&[words, aliases].concat()))
            }
            Type::OneOrList(item) => {
                let item = self.schema_of(*item);
                json!({"if": {"type": "array"}, "then": {"items": item}, "else": item})
            }
            Type::Mapping(shape) => self.define(shape.name, |definitions| definitions.mapping(shape)),
            Type::Custom(build) => build(self),
        }
    }

    /// Returns a reference to the part `name`, which `build` makes at its first use.
    pub fn define(&mut self, name: &str, build: impl FnOnce(&mut Self) -> Value) -> Value {
        if !self.0.contains_key(name) {
            // The name is taken before `build` runs, so that a part can refer to itself, as a group of tasks does.
            self.0.insert(name.to_owned(), Value::Null);
            let definition = build(self);
            self.0.insert(name.to_owned(), definition);
        }
        let target = format!("#/definitions/{name}");
        json!({"$ref": target})
    }

    /// Returns the schema of a value that is null or a placeholder.
    pub fn unset(&mut self) -> Value {
        self.define("unset", |_| {
            let comment = "Null, which gives the default, or a placeholder of `for_each`.";
            json!({"$comment": comment, "type": ["string", "null"], "pattern": PLACEHOLDER})
        })
    }

    fn one_of(&mut self, words: &[&str]) -> Value {
        let other_case = self.define("otherCase", |_| {
            let comment = "As `unset`, or a word with capitals, since words are read in any case.";
            let pattern = format!("[A-Z]|{PLACEHOLDER}");
            json!({"$comment": comment, "type": ["string", "null"], "pattern": pattern})
        });
        json!({"anyOf": [{"enum": words}, other_case]})
    }

    fn mapping(&mut self, shape: &Shape) -> Value {
        let mut schema = match shape.shorthand {
            None => any_mapping(),
            Some(Shorthand::Scalar(_)) => json!({"type": ["object", "string", "number", "boolean", "null"]}),
            Some(Shorthand::ScalarOrList(_)) => {
                let text = self.schema_of(Type::Text);
                json!({"items": text})
            }
        };
        let mut properties = Map::new();
        let mut required = Vec::new();
        for key in shape.groups.iter().copied().flat_map(Keys::to_vec) {
            let value = self.schema_of(key.value);
            properties.insert(key.name.to_owned(), merged(json!({"description": key.description}), value));
            if key.is_required {
                required.push(key.name);
            }
        }
        schema["properties"] = Value::Object(properties);
        if !required.is_empty() {
            schema["required"] = Value::from(required);
        }
        schema["patternProperties"] = json!({PLACEHOLDER: true});
        schema["additionalProperties"] = Value::Bool(false);
        match shape.overrides {
            Some(overrides) => merged(schema, overrides()),
            None => schema,
        }
    }
}

/// Returns the schema of a mapping with any keys.
pub fn any_mapping() -> Value {
    or_string("object", PLACEHOLDER, "Expected a mapping.")
}

/// Returns the schema of a value that has `json_type`, is null, or is a string that matches `pattern`.
/// An editor shows `message` for any other string.
pub fn or_string(json_type: &str, pattern: &str, message: &str) -> Value {
    json!({"type": [json_type, "string", "null"], "pattern": pattern, "patternErrorMessage": message})
}

/// Returns `schema` with the keywords of `changes` in place of its own. A null in `changes` removes its keyword.
pub fn merged(mut schema: Value, changes: Value) -> Value {
    if let (Some(keywords), Value::Object(changes)) = (schema.as_object_mut(), changes) {
        keywords.extend(changes);
        keywords.retain(|_, value| !value.is_null());
    }
    schema
}
