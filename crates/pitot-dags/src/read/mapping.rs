//! Reads mappings that have a key table.

use super::{Field, hints};
use crate::report::{Diagnostic, alternatives, quote};
use crate::schema::Shape;
use crate::yaml::Kind;

/// The entries of a mapping whose keys have been checked against a key table.
pub struct Fields<'a> {
    pub owner: Field<'a>,
    /// How messages name the mapping, where its key does not serve.
    title: Option<&'static str>,
    known: Vec<Field<'a>>,
    /// The keys that unknown ones were taken to mean. Their absence is not reported as a second error.
    meant: Vec<&'static str>,
    is_unreadable: bool,
}

impl<'a> Field<'a> {
    /// Reads a mapping, or its shorthand, and reports the keys that `shape` lacks. Null is an empty mapping.
    pub fn mapping(self, shape: &'static Shape) -> Fields<'a> {
        match shape.shorthand {
            Some(shorthand) if !self.is_mapping() && !self.node.is_null() => {
                let known = vec![Field { key: shorthand.key(), ..self }];
                Fields { owner: self, title: None, known, meant: Vec::new(), is_unreadable: false }
            }
            _ => Fields::new(self, None, shape),
        }
    }

    /// Reads a mapping that messages call `title`, since it has no key or its key is the author's own.
    pub fn titled_mapping(self, title: &'static str, shape: &'static Shape) -> Fields<'a> {
        Fields::new(self, Some(title), shape)
    }

    /// Reads a mapping whose keys the author chooses, such as `env`.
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
    fn new(owner: Field<'a>, title: Option<&'static str>, shape: &'static Shape) -> Self {
        let is_unreadable = !owner.is_mapping() && !owner.node.is_null();
        let mut fields = Self { owner, title, known: Vec::new(), meant: Vec::new(), is_unreadable };
        if is_unreadable && !matches!(owner.node.kind, Kind::Invalid) {
            let examples: Vec<&str> = shape.groups.iter().take(1).flat_map(|keys| keys.names()).take(4).collect();
            let help = format!("it takes keys such as {}", alternatives(&examples));
            // The value is not shown, since it may be a URL or a command that holds a secret.
            owner.error(Diagnostic::new(format!("{} must be a mapping", fields.title())).help(help));
        }
        for entry in owner.entries() {
            if shape.has(entry.key) {
                fields.known.push(Field { neighbours: Some(shape), ..entry });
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

    /// Returns every known key that is written, including those whose value is null.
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

    /// Reports an error if none of `keys` is given.
    pub fn need(&self, keys: &[&str]) {
        if keys.iter().all(|key| self.get(key).is_none()) {
            self.lacks(keys, || Diagnostic::new(format!("{} needs {}", self.title(), alternatives(keys))));
        }
    }

    /// Reports the absence of `keys`, unless an earlier error explains it.
    pub fn lacks(&self, keys: &[&str], diagnostic: impl FnOnce() -> Diagnostic) {
        if !self.is_unreadable && !keys.iter().any(|key| self.meant.contains(key)) {
            self.owner.key_error(diagnostic());
        }
    }

    /// Returns the first of `keys` that is given, and reports any other.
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
