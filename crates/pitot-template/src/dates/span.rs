//! Python's `timedelta`, and pendulum's `Duration` and `Interval`.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use minijinja::value::{DynObject, Object, ObjectRepr};
use minijinja::{State, Value};

use super::moment::{Shape, add_months, fields};
use super::{DAY, HOUR, MINUTE, Moment, SECOND, now};
use crate::python::args::{bind, within};
use crate::python::operators::as_float;
use crate::python::{Result, fail};

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub micros: i64,
    /// The start and end of an interval, which also knows its months and years.
    pub ends: Option<(Moment, Moment)>,
}

/// The units of `Span::parts`, and the properties that give them.
const UNITS: [(&str, &str); 7] = [
    ("year", "years"),
    ("month", "months"),
    ("week", "weeks"),
    ("day", "remaining_days"),
    ("hour", "hours"),
    ("minute", "minutes"),
    ("second", "remaining_seconds"),
];

impl Span {
    pub fn exact(micros: i64) -> Self {
        Self { micros, ends: None }
    }

    pub fn between(start: Moment, end: Moment) -> Self {
        Self { micros: end.micros() - start.micros(), ends: Some((start, end)) }
    }

    pub fn from_seconds(seconds: f64) -> Result<Self> {
        Self::from_micros(seconds * 1e6)
    }

    pub fn from_micros(micros: f64) -> Result<Self> {
        match micros.abs() <= 10_000.0 * 366.0 * DAY as f64 {
            true => Ok(Self::exact(micros.round_ties_even() as i64)),
            false => Err(fail("the duration is longer than 10,000 years")),
        }
    }

    /// Python's `timedelta(…)`.
    pub fn construct(args: &[Value]) -> Result<Self> {
        let given = bind(args, ["days", "seconds", "microseconds", "milliseconds", "minutes", "hours", "weeks"])?;
        let units = [DAY, SECOND, 1, 1000, MINUTE, HOUR, 7 * DAY];
        let micros = given.iter().zip(units).map(|(arg, unit)| Ok(arg.number_or_zero()? * unit as f64));
        Self::from_micros(micros.sum::<Result<f64>>()?)
    }

    pub fn of(value: &Value) -> Option<Self> {
        value.downcast_object_ref().copied()
    }

    /// Returns `moment + self`, or `moment - self` if `sign` is -1.
    pub fn added_to(self, moment: Moment, sign: i64) -> Result<Moment> {
        let (months, rest) = self.months_and_rest();
        match moment.shape {
            Shape::Date if self.ends.is_none() => moment.days_later(sign * self.micros.div_euclid(DAY)),
            _ if months != 0 => moment.on_calendar(sign * months, sign * rest),
            _ => moment.after(sign * self.micros),
        }
    }

    pub fn compute(self, operator: &str, right: &Value) -> Option<Result<Value>> {
        let own = self.micros as f64;
        let other = Self::of(right).map(|other| other.micros as f64);
        let operand = other.or_else(|| as_float(right))?;
        let micros = match (operator, other.is_some()) {
            ("/" | "//" | "%", _) if operand == 0.0 => return Some(Err(fail("division by zero"))),
            ("/", true) => return Some(Ok((own / operand).into())),
            ("//", true) => return Some(Ok(((own / operand).floor() as i64).into())),
            ("+", true) => own + operand,
            ("-", true) => own - operand,
            ("%", true) => own - (own / operand).floor() * operand,
            ("*", false) => own * operand,
            ("/", false) => own / operand,
            ("//", false) => (own / operand).floor(),
            _ => return None,
        };
        Some(Self::from_micros(micros).map(Value::from_object))
    }

    /// Returns the local times of both ends, or their UTC times if the ends are in different zones or on the same day.
    fn clocks(self) -> Option<[chrono::NaiveDateTime; 2]> {
        let (start, end) = self.ends?;
        let uses_local_time = start.zone == end.zone && start.local.date() != end.local.date();
        Some([start, end].map(|moment| if uses_local_time { moment.local } else { moment.instant() }))
    }

    /// Returns the whole calendar months between the ends, and the microseconds left over.
    pub fn months_and_rest(self) -> (i64, i64) {
        let Some([start, end]) = self.clocks() else { return (0, self.micros) };
        let (early, late, sign) = if start <= end { (start, end, 1) } else { (end, start, -1) };
        let [from, to] = [early, late].map(fields).map(|[year, month, ..]| year * 12 + month);
        let reached = |months| Some((months, add_months(early, months).ok().filter(|time| *time <= late)?));
        let (months, time) = reached(to - from).or_else(|| reached(to - from - 1)).unwrap_or((0, early));
        (sign * months, sign * (late - time).num_microseconds().unwrap_or_default())
    }

    /// Splits the duration into a count for each of `UNITS`.
    fn parts(self) -> [i64; 7] {
        let (months, rest) = self.months_and_rest();
        let days = rest / DAY;
        [months / 12, months % 12, days / 7, days % 7, rest / HOUR % 24, rest / MINUTE % 60, rest / SECOND % 60]
    }

    fn in_days(self) -> i64 {
        self.clocks().map_or(self.micros / DAY, |[start, end]| (end.date() - start.date()).num_days())
    }

    fn in_words(self, separator: &str) -> String {
        let parts = self.parts().into_iter().zip(UNITS).filter(|(count, _)| *count != 0);
        let words: Vec<String> = parts.map(|(count, (unit, _))| counted(count, unit)).collect();
        match (words.is_empty(), self.micros) {
            (false, _) => words.join(separator),
            (true, 0) => "0 microseconds".to_owned(),
            (true, micros) => format!("{:.2} second", micros.abs() as f64 / 1e6),
        }
    }

    /// Pendulum's `Interval.range`: the moments from start to end inclusive, `amount` units apart.
    fn range(self, state: &mut State, args: &[Value]) -> Result<Value> {
        let [unit, amount] = bind(args, ["unit", "amount"])?;
        let (start, end) = self.ends.ok_or_else(|| fail("only the difference of two dates has a range"))?;
        let sign = if self.micros < 0 { -1 } else { 1 };
        let mut moments = Vec::new();
        loop {
            state.consume_fuel(16)?;
            let count = amount.int_or(1)?.max(1).saturating_mul(sign * moments.len() as i64);
            let step = minijinja::value::Kwargs::from_iter([(unit.text()?, Value::from(count))]);
            let moment = Value::from(start).call_method(state, "add", &[step.into()])?;
            if Moment::of(&moment).is_none_or(|moment| (moment.micros() - end.micros()) * sign > 0) {
                return Ok(moments.into());
            }
            moments.push(moment);
        }
    }
}

fn counted(count: i64, unit: &str) -> String {
    format!("{count} {unit}{}", if count.abs() == 1 { "" } else { "s" })
}

/// Pendulum's `diff_for_humans`.
pub fn for_humans(state: &State, moment: Moment, other: Option<Moment>, absolute: bool) -> Result<String> {
    let span = Span::between(moment, other.unwrap_or_else(|| now(state)));
    let amount = match span.parts().map(i64::abs) {
        [years @ (1..), months, ..] => counted(years + i64::from(months > 6), "year"),
        [_, 11, weeks, days, ..] if weeks * 7 + days > 15 => counted(1, "year"),
        [_, months @ (1..), weeks, days, ..] => counted(months + i64::from(weeks * 7 + days >= 27), "month"),
        [_, _, weeks @ (1..), days, ..] => counted(weeks + i64::from(days > 3), "week"),
        [_, _, _, days @ (1..), hours, ..] => counted(days + i64::from(hours >= 22), "day"),
        [.., hours @ (1..), _, _] => counted(hours, "hour"),
        [.., minutes @ (1..), _] => counted(minutes, "minute"),
        [.., seconds @ (11..)] => counted(seconds, "second"),
        _ => "a few seconds".to_owned(),
    };
    Ok(match (other.is_some(), span.micros < 0) {
        _ if absolute => amount,
        (false, true) => format!("in {amount}"),
        (false, false) => format!("{amount} ago"),
        (true, true) => format!("{amount} after"),
        (true, false) => format!("{amount} before"),
    })
}

impl Object for Span {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        // A timedelta keeps its sign in its days; an interval has it in every part.
        let rest = if self.ends.is_some() { self.micros % DAY } else { self.micros.rem_euclid(DAY) };
        Some(match key.as_str()? {
            "days" => ((self.micros - rest) / DAY).into(),
            "seconds" => (rest / SECOND).into(),
            "microseconds" => (rest % SECOND).into(),
            "invert" => (self.micros < 0).into(),
            "start" => self.ends?.0.into(),
            "end" => self.ends?.1.into(),
            key => self.parts()[UNITS.iter().position(|(_, property)| *property == key)?].into(),
        })
    }

    fn call_method(self: &Arc<Self>, state: &mut State, method: &str, args: &[Value]) -> Result<Value> {
        let units = [("seconds", SECOND), ("minutes", MINUTE), ("hours", HOUR), ("days", DAY), ("weeks", 7 * DAY)];
        let unit_after = |prefix: &str| units.iter().find(|(name, _)| method.strip_prefix(prefix) == Some(name));
        Ok(match (method, unit_after("total_"), unit_after("in_")) {
            ("in_years", ..) => (self.months_and_rest().0 / 12).into(),
            ("in_months", ..) => self.months_and_rest().0.into(),
            ("in_weeks", ..) => (self.in_days() / 7).into(),
            ("in_days", ..) => self.in_days().into(),
            (_, Some((_, unit)), _) => (self.micros as f64 / *unit as f64).into(),
            (_, _, Some((_, unit))) => (self.micros / unit).into(),
            ("in_words", ..) => self.in_words(bind(args, ["locale", "separator"])?[1].text_or(" ")?).into(),
            ("as_timedelta" | "as_duration", ..) => Value::from_object(Self::exact(self.micros)),
            ("range", ..) => self.range(state, args).map_err(within(method))?,
            _ => return Err(fail(format!("a duration has no method `{method}`"))),
        })
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.micros != 0
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.micros.cmp(&other.downcast_ref::<Self>()?.micros))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((start, end)) = self.ends {
            return write!(f, "<Interval [{} -> {}]>", Value::from(start), Value::from(end));
        }
        let days = self.micros.div_euclid(DAY);
        let rest = self.micros.rem_euclid(DAY);
        if days != 0 {
            write!(f, "{}, ", counted(days, "day"))?;
        }
        write!(f, "{}:{:02}:{:02}", rest / HOUR, rest / MINUTE % 60, rest / SECOND % 60)?;
        if rest % SECOND == 0 { Ok(()) } else { write!(f, ".{:06}", rest % SECOND) }
    }
}
