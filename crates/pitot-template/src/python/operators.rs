//! Python's operators. Templates are rewritten to call these, since minijinja's own know no dates and no `%` on strings.

use std::cmp::Ordering;

use minijinja::value::{Rest, Tuple, ValueKind};
use minijinja::{Error, State, UndefinedBehavior, Value};

use super::print::{text, type_name};
use super::typed::Foreign;
use super::{Result, defined, fail, format, items, reserve};
use crate::dates::{self, Moment};

/// Applies `+`, `-`, `*`, `/`, `//`, `%` or `~`.
pub fn compute(state: &State, left: &Value, operator: &str, right: &Value) -> Result<Value> {
    let lacking = [left, right].into_iter().find(|side| side.is_undefined());
    if let Some(lacking) = lacking.filter(|_| is_lenient(state)) {
        return Ok(lacking.clone());
    }
    if operator == "~" || (operator == "+" && left.as_str().is_some() && right.as_str().is_some()) {
        let left = text(state, left)?;
        let right = text(state, right)?;
        reserve(state, left.len() + right.len())?;
        return Ok((left + &right).into());
    }
    if let Some(outcome) = dates::compute(defined(left)?, operator, defined(right)?) {
        return outcome;
    }
    match (operator, left.as_str(), as_float(left).zip(as_float(right))) {
        (_, _, Some(floats)) => match as_int(left).zip(as_int(right)).filter(|_| operator != "/") {
            Some((left, right)) => on_ints(left, operator, right),
            None => on_floats(floats.0, operator, floats.1),
        },
        ("%", Some(layout), _) => format::percent(state, layout, right).map(Value::from),
        ("+", ..) if is_list(left) && is_list(right) => Ok(like(left, [items(left)?, items(right)?].concat())),
        ("*", ..) if as_int(right).is_some() && is_repeatable(left) => repeat(state, left, right),
        ("*", ..) if as_int(left).is_some() && is_repeatable(right) => repeat(state, right, left),
        _ => Err(mismatch(left, operator, right)),
    }
}

pub fn negate(state: &State, value: &Value) -> Result<Value> {
    match value.as_str().is_some() || is_list(value) {
        true => Err(fail(format!("cannot negate {}", type_name(value)))),
        false => compute(state, value, "*", &Value::from(-1)),
    }
}

/// Applies `==`, `!=`, `<`, `<=`, `>` or `>=`. In a condition on a reply, nothing is more or less than a missing value.
pub fn compare(state: &State, left: &Value, operator: &str, right: &Value) -> Result<bool> {
    let lenient = is_lenient(state);
    if !lenient {
        defined(left).and(defined(right))?;
    }
    if let Some(foreign) = Foreign::of(left).or(Foreign::of(right)) {
        return Err(foreign.refusal());
    }
    // JSON has no dates, so a reply's are strings.
    let as_date = |value: &Value, other: &Value| {
        let spelled = value.as_str().filter(|_| lenient && Moment::of(other).is_some());
        spelled.and_then(|text| dates::parse(text, false).ok()).map_or_else(|| value.clone(), Value::from)
    };
    let left_compared = as_date(left, right);
    let right = as_date(right, left);
    let left = left_compared;
    let holds: fn(Ordering) -> bool = match operator {
        "==" => return Ok(left == right),
        "!=" => return Ok(left != right),
        "<" => Ordering::is_lt,
        "<=" => Ordering::is_le,
        ">" => Ordering::is_gt,
        _ => Ordering::is_ge,
    };
    let absent = |value: &Value| value.is_undefined() || value.is_none();
    let numbers = as_float(&left).is_some() && as_float(&right).is_some();
    match absent(&left) || absent(&right) {
        true if lenient => Ok(false),
        false if numbers || type_name(&left) == type_name(&right) => Ok(holds(left.cmp(&right))),
        _ => Err(mismatch(&left, operator, &right)),
    }
}

/// Applies `a < b < c`, given as its operands with the operators between them.
pub fn chain(state: &State, terms: Rest<Value>) -> Result<bool> {
    for link in terms.windows(3).step_by(2) {
        let holds = match link[1].as_str().unwrap_or_default() {
            operator @ ("in" | "not in") => minijinja::tests::is_in(state, &link[0], &link[2])? == (operator == "in"),
            operator => compare(state, &link[0], operator, &link[2])?,
        };
        if !holds {
            return Ok(false);
        }
    }
    Ok(true)
}

fn is_lenient(state: &State) -> bool {
    state.undefined_behavior() != UndefinedBehavior::Strict
}

fn mismatch(left: &Value, operator: &str, right: &Value) -> Error {
    fail(format!("cannot use `{operator}` on {} and {}", type_name(left), type_name(right)))
}

pub fn as_float(value: &Value) -> Option<f64> {
    as_int(value).map(|int| int as f64).or_else(|| f64::try_from(value.clone()).ok())
}

fn as_int(value: &Value) -> Option<i128> {
    match value.kind() {
        ValueKind::Bool => Some(value.is_true().into()),
        _ => i128::try_from(value.clone()).ok().filter(|_| value.is_integer()),
    }
}

fn on_ints(left: i128, operator: &str, right: i128) -> Result<Value> {
    // Python rounds a quotient down, so a remainder has the divisor's sign.
    let rounds_down = left.checked_rem(right).is_some_and(|rest| rest != 0 && (rest < 0) != (right < 0));
    let outcome = match operator {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        _ if right == 0 => return Err(fail("division by zero")),
        "//" => left.checked_div(right).map(|quotient| quotient - i128::from(rounds_down)),
        _ => left.checked_rem(right).map(|rest| if rounds_down { rest + right } else { rest }),
    };
    let outcome = outcome.ok_or_else(|| fail(format!("the result of `{operator}` is too large")))?;
    Ok(i64::try_from(outcome).map_or_else(|_| outcome.into(), Value::from))
}

fn on_floats(left: f64, operator: &str, right: f64) -> Result<Value> {
    let rest = left % right;
    let rest = if rest != 0.0 && (rest < 0.0) != (right < 0.0) { rest + right } else { rest };
    Ok(Value::from(match operator {
        "+" => left + right,
        "-" => left - right,
        "*" => left * right,
        _ if right == 0.0 => return Err(fail("division by zero")),
        "/" => left / right,
        "//" => ((left - rest) / right).round(),
        _ => rest,
    }))
}

pub fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

fn is_repeatable(value: &Value) -> bool {
    is_list(value) || value.as_str().is_some()
}

/// Returns a tuple if `model` is one, or else a list.
pub fn like(model: &Value, items: Vec<Value>) -> Value {
    if model.is_tuple() { Tuple::from(items).into() } else { items.into() }
}

fn repeat(state: &State, what: &Value, times: &Value) -> Result<Value> {
    let times = usize::try_from(as_int(times).unwrap_or(0).max(0)).unwrap_or(usize::MAX);
    if let Some(text) = what.as_str() {
        reserve(state, text.len().saturating_mul(times))?;
        return Ok(text.repeat(times).into());
    }
    let items = items(what)?;
    let count = items.len().saturating_mul(times);
    state.consume_fuel(count as u64)?;
    Ok(like(what, items.into_iter().cycle().take(count).collect()))
}
