//! A YAML tree that keeps each scalar's written text and each value's place.

mod parse;
mod syntax;

use std::collections::HashMap;
use std::rc::Rc;

pub use parse::Documents;
use serde_json::{Number, Value};
pub use syntax::too_deep;

use crate::limits;
use crate::report::{Diagnostic, Position, Report, quote};

/// A YAML value. It is cheap to clone, so that an alias shares its anchor's tree.
#[derive(Clone, Debug)]
pub struct Node {
    pub at: Position,
    pub kind: Kind,
    /// The value's size in bytes, with every alias written out.
    pub weight: usize,
    /// How many levels of lists and mappings the value holds.
    pub depth: usize,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Scalar {
        text: Rc<str>,
        style: Style,
    },
    List(Rc<[Node]>),
    /// The keys are distinct scalars.
    Map(Rc<[(Node, Node)]>),
    /// A value whose error has been reported.
    Invalid,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    /// Unquoted, so that it may be a number, a flag or null.
    Plain,
    Quoted,
    /// A `|` block, whose lines are the file's lines.
    Literal,
}

impl Node {
    pub fn scalar(at: Position, text: &str, style: Style) -> Self {
        Self { at, kind: Kind::Scalar { text: text.into(), style }, weight: limits::VALUE_BYTES + text.len(), depth: 0 }
    }

    pub fn invalid(at: Position) -> Self {
        Self { at, kind: Kind::Invalid, weight: limits::VALUE_BYTES, depth: 0 }
    }

    pub fn list(at: Position, items: Vec<Node>) -> Self {
        let (weight, depth) = measure(items.iter());
        Self { at, kind: Kind::List(items.into()), weight, depth }
    }

    /// Makes a mapping. Entries whose key is repeated or is not a scalar are reported and dropped.
    pub fn map(at: Position, entries: Vec<(Node, Node)>, report: &Report) -> Self {
        let mut seen = HashMap::with_capacity(entries.len());
        let mut is_usable = |key: &Node| {
            let diagnostic = match &key.kind {
                Kind::Scalar { text, .. } => match seen.insert(text.clone(), key.at.line) {
                    None => return true,
                    Some(line) => syntax::duplicate_key(text, line),
                },
                Kind::Invalid => return false,
                _ => Diagnostic::new(format!("a key must be text, not {}", key.describe())),
            };
            report.error(key.at, diagnostic);
            false
        };
        let entries: Rc<[_]> = entries.into_iter().filter(|(key, _)| is_usable(key)).collect();
        let (weight, depth) = measure(entries.iter().flat_map(|(key, value)| [key, value]));
        Self { at, kind: Kind::Map(entries), weight, depth }
    }

    /// Returns a copy in which every value lies at `at`, for a tree that comes from another file.
    pub fn moved_to(&self, at: Position) -> Self {
        let kind = match &self.kind {
            Kind::List(items) => Kind::List(items.iter().map(|item| item.moved_to(at)).collect()),
            Kind::Map(entries) => {
                Kind::Map(entries.iter().map(|(key, value)| (key.moved_to(at), value.moved_to(at))).collect())
            }
            Kind::Scalar { text, style: Style::Literal } => Kind::Scalar { text: text.clone(), style: Style::Quoted },
            other => other.clone(),
        };
        Self { at, kind, ..*self }
    }

    pub fn text(&self) -> Option<&str> {
        if let Kind::Scalar { text, .. } = &self.kind { Some(text) } else { None }
    }

    pub fn items(&self) -> &[Node] {
        if let Kind::List(items) = &self.kind { items } else { &[] }
    }

    pub fn entries(&self) -> &[(Node, Node)] {
        if let Kind::Map(entries) = &self.kind { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(own, _)| own.text() == Some(key)).map(|(_, value)| value)
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar { text, style: Style::Plain } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    /// Returns the null, flag or number that an unquoted scalar spells. `007` and numbers too long for JSON are text.
    pub fn typed(&self) -> Option<Value> {
        let Kind::Scalar { text, style: Style::Plain } = &self.kind else { return None };
        match &**text {
            _ if self.is_null() => Some(Value::Null),
            "true" | "True" | "TRUE" => Some(true.into()),
            "false" | "False" | "FALSE" => Some(false.into()),
            text => {
                let keeps_its_digits = |number: &Number| !number.is_f64() || text.contains(['.', 'e', 'E']);
                text.parse().ok().filter(keeps_its_digits).map(Value::Number)
            }
        }
    }

    pub fn describe(&self) -> String {
        match &self.kind {
            Kind::Scalar { text, .. } if !text.is_empty() => quote(text),
            Kind::List(_) => "a list".to_owned(),
            Kind::Map(_) => "a mapping".to_owned(),
            _ => "empty".to_owned(),
        }
    }
}

fn measure<'a>(parts: impl Iterator<Item = &'a Node>) -> (usize, usize) {
    parts.fold((limits::VALUE_BYTES, 1), |(weight, depth), part| {
        (weight.saturating_add(part.weight), depth.max(part.depth + 1))
    })
}
