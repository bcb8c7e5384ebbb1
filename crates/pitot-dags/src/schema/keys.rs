//! The types in which key tables are written. A table stands beside the code that reads its mapping.

use std::str::FromStr;

use serde_json::Value;
use strum::VariantNames;

use super::Definitions;

/// One key of a mapping.
#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub value: Type,
    /// What an editor shows for the key.
    pub description: &'static str,
    /// Whether the schema demands the key. The reader reports its absence through `Fields::required`.
    pub is_required: bool,
}

impl Key {
    pub const fn new(name: &'static str, value: Type, description: &'static str) -> Self {
        Self { name, value, description, is_required: false }
    }

    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }
}

/// What the value of a key may be, as far as an editor checks it. The reader checks more.
#[derive(Clone, Copy)]
pub enum Type {
    /// Any JSON value.
    Any,
    /// Any scalar.
    Text,
    /// A scalar, or a list of scalars.
    Texts,
    /// A mapping from the author's own names to scalars.
    Pairs,
    Flag,
    Duration,
    Size,
    /// A list, or a template that renders to one.
    ListTemplate,
    /// A mapping, or a template that renders to one.
    MappingTemplate,
    Integer {
        min: Option<i64>,
        max: Option<i64>,
    },
    /// One of these words, in any case.
    Word(&'static [&'static str]),
    /// A variant of one of the model's enums, which the schema defines under `name`.
    Choice {
        name: &'static str,
        words: &'static [&'static str],
        aliases: &'static [&'static str],
    },
    /// One value of that type, or a list of them.
    OneOrList(&'static Type),
    Mapping(&'static Shape),
    /// A type that is written out as JSON Schema, because no other variant fits it.
    Custom(fn(&mut Definitions) -> Value),
}

impl Type {
    pub const WEEKDAYS: Self = Self::OneOrList(&Self::Word(&[
        "mon",
        "tue",
        "wed",
        "thu",
        "fri",
        "sat",
        "sun",
        "monday",
        "tuesday",
        "wednesday",
        "thursday",
        "friday",
        "saturday",
        "sunday",
    ]));

    pub const fn choice<T: VariantNames>(name: &'static str) -> Self {
        Self::Choice { name, words: T::VARIANTS, aliases: &[] }
    }

    pub const fn integer_from(min: i64) -> Self {
        Self::Integer { min: Some(min), max: None }
    }

    /// An integer from `min` to `max`, both included.
    pub const fn integer_between(min: i64, max: i64) -> Self {
        Self::Integer { min: Some(min), max: Some(max) }
    }
}

/// An enum whose variants are keys. The reader matches on it, so a key that it forgets to read does not compile.
pub trait KeyEnum: FromStr + VariantNames {
    /// Returns the type of the key's value, and the key's description.
    fn describe(self) -> (Type, &'static str);
}

/// A group of keys, which several mappings may share.
#[derive(Clone, Copy)]
pub enum Keys {
    List(&'static [Key]),
    /// Variants of a [`KeyEnum`].
    Variants {
        names: &'static [&'static str],
        find: fn(&'static str) -> Option<Key>,
    },
}

impl Keys {
    /// Every variant of `K`.
    pub const fn of<K: KeyEnum>() -> Self {
        Self::some_of::<K>(K::VARIANTS)
    }

    /// The variants of `K` that have these names.
    pub const fn some_of<K: KeyEnum>(names: &'static [&'static str]) -> Self {
        Self::Variants { names, find: find_variant::<K> }
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let listed: &'static [Key] = if let Self::List(keys) = self { keys } else { &[] };
        let variants: &'static [&'static str] = if let Self::Variants { names, .. } = self { names } else { &[] };
        listed.iter().map(|key| key.name).chain(variants.iter().copied())
    }

    pub(super) fn to_vec(self) -> Vec<Key> {
        match self {
            Self::List(keys) => keys.to_vec(),
            Self::Variants { names, find } => names.iter().copied().filter_map(find).collect(),
        }
    }
}

fn find_variant<K: KeyEnum>(name: &'static str) -> Option<Key> {
    let (value, description) = name.parse::<K>().ok()?.describe();
    Some(Key::new(name, value, description))
}

/// What may be written in place of a mapping. It stands for a mapping that has the value under the named key.
#[derive(Clone, Copy)]
pub enum Shorthand {
    Scalar(&'static str),
    ScalarOrList(&'static str),
}

impl Shorthand {
    pub fn key(self) -> &'static str {
        match self {
            Self::Scalar(key) | Self::ScalarOrList(key) => key,
        }
    }
}

/// The key table of a mapping: the reader refuses every other key, and the schema describes these.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The mapping's name among the schema's `definitions`.
    pub name: &'static str,
    /// Messages list the keys in this order, and take their examples from the first group.
    pub groups: &'static [Keys],
    pub shorthand: Option<Shorthand>,
    /// Returns JSON Schema keywords that replace the generated ones. A null removes its keyword.
    pub overrides: Option<fn() -> Value>,
}

impl Shape {
    pub const fn new(name: &'static str, groups: &'static [Keys]) -> Self {
        Self { name, groups, shorthand: None, overrides: None }
    }

    /// Lets a scalar stand for a mapping that has it under `key`.
    pub const fn or_scalar(self, key: &'static str) -> Self {
        Self { shorthand: Some(Shorthand::Scalar(key)), ..self }
    }

    /// Lets a scalar or a list stand for a mapping that has it under `key`.
    pub const fn or_scalars(self, key: &'static str) -> Self {
        Self { shorthand: Some(Shorthand::ScalarOrList(key)), ..self }
    }

    pub const fn overriding(self, overrides: fn() -> Value) -> Self {
        Self { overrides: Some(overrides), ..self }
    }

    pub fn key_names(self) -> impl Iterator<Item = &'static str> {
        self.groups.iter().copied().flat_map(Keys::names)
    }

    pub fn has(self, key: &str) -> bool {
        self.key_names().any(|name| name == key)
    }
}
