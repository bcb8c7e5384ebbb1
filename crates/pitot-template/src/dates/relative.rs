//! dateutil's `relativedelta`.

use std::sync::Arc;

use chrono::Datelike;
use minijinja::value::{Object, ObjectRepr};
use minijinja::{State, Value};

use super::calendar::days_to;
use super::moment::{Shape, add_months, fields, from_fields};
use super::{DAY, HOUR, MINUTE, Moment, SECOND, Span, out_of_range};
use crate::python::Result;
use crate::python::args::{Arg, bind};

#[derive(Clone, Copy, Debug, Default)]
pub struct Relative {
    months: i64,
    micros: i64,
    /// The fields to replace, from the year down to the microsecond.
    fields: [Option<i64>; 7],
    weekday: Option<Weekday>,
}

impl Relative {
    pub fn construct(args: &[Value]) -> Result<Self> {
        #[rustfmt::skip]
        let [end, start, years, months, weeks, days, hours, minutes, seconds, micros, weekday, replaced @ ..] = bind(args, [
            "dt1", "dt2", "years", "months", "weeks", "days", "hours", "minutes", "seconds", "microseconds", "weekday",
            "year", "month", "day", "hour", "minute", "second", "microsecond",
        ])?;
        if end.given().is_some() {
            let (months, micros) = Span::between(Moment::from_arg(&start)?, Moment::from_arg(&end)?).months_and_rest();
            return Ok(Self { months, micros, ..Self::default() });
        }
        let lengths = [(weeks, 7 * DAY), (days, DAY), (hours, HOUR), (minutes, MINUTE), (seconds, SECOND), (micros, 1)];
        let micros = lengths.iter().map(|(arg, unit)| Ok(arg.number_or_zero()? * *unit as f64)).sum::<Result<f64>>()?;
        let mut fields = [None; 7];
        for (field, arg) in fields.iter_mut().zip(&replaced) {
            *field = arg.optional(Arg::int)?;
        }
        Ok(Self {
            months: years.int_or(0)?.saturating_mul(12).saturating_add(months.int_or(0)?),
            micros: Span::from_micros(micros)?.micros,
            fields,
            weekday: weekday.optional(Weekday::from_arg)?,
        })
    }

    pub fn times(self, factor: f64) -> Result<Self> {
        let micros = Span::from_micros(self.micros as f64 * factor)?.micros;
        Ok(Self { months: (self.months as f64 * factor) as i64, micros, ..self })
    }

    pub fn plus(self, other: Self) -> Result<Self> {
        Ok(Self {
            months: self.months.saturating_add(other.months),
            micros: Span::from_micros((self.micros + other.micros) as f64)?.micros,
            fields: std::array::from_fn(|index| other.fields[index].or(self.fields[index])),
            weekday: other.weekday.or(self.weekday),
        })
    }

    pub fn added_to(self, moment: Moment) -> Result<Moment> {
        let has_time = self.micros % DAY != 0 || self.fields[3..].iter().any(Option::is_some);
        let moment = if has_time { moment.with_shape(Shape::DateTime) } else { moment };
        let mut wanted = fields(moment.local);
        for (field, given) in wanted.iter_mut().zip(self.fields) {
            *field = given.unwrap_or(*field);
        }
        let month = add_months(from_fields([wanted[0], wanted[1], 1, 0, 0, 0, 0])?, self.months)?;
        let day = wanted[2].min(month.num_days_in_month().into());
        wanted[..3].copy_from_slice(&[month.year().into(), month.month().into(), day]);
        let moved = moment.with_local(from_fields(wanted)?)?.after(self.micros)?;
        let Some(Weekday { day, nth }) = self.weekday else { return Ok(moved) };
        let step = if nth < 0 { -1 } else { 1 };
        let weeks = (if nth == 0 { 0 } else { nth - step }).checked_mul(7 * DAY).ok_or_else(out_of_range)?;
        moved.after(weeks.saturating_add(days_to(moved, day, step)? * DAY))
    }
}

impl Object for Relative {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(Value::from(match key.as_str()? {
            "years" => self.months / 12,
            "months" => self.months % 12,
            "weeks" => self.micros / DAY / 7,
            "days" => self.micros / DAY,
            "hours" => self.micros / HOUR % 24,
            "minutes" => self.micros / MINUTE % 60,
            "seconds" => self.micros / SECOND % 60,
            _ => return None,
        }))
    }
}

/// A weekday of dateutil, such as `MO`, or `MO(-1)` for the Monday on or before a date.
#[derive(Clone, Copy, Debug)]
pub struct Weekday {
    day: i64,
    nth: i64,
}

impl Weekday {
    pub fn named(name: &str) -> Option<Self> {
        let day = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"].iter().position(|day| *day == name)?;
        Some(Self { day: day as i64, nth: 1 })
    }

    fn from_arg(arg: &Arg) -> Result<Self> {
        let numbered = |value: &Value| value.as_i64().map(|day| Self { day, nth: 1 });
        arg.read("a day of the week", |value| value.downcast_object_ref().copied().or_else(|| numbered(value)))
    }
}

impl Object for Weekday {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn call(self: &Arc<Self>, _: &mut State, args: &[Value]) -> Result<Value> {
        Ok(Value::from_object(Self { nth: bind(args, ["n"])?[0].int()?, day: self.day }))
    }
}
