//! Parses `triggered_by`: dataset names joined by `&` and `|`.

use pitot_model::definition::Condition;

use crate::cross_file::{Mention, NameKind};
use crate::limits::CONDITION_DEPTH;
use crate::read::{Field, check_dataset_name};
use crate::report::{Diagnostic, quote};

const SYNTAX: &str = "join names with `&` or `|`, and quote one that holds a space, a bracket, `&` or `|`";

pub fn read(field: Field) -> Option<Condition> {
    let parts = field.at_least_one(|item| {
        let condition = item.check(parse(&item.text()?))?;
        for name in condition.datasets() {
            item.mention(Mention::Needs(NameKind::Dataset, name.as_name().clone()));
        }
        Some(condition)
    })?;
    Some(join(parts, Condition::All))
}

fn parse(text: &str) -> Result<Condition, Diagnostic> {
    if text.contains("{{") {
        return check_dataset_name(text).map(Condition::Dataset);
    }
    let mut parser = Parser { rest: text };
    let condition = parser.any(0)?;
    if parser.rest.trim().is_empty() { Ok(condition) } else { Err(parser.unexpected("`&` or `|`")) }
}

fn join(mut parts: Vec<Condition>, operator: fn(Vec<Condition>) -> Condition) -> Condition {
    if parts.len() == 1 { parts.remove(0) } else { operator(parts) }
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn any(&mut self, depth: usize) -> Result<Condition, Diagnostic> {
        let mut parts = vec![self.all(depth)?];
        while self.take('|') {
            parts.push(self.all(depth)?);
        }
        Ok(join(parts, Condition::Any))
    }

    fn all(&mut self, depth: usize) -> Result<Condition, Diagnostic> {
        let mut parts = vec![self.operand(depth)?];
        while self.take('&') {
            parts.push(self.operand(depth)?);
        }
        Ok(join(parts, Condition::All))
    }

    fn operand(&mut self, depth: usize) -> Result<Condition, Diagnostic> {
        if self.take('(') {
            if depth == CONDITION_DEPTH {
                return Err(Diagnostic::new(format!("the condition's brackets are nested deeper than {depth} levels")));
            }
            let inner = self.any(depth + 1)?;
            return if self.take(')') { Ok(inner) } else { Err(self.unexpected("`)`")) };
        }
        let (name, rest) = match ['"', '\''].into_iter().find(|mark| self.take(*mark)) {
            Some(mark) => {
                self.rest.split_once(mark).ok_or_else(|| Diagnostic::new("the condition has an unclosed quote"))?
            }
            None => {
                let ends_name = |character: char| character.is_whitespace() || "&|()".contains(character);
                match self.rest.find(ends_name).unwrap_or(self.rest.len()) {
                    0 => return Err(self.unexpected("a dataset name")),
                    end => self.rest.split_at(end),
                }
            }
        };
        self.rest = rest;
        check_dataset_name(name.trim()).map(Condition::Dataset)
    }

    fn take(&mut self, symbol: char) -> bool {
        self.rest = self.rest.trim_start();
        let Some(rest) = self.rest.strip_prefix(symbol) else { return false };
        self.rest = rest;
        true
    }

    fn unexpected(&self, wanted: &str) -> Diagnostic {
        let place = match self.rest.trim() {
            "" => "its end".to_owned(),
            rest => quote(rest),
        };
        Diagnostic::new(format!("the condition needs {wanted} at {place}")).help(SYNTAX)
    }
}
