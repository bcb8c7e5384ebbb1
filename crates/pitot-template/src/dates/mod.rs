//! Dates and durations that behave as pendulum's, `datetime`'s and dateutil's do.

mod calendar;
mod format;
mod methods;
mod moment;
mod parse;
mod relative;
mod span;
mod zone;

pub use format::strftime;
use minijinja::{Error, State, Value};
pub use moment::{DATE_FORMATS, Moment};
pub use parse::{parse, strptime};
pub use relative::{Relative, Weekday};
pub use span::{Span, for_humans};
pub use zone::Zone;

use crate::python::operators::as_float;
use crate::python::{Result, fail};

/// The name under which a scope offers its frozen clock.
pub const NOW: &str = "__now";

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

pub fn now(state: &State) -> Moment {
    state.lookup(NOW).as_ref().and_then(Moment::of).unwrap_or_else(|| Moment::utc(pitot_model::time::now()))
}

fn out_of_range() -> Error {
    fail("the date is not within the years 1 to 9999")
}

/// Applies an arithmetic operator, if it is one that these operands have as dates or durations.
pub fn compute(left: &Value, operator: &str, right: &Value) -> Option<Result<Value>> {
    let sign = if operator == "-" { -1 } else { 1 };
    let relative = |value: &Value| value.downcast_object_ref::<Relative>().copied();
    let outcome = match (operator, Moment::of(left), Moment::of(right)) {
        ("-", Some(end), Some(start)) => Ok(Value::from_object(end.minus(start))),
        ("+" | "-", Some(moment), None) => match Span::of(right) {
            Some(span) => span.added_to(moment, sign).map(Value::from),
            None => relative(right)?.times(sign as f64).and_then(|delta| delta.added_to(moment)).map(Value::from),
        },
        ("+", None, Some(_)) => return compute(right, operator, left),
        ("*", ..) if as_float(left).is_some() && as_float(right).is_none() => return compute(right, operator, left),
        _ => match (operator, relative(left)) {
            ("*", Some(delta)) => delta.times(as_float(right)?).map(Value::from_object),
            ("+" | "-", Some(delta)) => {
                relative(right)?.times(sign as f64).and_then(|other| delta.plus(other)).map(Value::from_object)
            }
            _ => Span::of(left)?.compute(operator, right)?,
        },
    };
    Some(outcome)
}
