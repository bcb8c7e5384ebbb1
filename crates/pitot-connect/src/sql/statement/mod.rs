//! Prepares a DAG author's SQL: outside text, such as a value from an event, is taken out and bound as parameters.

mod binder;
mod lexer;
mod parameters;
mod paste;
mod script;
mod spliced;
mod sqlite_rules;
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
pub(super) use sqlite_rules::check_read_only;

use super::row::hex;
use crate::{Dialect, Fault};

/// One or more statements, ready to run. It is cheap to clone, and two are equal when both their SQL and their values
/// are.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Statement {
    pub(super) dialect: Dialect,
    /// The statements, in order. There is at least one.
    pub(super) parts: Arc<[Part]>,
}

/// A single statement.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Part {
    /// The SQL without its placeholders, which each driver writes in its own way.
    pub sql: String,
    /// The parameters, each with its byte offset in `sql`.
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
    /// Builds statements from rendered SQL. `parameters` is a list for `?`, `%s` or `$1`, or an object for `:name` or
    /// `%(name)s`.
    pub fn new(pieces: &[Piece], parameters: Option<&Value>, dialect: Dialect) -> Result<Self, Fault> {
        let parts = parse(pieces, parameters, dialect).map_err(Fault::permanent)?;
        Ok(Self { dialect, parts: parts.into() })
    }

    /// Builds statements that have outside text in their SQL, as in Airflow. Fails if that text could act as code.
    pub(crate) fn spliced(pieces: Vec<Piece>, parameters: Option<&Value>, dialect: Dialect) -> Result<Self, Fault> {
        let sql = spliced::join(pieces, dialect).map_err(Fault::permanent)?;
        Self::new(&[Piece::Own(sql)], parameters, dialect)
    }

    /// Builds statements from SQL that has no outside text and no parameters.
    pub fn plain(sql: &str, dialect: Dialect) -> Result<Self, Fault> {
        Self::new(&[Piece::Own(sql.into())], None, dialect)
    }
}

fn parse(pieces: &[Piece], parameters: Option<&Value>, dialect: Dialect) -> Result<Vec<Part>, String> {
    let mut tokens = lexer::lex(pieces, dialect)?;
    let mut parameters = Parameters::new(parameters, &mut tokens, dialect)?;
    let mut parts = Vec::new();
    for command in script::split(tokens)? {
        parts.push(binder::bind(command, &mut parameters, dialect)?);
    }
    parameters.check_all_used()?;
    if dialect == Dialect::Sqlite {
        parts.iter().try_for_each(sqlite_rules::check_any)?;
    }
    Ok(parts)
}

/// Shows the SQL with its values written in, to be read and not run. Secrets in it are not masked.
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

    /// Returns the SQL with each parameter in its place, as `spell` writes it from its index and value.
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
    /// Returns the value as text that a database can read, or `None` for null.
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

/// Writes the value as a SQL literal.
impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.text()) {
            (_, None) => f.write_str("NULL"),
            (Self::Text(_) | Self::Bytes(_), Some(text)) => write!(f, "'{}'", text.replace('\'', "''")),
            (_, Some(text)) => f.write_str(&text),
        }
    }
}
