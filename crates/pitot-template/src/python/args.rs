//! Arguments, given by position or by name as in Python.

use minijinja::{Error, ErrorKind, Value};

use super::print::type_name;
use super::{Result, defined, fail, pairs};

pub struct Arg {
    name: &'static str,
    value: Option<Value>,
}

/// Matches a call's arguments with the parameters `names`.
pub fn bind<const N: usize>(args: &[Value], names: [&'static str; N]) -> Result<[Arg; N]> {
    let (positional, keywords) = split(args);
    if positional.len() > N {
        return Err(fail(format!("takes at most {N} arguments, but got {}", positional.len())));
    }
    let mut bound = names.map(|name| Arg { name, value: None });
    for (arg, value) in bound.iter_mut().zip(positional) {
        arg.value = Some(defined(value)?.clone());
    }
    for (key, value) in keywords.into_iter().flat_map(pairs) {
        match bound.iter_mut().find(|arg| key.as_str() == Some(arg.name)) {
            Some(arg) if arg.value.is_none() => arg.value = Some(defined(&value)?.clone()),
            Some(_) => return Err(fail(format!("got `{key}` twice"))),
            None => return Err(fail(format!("has no argument `{key}`; it takes ({})", names.join(", ")))),
        }
    }
    Ok(bound)
}

/// Returns the positional arguments, and the dict of the named ones.
pub fn split(args: &[Value]) -> (&[Value], Option<&Value>) {
    match args.split_last() {
        Some((last, rest)) if last.is_kwargs() => (rest, Some(last)),
        _ => (args, None),
    }
}

/// Names the function in an error that it raised.
pub fn within(function: &str) -> impl Fn(Error) -> Error {
    move |error| match (error.kind(), error.detail()) {
        (ErrorKind::InvalidOperation, Some(detail)) => fail(format!("{function}(): {detail}")),
        _ => error,
    }
}

impl Arg {
    /// Returns the argument, even if it is Python's `None`.
    pub fn passed(&self) -> Option<&Value> {
        self.value.as_ref()
    }

    /// Returns the argument, unless it is Python's `None`.
    pub fn given(&self) -> Option<&Value> {
        self.passed().filter(|value| !value.is_none())
    }

    pub fn value(&self) -> Result<&Value> {
        self.passed().ok_or_else(|| fail(format!("needs `{}`", self.name)))
    }

    /// Reads the argument with `read`. If that fails, the error says what the argument `must` be.
    pub fn read<'a, T>(&'a self, must: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Result<T> {
        let value = self.value()?;
        read(value).ok_or_else(|| fail(format!("`{}` must be {must}, not {}", self.name, type_name(value))))
    }

    pub fn optional<'a, T>(&'a self, read: impl FnOnce(&'a Self) -> Result<T>) -> Result<Option<T>> {
        self.given().map(|_| read(self)).transpose()
    }

    pub fn text(&self) -> Result<&str> {
        self.read("a string", Value::as_str)
    }

    pub fn text_or<'a>(&'a self, default: &'a str) -> Result<&'a str> {
        Ok(self.optional(Self::text)?.unwrap_or(default))
    }

    pub fn int(&self) -> Result<i64> {
        self.read("a whole number", Value::as_i64)
    }

    pub fn int_or(&self, default: i64) -> Result<i64> {
        Ok(self.optional(Self::int)?.unwrap_or(default))
    }

    /// Reads a width or count. A negative one counts as zero.
    pub fn size_or(&self, default: usize) -> Result<usize> {
        Ok(self.optional(Self::int)?.map_or(default, |size| size.max(0) as usize))
    }

    pub fn number(&self) -> Result<f64> {
        self.read("a number", super::operators::as_float)
    }

    pub fn number_or_zero(&self) -> Result<f64> {
        Ok(self.optional(Self::number)?.unwrap_or(0.0))
    }

    pub fn flag_or(&self, default: bool) -> bool {
        self.given().map_or(default, Value::is_true)
    }
}
