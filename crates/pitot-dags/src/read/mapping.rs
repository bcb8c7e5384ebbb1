//! Mappings with a known set of keys.

use super::{Field, hints};
use crate::report::{Diagnostic, alternatives, quote};
use crate::yaml::Kind;

/// The keys that a mapping may have, in lists that several mappings share.
pub type Shape = &'static [&'static [&'static str]];

pub struct Fields<'a> {
    pub owner: Field<'a>,
    /// How messages name the mapping, where its key does not serve.
    title: Option<&'static str>,
    known: Vec<Field<'a>>,
    /// The keys that unknown ones were taken to mean, whose absence is no second fault.
    meant: Vec<&'static str>,
    is_unreadable: bool,
}

impl<'a> Field<'a> {
    /// Reports the keys that `shape` lacks. Null is an empty mapping.
    pub fn mapping(self, shape: Shape) -> Fields<'a> {
        Fields::new(self, None, shape)
    }

    pub fn titled_mapping(self, title: &'static str, shape: Shape) -> Fields<'a> {
        Fields::new(self, Some(title), shape)
    }

    /// A mapping, where any other value is short for one that has it under `key`.
    pub fn mapping_or(self, key: &'static str, shape: Shape) -> Fields<'a> {
        if self.is_mapping() || self.node.is_null() {
            return self.mapping(shape);
        }
        Fields { owner: self, title: None, known: vec![Field { key, ..self }], meant: Vec::new(), is_unreadable: false }
    }

    /// A mapping whose keys are the author's.
    pub fn pairs<T>(self, read: impl FnMut(Self) -> Option<T>) -> Option<Vec<T>> {
        match self.node.kind {
            Kind::Map(_) => self.entries().map(read).collect::<Vec<_>>().into_iter().collect(),
            Kind::Invalid => None,
            _ => self.fail(
                Diagnostic::new(format!("{} must be a mapping", self.name())).help("write it as `{NAME: VALUE}`"),
            ),
        }
    }
}

impl<'a> Fields<'a> {
    fn new(owner: Field<'a>, title: Option<&'static str>, shape: Shape) -> Self {
        let is_unreadable = !owner.is_mapping() && !owner.node.is_null();
        let mut fields = Self { owner, title, known: Vec::new(), meant: Vec::new(), is_unreadable };
        if is_unreadable && !matches!(owner.node.kind, Kind::Invalid) {
            let keys = shape.first().copied().unwrap_or_default();
            let help = format!("it takes keys such as {}", alternatives(&keys[..keys.len().min(4)]));
            // The value is not shown, since it may be a URL or a command that holds a secret.
            owner.error(Diagnostic::new(format!("{} must be a mapping", fields.title())).help(help));
        }
        for entry in owner.entries() {
            if shape.iter().any(|keys| keys.contains(&entry.key)) {
                fields.known.push(Field { neighbours: shape, ..entry });
            } else {
                let (help, meant) = hints::for_unknown_key(entry, owner, shape);
                entry.key_error(
                    Diagnostic::new(format!("unknown key {} in {}", entry.name(), fields.title())).help(help),
                );
                fields.meant.extend(meant.filter(|key| !fields.meant.contains(key)));
            }
        }
        fields
    }

    fn title(&self) -> String {
        self.title.map_or_else(|| self.owner.name(), str::to_owned)
    }

    /// Every known key that is written, those with null included.
    pub fn iter(&self) -> impl Iterator<Item = Field<'a>> {
        self.known.iter().copied()
    }

    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.iter().find(|field| field.key == key)?.given()
    }

    pub fn optional<T>(&self, key: &str, read: impl FnOnce(Field<'a>) -> Option<T>) -> Option<T> {
        self.get(key).and_then(read)
    }

    pub fn or_default<T: Default>(&self, key: &str, read: impl FnOnce(Field<'a>) -> Option<T>) -> T {
        self.optional(key, read).unwrap_or_default()
    }

    pub fn required<T: Default>(&self, key: &str, read: impl FnOnce(Field<'a>) -> Option<T>) -> T {
        self.need(&[key]);
        self.or_default(key, read)
    }

    /// Reports it if none of `keys` is given.
    pub fn need(&self, keys: &[&str]) {
        if keys.iter().all(|key| self.get(key).is_none()) {
            self.lacks(keys, || Diagnostic::new(format!("{} needs {}", self.title(), alternatives(keys))));
        }
    }

    /// Reports the absence of `keys`, unless an earlier fault explains it.
    pub fn lacks(&self, keys: &[&str], fault: impl FnOnce() -> Diagnostic) {
        if !self.is_unreadable && !keys.iter().any(|key| self.meant.contains(key)) {
            self.owner.key_error(fault());
        }
    }

    /// The first of `keys` that is given. Any other is reported.
    pub fn at_most_one(&self, keys: &[&str]) -> Option<Field<'a>> {
        let mut given = self.iter().filter(|field| keys.contains(&field.key)).filter_map(Field::given);
        let first = given.next()?;
        for other in given {
            let message = format!("{} cannot have both {} and {}", self.title(), first.name(), other.name());
            other.key_error(Diagnostic::new(message).help("keep one of them"));
        }
        Some(first)
    }

    pub fn exactly_one(&self, keys: &[&str]) -> Option<Field<'a>> {
        self.need(keys);
        self.at_most_one(keys)
    }

    /// Reports those of `keys` that are given, since they mean nothing without `what`.
    pub fn refuse_without(&self, what: &str, keys: &[&str]) {
        for field in keys.iter().filter_map(|key| self.get(key)) {
            let message = format!("{} needs {}", field.name(), quote(what));
            field.key_error(Diagnostic::new(message).help(format!("add {}, or remove {}", quote(what), field.name())));
        }
    }
}
