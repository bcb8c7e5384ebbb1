//! Template values to and from JSON.

use std::fmt::Write;

use minijinja::value::{Serde, ValueKind};
use minijinja::{State, Value};
use pitot_model::limits::{OUTPUT_BYTES, OUTPUT_VALUES};
use serde_json::Value as Json;

use super::args::bind;
use super::typed::Foreign;
use super::{Result, deeper, defined, fail, items, pairs, print, reserve};
use crate::dates::Moment;

/// Converts a value to JSON. Dates become ISO strings, and other objects their printed form.
pub fn to_json(value: &Value) -> Result<Json> {
    convert(value, 0)
}

fn convert(value: &Value, depth: usize) -> Result<Json> {
    let inner = |item: &Value| convert(defined(item)?, deeper(depth)?);
    Ok(match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => items(value)?.iter().map(inner).collect::<Result<_>>()?,
        ValueKind::Map => {
            let entries = pairs(value).map(|(key, item)| Ok((key.to_string(), inner(&item)?)));
            Json::Object(entries.collect::<Result<_>>()?)
        }
        ValueKind::Plain if let Some(foreign) = Foreign::of(value) => foreign.text()?.into(),
        _ => match Moment::of(value) {
            Some(moment) => moment.isoformat().into(),
            None => {
                serde_json::to_value(value).map_err(|error| fail(format!("cannot make JSON of {value}: {error}")))?
            }
        },
    })
}

/// Refuses a value that is too large for an output, or that has an undefined part. It copies nothing.
pub fn check_size(value: &Value) -> Result<()> {
    Size::default().add(value, 0)
}

#[derive(Default)]
struct Size {
    values: usize,
    text_bytes: usize,
}

impl Size {
    fn add(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.values += 1;
        self.text_bytes += value.as_str().map_or(0, str::len);
        if self.values > OUTPUT_VALUES {
            return Err(fail(format!("the result holds more than the limit of {OUTPUT_VALUES} values")));
        }
        if self.text_bytes > OUTPUT_BYTES {
            return Err(fail(format!("the result is longer than the limit of {OUTPUT_BYTES} bytes")));
        }
        match defined(value)?.kind() {
            ValueKind::Seq | ValueKind::Iterable => {
                for item in value.try_iter()?.checked() {
                    self.add(&item?, deeper(depth)?)?;
                }
            }
            ValueKind::Map => {
                for (key, item) in pairs(value) {
                    self.text_bytes += key.as_str().map_or(0, str::len);
                    self.add(&item, deeper(depth)?)?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

pub fn from_json(json: &Json) -> Value {
    Value::from(Serde(json))
}

/// Parses JSON. The error names a position and never the text, which may be a secret.
pub fn loads(text: &str) -> Result<Value> {
    pitot_model::json::parse(text).map(|json| from_json(&json)).map_err(|error| fail(format!("invalid JSON: {error}")))
}

/// Parses JSON for an Airflow file. It refuses a number that [`loads`] would turn into text, since Python does not.
pub fn loads_exactly(text: &str) -> Result<Value> {
    let value = loads(text)?;
    if pitot_model::json::parse::<Json>(text).ok() != serde_json::from_str::<Json>(text).ok() {
        return Err(fail("a whole number beyond 64 bits; put it in quotes, or read it in a Python task"));
    }
    Ok(value)
}

/// Python's `json.dumps`.
pub fn dumps(state: &State, args: &[Value]) -> Result<String> {
    let [value, indent, sort_keys, separators, ensure_ascii, _] =
        bind(args, ["obj", "indent", "sort_keys", "separators", "ensure_ascii", "default"])?;
    let mut layout = Layout::new(state, indent.optional(|indent| indent.size_or(0))?, sort_keys.flag_or(false));
    layout.ascii = ensure_ascii.flag_or(true);
    if let Some([comma, colon]) = separators.given().map(items).transpose()?.as_deref() {
        layout.comma = comma.to_string();
        layout.colon = colon.to_string();
    }
    layout.dump(value.value()?)
}

/// Jinja's `tojson`, which sorts keys and escapes what HTML would read.
pub fn tojson(state: &State, args: &[Value]) -> Result<String> {
    let [value, indent] = bind(args, ["value", "indent"])?;
    let text = Layout::new(state, indent.optional(|indent| indent.size_or(0))?, true).dump(value.value()?)?;
    Ok(text.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026").replace('\'', "\\u0027"))
}

struct Layout<'a, 't, 'e> {
    state: &'a State<'t, 'e>,
    indent: Option<usize>,
    sort_keys: bool,
    ascii: bool,
    comma: String,
    colon: String,
    out: String,
}

impl<'a, 't, 'e> Layout<'a, 't, 'e> {
    fn new(state: &'a State<'t, 'e>, indent: Option<usize>, sort_keys: bool) -> Self {
        let comma = if indent.is_some() { "," } else { ", " }.to_owned();
        Self { state, indent, sort_keys, ascii: true, comma, colon: ": ".to_owned(), out: String::new() }
    }

    fn dump(mut self, value: &Value) -> Result<String> {
        self.write(value, 0)?;
        Ok(self.out)
    }

    fn write(&mut self, value: &Value, depth: usize) -> Result<()> {
        match defined(value)?.kind() {
            ValueKind::Seq | ValueKind::Iterable => {
                self.container(['[', ']'], items(value)?.into_iter().map(|item| (None, item)).collect(), depth)
            }
            ValueKind::Map => {
                let mut entries: Vec<_> = pairs(value).map(|(key, item)| (Some(key.to_string()), item)).collect();
                if self.sort_keys {
                    entries.sort_by(|left, right| left.0.cmp(&right.0));
                }
                self.container(['{', '}'], entries, depth)
            }
            ValueKind::Number => self.push(&print::repr(self.state, value)?),
            _ => self.push(&to_json(value)?.to_string()),
        }
    }

    fn container(&mut self, ends: [char; 2], entries: Vec<(Option<String>, Value)>, depth: usize) -> Result<()> {
        self.out.push(ends[0]);
        for (index, (key, item)) in entries.iter().enumerate() {
            if index > 0 {
                self.push(&self.comma.clone())?;
            }
            self.break_line(depth + 1)?;
            if let Some(key) = key {
                self.push(&format!("{}{}", Json::from(key.as_str()), self.colon))?;
            }
            self.write(item, deeper(depth)?)?;
        }
        if !entries.is_empty() {
            self.break_line(depth)?;
        }
        self.out.push(ends[1]);
        Ok(())
    }

    fn break_line(&mut self, depth: usize) -> Result<()> {
        let Some(width) = self.indent.map(|indent| indent.saturating_mul(depth)) else { return Ok(()) };
        reserve(self.state, width)?;
        self.push(&format!("\n{}", " ".repeat(width)))
    }

    fn push(&mut self, text: &str) -> Result<()> {
        for character in text.chars() {
            match character.is_ascii() || !self.ascii {
                true => self.out.push(character),
                false => {
                    character.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(self.out, "\\u{unit:04x}"))?
                }
            }
        }
        if self.out.len() > crate::limits::OUTPUT_BYTES { Err(super::too_long()) } else { self.state.consume_fuel(1) }
    }
}
