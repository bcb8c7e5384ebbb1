//! Turns one statement's outside text and placeholders into parameters.

use serde_json::Value;

use super::parameters::Parameters;
use super::script::Command;
use super::token::{Form, Literal, Token};
use super::{Param, Part, paste};
use crate::Dialect::{self, MySql, Postgres, Sqlite};
use crate::sql::array;

/// The most parameters that a statement may have. This is SQLite's limit, which is the lowest.
pub(in crate::sql) const MAX_PARAMS: usize = 32_766;
/// Types whose name can stand before a string, as in `DATE '2026-01-31'`.
const TYPED_STRINGS: [&str; 9] =
    ["DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ", "TIMETZ", "JSON", "JSONB", "UUID", "TEXT"];

struct Binder {
    part: Part,
    dialect: Dialect,
    /// The key of each token so far that is not blank, and where it begins in the SQL.
    written: Vec<(String, usize)>,
    binds_from: Option<usize>,
    has_body: bool,
    /// Where outside text stands when the statement takes no parameters, for messages.
    place: String,
}

pub(super) fn bind(command: Command, parameters: &mut Parameters, dialect: Dialect) -> Result<Part, String> {
    let mut binder = Binder {
        part: Part::new(String::new(), command.purpose()),
        dialect,
        written: Vec::new(),
        binds_from: command.binds_from(),
        has_body: command.has_body(),
        place: format!("in a {} statement", command.key(0)),
    };
    let last = command.tokens.iter().rposition(|token| !token.is_blank()).unwrap_or_default();
    for token in command.tokens.into_iter().take(last + 1) {
        let key = (!token.is_blank()).then(|| token.key());
        let start = binder.part.sql.len();
        binder.write(token, parameters)?;
        binder.written.extend(key.map(|key| (key, start.min(binder.part.sql.len()))));
    }
    match binder.part.params.len() {
        count if count > MAX_PARAMS => Err(format!("the statement has {count} parameters; the limit is {MAX_PARAMS}")),
        _ => Ok(binder.part),
    }
}

impl Binder {
    fn can_bind(&self) -> bool {
        self.binds_from.is_some_and(|first| self.written.len() >= first)
    }

    /// Returns the key of the token that came `steps` before the current one.
    fn before(&self, steps: usize) -> &str {
        self.written.len().checked_sub(steps).map_or("", |index| &self.written[index].0)
    }

    /// Removes the last tokens, which must be the author's own, to write them another way.
    fn take_back(&mut self, count: usize) {
        self.part.sql.truncate(self.written[self.written.len() - count].1);
    }

    fn write(&mut self, token: Token, parameters: &mut Parameters) -> Result<(), String> {
        match token {
            Token::Blank(blank) if self.part.sql.is_empty() => self.part.sql += blank.trim_start(),
            Token::Blank(text) | Token::Word(text) | Token::Code(text) => self.part.sql += &text,
            Token::Literal(literal) => self.literal(&literal)?,
            Token::Bare(Value::String(text)) if !self.can_bind() => {
                paste::check_word(&text, &format!("{} outside quotes", self.place))?;
                self.part.sql += &format!("{text} ");
            }
            Token::Bare(value) => self.value(&value)?,
            Token::Placeholder(placeholder) => match parameters.take(&placeholder, self.can_bind())? {
                Some(value) => self.value(value)?,
                None => self.part.sql += &placeholder.written,
            },
        }
        Ok(())
    }

    fn literal(&mut self, literal: &Literal) -> Result<(), String> {
        let unbound_place = match (self.before(1), self.dialect) {
            _ if !self.can_bind() => Some(self.place.as_str()),
            _ if literal.form == Form::Opaque => Some("in this kind of string"),
            ("INTERVAL", Postgres) => Some("after INTERVAL"),
            ("ZONE", Postgres) if self.before(3) != "AT" => Some("after a type's name"),
            ("SEPARATOR", MySql) => Some("after SEPARATOR"),
            _ => None,
        };
        if let Some(place) = unbound_place {
            let sql = paste::literal(literal, self.has_body || literal.form == Form::Dollar, place)?;
            self.part.sql += &sql;
            return Ok(());
        }
        let value = Param::Text(literal.value());
        let target = match (self.before(1), self.dialect) {
            ("TIMESTAMP", MySql) => "DATETIME(6)".to_owned(),
            ("TIME", MySql) => "TIME(6)".to_owned(),
            (name @ "DATE", MySql) => name.to_owned(),
            (name, Postgres) if TYPED_STRINGS.contains(&name) => name.to_owned(),
            _ => return self.param(value),
        };
        self.take_back(1);
        self.part.sql += "CAST(";
        self.part.bind(value);
        self.part.sql += &format!(" AS {target})");
        Ok(())
    }

    fn value(&mut self, value: &Value) -> Result<(), String> {
        let Value::Array(items) = value else { return self.param(Param::from(value)) };
        match (self.before(2), self.before(1), self.dialect) {
            ("ANY" | "ALL", "(", Postgres) => self.param(Param::Text(array::write(items))),
            // Python's drivers supply the parentheses.
            (_, "IN", _) => {
                self.written.push(("(".into(), self.part.sql.len()));
                self.part.sql += "(";
                self.list(items)?;
                self.written.pop();
                self.part.sql += ")";
                Ok(())
            }
            _ => self.list(items),
        }
    }

    fn list(&mut self, items: &[Value]) -> Result<(), String> {
        if items.is_empty() && (self.before(2), self.before(1)) == ("IN", "(") {
            self.empty_set();
        }
        for (index, item) in items.iter().enumerate() {
            self.part.sql += if index > 0 { ", " } else { "" };
            self.param(Param::from(item))?;
        }
        Ok(())
    }

    /// Only SQLite takes `IN ()`, and `NOT IN (NULL)` would match nothing instead of everything.
    fn empty_set(&mut self) {
        match (self.dialect, self.before(3) == "NOT") {
            (Sqlite, _) => {}
            (MySql, _) => self.part.sql += "SELECT NULL FROM DUAL WHERE FALSE",
            (Postgres, is_negated) => {
                self.take_back(if is_negated { 3 } else { 2 });
                self.part.sql += if is_negated { " <> ALL('{}'" } else { " = ANY('{}'" };
            }
        }
    }

    fn param(&mut self, param: Param) -> Result<(), String> {
        match &param {
            Param::Text(text) if text.contains('\0') && self.dialect == Postgres => {
                return Err("a parameter holds a NUL character".into());
            }
            Param::Text(text) if !self.can_bind() => paste::check_text(text, &self.place)?,
            _ => {}
        }
        if self.can_bind() {
            self.part.bind(param);
        } else {
            // The spaces keep a minus sign from joining another into a comment.
            self.part.sql += &format!(" {param} ");
        }
        Ok(())
    }
}
