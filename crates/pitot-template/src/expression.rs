//! An expression that is read with a run's names, and evaluated later with others, such as an HTTP reply's.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use minijinja::machinery::ast::{BinOpKind, Expr, UnaryOpKind};
use minijinja::{ErrorKind, Value};
use pitot_model::JsonMap;
use serde_json::Value as Json;

use crate::compile::lower::{escape_literal, lower, lower_with};
use crate::compile::syntax::{children, parse_expression};
use crate::compile::{Chunk, LENIENT, STRICT};
use crate::dates::{self, Moment};
use crate::error::{Result, TemplateError};
use crate::python::json::{from_json, to_json};
use crate::python::{mutable, print};
use crate::{Scope, names};

/// A condition that is ready to evaluate. It holds all that it needs of its run, so two runs' expressions are equal
/// when they would give the same answers.
#[derive(Clone)]
pub struct Expression(Arc<Parts>);

struct Parts {
    /// The expression as the author wrote it, with its `{{ }}` filled in.
    shown: String,
    /// The source to evaluate. It reads each part that depends only on the run from `__run`, which holds `captured`.
    lowered: String,
    captured: Vec<Value>,
    /// The scope's frozen time. It is kept only if the expression may still read the clock.
    now: Option<Moment>,
    /// Identifies the other fields, for equality and hashing. It is a digest, since a captured value may be a secret.
    identity: String,
}

impl Expression {
    pub(crate) fn new(scope: &Scope, chunks: &[Chunk]) -> Result<Self> {
        let shown = splice(chunks)?;
        let is_given = |name: &str| scope.0.is_extra(name) || names::known().any(|known| known == name);
        let mut run_parts = Vec::new();
        let lowered = lower_guarded(&parse_expression(&shown)?, &is_given, &mut run_parts);
        let captured = run_parts.iter().map(|source| capture(scope, source)).collect::<Result<Vec<_>>>()?;
        let reads_clock =
            ["is_past", "is_future", "diff", "now", "today"].iter().any(|method| lowered.contains(method));
        let now = scope.0.now.filter(|_| reads_clock).map(Moment::utc);
        let values = Value::from_iter(captured.iter().cloned().chain(now.map(Value::from)));
        let identity = pitot_model::digest([&*shown, &*lowered, &*print::repr(&STRICT.empty_state(), &values)?]);
        Ok(Self(Arc::new(Parts { shown, lowered, captured, now, identity })))
    }

    /// Evaluates the expression with `names`. A missing name or key is no error: it counts as false, and its value is
    /// `null`.
    pub fn evaluate(&self, names: &JsonMap) -> Result<Json> {
        let parts = &*self.0;
        let given = names.iter().filter(|(name, _)| parts.lowered.contains(*name));
        let given = given.map(|(name, value)| (name.as_str(), from_json(value)));
        let own = [("__run", Value::from(parts.captured.clone())), (dates::NOW, parts.now.into())];
        match LENIENT
            .compile_expression(&parts.lowered)?
            .eval(Value::from_pairs(given.chain(own)))
            .and_then(|value| to_json(&value))
        {
            Err(error) if error.kind() == ErrorKind::UndefinedError => Ok(Json::Null),
            outcome => Ok(outcome?),
        }
    }
}

/// Lowers an expression, and moves the source of each part that depends only on the run to `run_parts`. A negated
/// comparison such as `a != b` is made false when either side is missing.
fn lower_guarded(whole: &Expr, is_given: &dyn Fn(&str) -> bool, run_parts: &mut Vec<String>) -> String {
    let body = lower_with(whole, &mut |part| {
        let names = names_in(part);
        if !names.is_empty() && names.into_iter().all(is_given) {
            run_parts.push(lower(part));
            return Some(format!("__run[{}]", run_parts.len() - 1));
        }
        (!std::ptr::eq(part, whole) && negated_operands(part).is_some())
            .then(|| lower_guarded(part, is_given, run_parts))
    });
    let Some(sides) = negated_operands(whole) else { return body };
    let [left, right] = sides.map(|side| lower_guarded(side, is_given, run_parts));
    format!("(({left}) is defined and ({right}) is defined and ({body}))")
}

/// Returns the two sides of `a != b`, `a not in b` or `not a == b`.
fn negated_operands<'e, 's>(expr: &'e Expr<'s>) -> Option<[&'e Expr<'s>; 2]> {
    let (comparison, negated) = match expr {
        Expr::UnaryOp(unary) if matches!(unary.op, UnaryOpKind::Not) => (&unary.expr, true),
        other => (other, false),
    };
    let Expr::BinOp(binary) = comparison else { return None };
    let is_negative = matches!((&binary.op, negated), (BinOpKind::Ne, false) | (BinOpKind::Eq | BinOpKind::In, true));
    is_negative.then_some([&binary.left, &binary.right])
}

/// Returns every name that an expression without braces reads.
pub fn names_in_expression(source: &str) -> Result<Vec<&str>> {
    let parsed = parse_expression(source)?;
    Ok(names_in(&parsed))
}

fn names_in<'s>(expr: &Expr<'s>) -> Vec<&'s str> {
    match expr {
        Expr::Var(var) => vec![var.id],
        _ => children(expr).into_iter().flat_map(names_in).collect(),
    }
}

/// Returns the value of a part that depends only on the run, copied so that the run can be dropped.
fn capture(scope: &Scope, source: &str) -> Result<Value> {
    let value = scope.value(&format!("{{{{ {source} }}}}"))?;
    if names::is_tied_to_scope(&value) {
        let message =
            format!("`{source}` cannot take a key or argument that is known only when the expression is evaluated");
        return Err(TemplateError::new(message, None));
    }
    Ok(if value.is_undefined() { "".into() } else { mutable::snapshot(&STRICT.empty_state(), &value, 0)? })
}

/// Joins the chunks into source, in which outside text is a literal or lies within one.
fn splice(chunks: &[Chunk]) -> Result<String> {
    let mut source = String::new();
    let mut quote = None;
    let mut escaping = false;
    for Chunk { text, outside } in chunks {
        match (outside, quote) {
            (Some(outside), _) if escaping => {
                return Err(TemplateError::new("outside text follows a backslash; write two", Some(outside.line)));
            }
            (Some(_), Some(_)) => source += &escape_literal(text),
            (Some(outside), None) => {
                if source.trim_end().ends_with('.')
                    || source.ends_with(|last: char| last.is_alphanumeric() || last == '_')
                {
                    let message =
                        "outside text cannot be part of a name; write it as an index, as in `json['{{ key }}']`";
                    return Err(TemplateError::new(message, Some(outside.line)));
                }
                source += &format!("({})", literal(&to_json(&outside.value)?));
            }
            (None, _) => {
                for character in text.chars() {
                    match (character, quote) {
                        _ if std::mem::take(&mut escaping) => {}
                        ('\\', Some(_)) => escaping = true,
                        ('\'' | '"', None) => quote = Some(character),
                        _ if quote == Some(character) => quote = None,
                        _ => {}
                    }
                }
                source += text;
            }
        }
    }
    Ok(source)
}

fn literal(json: &Json) -> String {
    let quoted = |text: &str| format!("'{}'", escape_literal(text));
    match json {
        Json::Null => "none".to_owned(),
        Json::String(text) => quoted(text),
        Json::Array(items) => format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        Json::Object(map) => {
            let entries = map.iter().map(|(key, item)| format!("{}: {}", quoted(key), literal(item)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        Json::Bool(_) | Json::Number(_) => json.to_string(),
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.0.identity == other.0.identity
    }
}

impl Eq for Expression {}

impl Hash for Expression {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.identity.hash(state);
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.shown)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Expression").field(&self.0.identity).finish()
    }
}
