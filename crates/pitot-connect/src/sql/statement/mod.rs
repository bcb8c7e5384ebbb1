//! An author's SQL, with outside text taken out of it and into parameters.

mod binder;
mod lexer;
mod parameters;
mod paste;
mod script;
#[cfg(test)]
mod tests;
mod token;

use std::fmt;
use std::sync::Arc;

use pitot_model::text::Piece;
use serde_json::Value;

pub(super) use binder::MAX_PARAMS;
use parameters::Parameters;
pub(super) use script::Purpose;

use super::row::hex;
use crate::{Dialect, Fault};

/// One or more statements, ready to run. Cheap to clone, and equal when both the SQL and the values are.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Statement {
    pub(super) dialect: Dialect,
    /// Never empty.
    pub(super) parts: Arc<[Part]>,
}

/// A single statement.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Part {
    /// Without the parameters, whose spelling is up to the driver.
    pub sql: String,
    /// Each with its offset in `sql`.
    pub params: Vec<(usize, Param)>,
    pub purpose: Purpose,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Param {
    Null,
    Bool(bool),
    Integer(i64),
    /// Any other number, in decimal.
    Number(String),
    Text(String),
    Bytes(Vec<u8>),
}

impl Statement {
    /// `parameters` is a list for `?`, `%s` or `$1`, or an object for `:name` or `%(name)s`.
    pub fn new(pieces: &[Piece], parameters: Option<&Value>, dialect: Dialect) -> Result<Self, Fault> {
        let parts = || {
            let mut tokens = lexer::lex(pieces, dialect)?;
            let mut parameters = Parameters::new(parameters, &mut tokens, dialect)?;
            let commands = script::split(tokens)?.into_iter();
            let parts = commands.map(|command| binder::bind(command, &mut parameters, dialect));
            let parts = parts.collect::<Result<_, String>>()?;
            parameters.check_all_used().map(|()| parts)
        };
        Ok(Self { dialect, parts: parts().map_err(Fault::permanent)? })
    }

    /// SQL with no outside text and no parameters.
    pub fn plain(sql: &str, dialect: Dialect) -> Result<Self, Fault> {
        Self::new(&[Piece::Own(sql.into())], None, dialect)
    }
}

/// The SQL with its values written in, to be read and not run. It is not masked.
impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.parts.iter().map(|part| part.render(|_, param| param.to_string())).collect();
        f.write_str(&parts.join(";\n"))
    }
}

impl fmt::Debug for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Statement").field("dialect", &self.dialect).finish_non_exhaustive()
    }
}

impl Part {
    pub fn new(sql: impl Into<String>, purpose: Purpose) -> Self {
        Self { sql: sql.into(), params: Vec::new(), purpose }
    }

    /// Adds a parameter at the end of the SQL so far.
    pub fn bind(&mut self, param: Param) {
        self.params.push((self.sql.len(), param));
    }

    /// The SQL, with each parameter as `spell` writes it from its index.
    pub fn render(&self, spell: impl Fn(usize, &Param) -> String) -> String {
        let mut sql = String::new();
        let mut done = 0;
        for (index, (offset, param)) in self.params.iter().enumerate() {
            sql += &self.sql[done..*offset];
            sql += &spell(index, param);
            done = *offset;
        }
        sql + &self.sql[done..]
    }
}

impl Param {
    /// As a database reads it from text.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Null => None,
            Self::Bool(flag) => Some(flag.to_string()),
            Self::Integer(number) => Some(number.to_string()),
            Self::Number(text) | Self::Text(text) => Some(text.clone()),
            Self::Bytes(bytes) => Some(hex(bytes)),
        }
    }
}

impl From<&Value> for Param {
    fn from(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => number.as_i64().map_or_else(|| Self::Number(number.to_string()), Self::Integer),
            Value::String(text) => Self::Text(text.clone()),
            Value::Array(_) | Value::Object(_) => Self::Text(value.to_string()),
        }
    }
}

/// As a SQL literal.
impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.text()) {
            (_, None) => f.write_str("NULL"),
            (Self::Text(_) | Self::Bytes(_), Some(text)) => write!(f, "'{}'", text.replace('\'', "''")),
            (_, Some(text)) => f.write_str(&text),
        }
    }
}
