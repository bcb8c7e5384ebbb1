//! The author's `parameters`, and the placeholders that stand for them.

use serde_json::Value;

use super::token::{ParameterRef, Placeholder, Segment, Token};
use crate::Dialect;

pub(super) struct Parameters<'a> {
    given: Option<&'a Value>,
    dialect: Dialect,
    /// Whether `?` is a placeholder. Otherwise it is PostgreSQL's operator on JSON.
    question_marks_count: bool,
    next: usize,
    highest: usize,
}

impl<'a> Parameters<'a> {
    /// As with Python's drivers, `%%` means `%` in SQL that uses `%s` or `%(name)s`.
    pub fn new(given: Option<&'a Value>, tokens: &mut [Token], dialect: Dialect) -> Result<Self, String> {
        let given = match given {
            None | Some(Value::Null) => None,
            Some(Value::Array(items)) => given.filter(|_| !items.is_empty()),
            Some(Value::Object(map)) => given.filter(|_| !map.is_empty()),
            Some(_) => return Err("parameters must be a list or an object".into()),
        };
        let uses =
            |sign| tokens.iter().any(|token| matches!(token, Token::Placeholder(p) if p.written.starts_with(sign)));
        let is_list = given.is_some_and(Value::is_array);
        let question_marks_count = dialect != Dialect::Postgres || (is_list && !uses('$') && !uses('%'));
        if given.is_some() && uses('%') {
            tokens.iter_mut().for_each(halve_percent_signs);
        }
        Ok(Self { given, dialect, question_marks_count, next: 0, highest: 0 })
    }

    /// Returns the placeholder's value, or `None` if what looks like a placeholder is ordinary SQL here.
    pub fn take(&mut self, placeholder: &Placeholder, can_bind: bool) -> Result<Option<&'a Value>, String> {
        let written = &placeholder.written;
        if written.starts_with('?') && !self.question_marks_count {
            return Ok(None);
        }
        let position = match (&placeholder.refers_to, self.given) {
            (ParameterRef::Name(name), Some(Value::Object(map))) => {
                return map
                    .get(name)
                    .map(Some)
                    .ok_or_else(|| format!("the SQL uses {written}, which parameters lacks"));
            }
            (ParameterRef::Next, Some(Value::Array(_))) => {
                self.next += 1;
                self.next
            }
            (ParameterRef::Position(position), Some(Value::Array(_))) => *position,
            // This is the remainder operator, a slice, or an argument of the function that is being defined.
            _ if written.starts_with('%') || !can_bind => return Ok(None),
            (ParameterRef::Name(_), _) if self.dialect == Dialect::Postgres => return Ok(None),
            (ParameterRef::Name(_), _) => {
                return Err(format!("the SQL uses {written}, so parameters must be an object"));
            }
            _ => return Err(format!("the SQL uses {written}, so parameters must be a list")),
        };
        self.highest = self.highest.max(position);
        let value = self.given.and_then(|items| items.get(position.checked_sub(1)?));
        value.map(Some).ok_or_else(|| format!("the SQL uses parameter {position}, but parameters has no such item"))
    }

    pub fn check_all_used(&self) -> Result<(), String> {
        match self.given.and_then(Value::as_array).map(Vec::len) {
            Some(count) if count > self.highest => {
                Err(format!("parameters has {count} items, but the SQL uses {}", self.highest))
            }
            _ => Ok(()),
        }
    }
}

fn halve_percent_signs(token: &mut Token) {
    let halve = |text: &mut String| *text = text.replace("%%", "%");
    match token {
        // A quoted name may hold outside text.
        Token::Code(code) if code == "%%" || code.ends_with(['\'', '$']) => halve(code),
        Token::Literal(literal) => {
            for segment in &mut literal.segments {
                if let Segment::Own { written, meant } = segment {
                    halve(written);
                    halve(meant);
                }
            }
        }
        _ => {}
    }
}
