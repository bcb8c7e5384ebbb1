//! The properties and methods of pendulum's `DateTime`, `Date` and `Time`.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use chrono::{Datelike, Timelike};
use minijinja::value::{DynObject, Object, ObjectRepr};
use minijinja::{Error, ErrorKind, State, Value};

use super::calendar::{end_of, neighbour, nth_of, start_of};
use super::format::{named, pendulum, strftime};
use super::moment::{Shape, fields, from_fields, with_fields};
use super::{Moment, SECOND, Span, Zone, for_humans, now};
use crate::python::args::{Arg, bind, within};
use crate::python::{Result, fail};

impl Object for Moment {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        property(**self, key.as_str()?)
    }

    fn call_method(self: &Arc<Self>, state: &mut State, method: &str, args: &[Value]) -> Result<Value> {
        let outcome = match call_without_args(**self, method).filter(|_| args.is_empty()) {
            Some(value) => Ok(value),
            None => answer(state, **self, method, args),
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::UnknownMethod => {
                Err(fail(format!("a date has no method `{method}`")))
            }
            outcome => outcome.map_err(within(method)),
        }
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.micros().cmp(&other.downcast_ref::<Self>()?.micros()))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.isoformat_with(" ", "auto").unwrap_or_default())
    }
}

fn property(moment: Moment, name: &str) -> Option<Value> {
    let local = moment.local;
    let offset = moment.zone.map(|_| moment.offset);
    Some(match name {
        "year" => local.year().into(),
        "month" => local.month().into(),
        "day" => local.day().into(),
        "hour" => local.hour().into(),
        "minute" => local.minute().into(),
        "second" => local.second().into(),
        "microsecond" => moment.microsecond().into(),
        "quarter" => local.quarter().into(),
        "day_of_week" => moment.weekday().into(),
        "day_of_year" => local.ordinal().into(),
        "week_of_year" => local.iso_week().week().into(),
        "week_of_month" => ((local.day0() + (moment.weekday() + 35 - local.day0()) % 7) / 7 + 1).into(),
        "days_in_month" => local.num_days_in_month().into(),
        "int_timestamp" => moment.micros().div_euclid(SECOND).into(),
        "float_timestamp" => moment.timestamp().into(),
        "offset" => offset.into(),
        "offset_hours" => offset.map(|offset| f64::from(offset) / 3600.0).into(),
        "timezone" | "tz" | "tzinfo" => moment.zone.map(Value::from_object).into(),
        "timezone_name" => moment.zone.map(Zone::name).into(),
        "fold" => u8::from(moment.fold).into(),
        _ => return None,
    })
}

/// Calls a method that takes no arguments.
fn call_without_args(moment: Moment, method: &str) -> Option<Value> {
    let local = moment.local;
    let summer_shift = || moment.zone.map(|zone| zone.summer_shift(moment.instant()));
    let span = |seconds: i64| Value::from_object(Span::exact(seconds * SECOND));
    Some(match method {
        "date" => moment.with_shape(Shape::Date).into(),
        "time" => moment.with_shape(Shape::Time).into(),
        "naive" => moment.naive().into(),
        "timestamp" => moment.timestamp().into(),
        "weekday" => moment.weekday().into(),
        "isoweekday" => (moment.weekday() + 1).into(),
        "isocalendar" => Value::from_object(IsoCalendar(moment)),
        "toordinal" => local.num_days_from_ce().into(),
        "ctime" => strftime(moment, "%c").into(),
        "tzname" => moment.zone_abbreviation().into(),
        "utcoffset" => moment.zone.map(|_| span(moment.offset.into())).into(),
        "get_offset" => return property(moment, "offset"),
        "dst" => summer_shift().map(span).into(),
        "is_dst" => summer_shift().is_some_and(|shift| shift != 0).into(),
        "is_utc" | "is_local" => (moment.zone.is_some() && moment.offset == 0).into(),
        "is_leap_year" => local.date().leap_year().into(),
        "is_long_year" => (local.with_day(28)?.with_month(12)?.iso_week().week() == 53).into(),
        _ => named(moment, method.strip_prefix("to_")?.strip_suffix("_string")?)?.into(),
    })
}

fn answer(state: &State, moment: Moment, method: &str, args: &[Value]) -> Result<Value> {
    let or_now =
        |other: &Arg| Ok::<_, Error>(other.optional(Moment::from_arg)?.unwrap_or(now(state).with_shape(moment.shape)));
    Ok(match method {
        "strftime" => strftime(moment, bind(args, ["format"])?[0].text()?).into(),
        "format" => {
            let [format, locale] = bind(args, ["fmt", "locale"])?;
            match locale.text_or("en")?.starts_with("en") {
                true => pendulum(moment, format.text()?).into(),
                false => return Err(fail("only the locale `en` is supported")),
            }
        }
        "isoformat" => {
            let [separator, timespec] = bind(args, ["sep", "timespec"])?;
            moment.isoformat_with(separator.text_or("T")?, timespec.text_or("auto")?)?.into()
        }
        "diff" => {
            let [other, absolute] = bind(args, ["dt", "abs"])?;
            let other = or_now(&other)?;
            let swap = absolute.flag_or(true) && other.micros() < moment.micros();
            Value::from_object(if swap { Span::between(other, moment) } else { Span::between(moment, other) })
        }
        "diff_for_humans" => {
            let [other, absolute] = bind(args, ["other", "absolute"])?;
            for_humans(state, moment, other.optional(Moment::from_arg)?, absolute.flag_or(false))?.into()
        }
        "average" => moment.after((or_now(&bind(args, ["dt"])?[0])?.micros() - moment.micros()).div_euclid(2))?.into(),
        "is_past" => (moment.micros() < now(state).with_shape(moment.shape).micros()).into(),
        "is_future" => (moment.micros() > now(state).with_shape(moment.shape).micros()).into(),
        "is_same_day" => (Moment::from_arg(&bind(args, ["dt"])?[0])?.local.date() == moment.local.date()).into(),
        "is_anniversary" | "is_birthday" => {
            (fields(or_now(&bind(args, ["dt"])?[0])?.local)[1..3] == fields(moment.local)[1..3]).into()
        }
        "closest" | "farthest" => {
            let sign = if method == "closest" { 1 } else { -1 };
            let distance = |other: &Moment| sign * (other.micros() - moment.micros()).abs();
            args.iter().filter_map(Moment::of).min_by_key(distance).ok_or_else(|| fail("needs dates"))?.into()
        }
        "now" | "today" | "utcnow" => {
            now(state).in_zone(bind(args, ["tz"])?[0].optional(Zone::from_arg)?.unwrap_or(Zone::UTC))?.into()
        }
        _ => moved(moment, method, args)?.into(),
    })
}

/// Calls a method that returns another date.
fn moved(moment: Moment, method: &str, args: &[Value]) -> Result<Moment> {
    match method {
        "add" => add(moment, 1.0, args),
        "subtract" => add(moment, -1.0, args),
        "start_of" => start_of(moment, bind(args, ["unit"])?[0].text()?),
        "end_of" => end_of(moment, bind(args, ["unit"])?[0].text()?),
        "in_timezone" | "in_tz" | "astimezone" => {
            let zone = bind(args, ["tz"])?[0].optional(Zone::from_arg)?.unwrap_or(Zone::UTC);
            let keeps_clock = moment.zone.is_none() && method != "astimezone";
            if keeps_clock { Moment::new(moment.local, Some(zone), true) } else { moment.in_zone(zone) }
        }
        "replace" | "set" | "on" => {
            let zone = if method == "replace" { "tzinfo" } else { "tz" };
            let [given @ .., zone, fold] =
                bind(args, ["year", "month", "day", "hour", "minute", "second", "microsecond", zone, "fold"])?;
            let zone = if zone.passed().is_some() { zone.optional(Zone::from_arg)? } else { moment.zone };
            Moment { zone, fold: fold.flag_or(moment.fold), ..moment }.with_local(with_fields(moment.local, &given)?)
        }
        "at" => {
            let [hour, minute, second, micros] = bind(args, ["hour", "minute", "second", "microsecond"])?;
            let [year, month, day, ..] = fields(moment.local);
            let hour = hour.int()?;
            let minute = minute.int_or(0)?;
            let second = second.int_or(0)?;
            moment.with_local(from_fields([year, month, day, hour, minute, second, micros.int_or(0)?])?)
        }
        "next" | "previous" => {
            let [weekday, keep_time] = bind(args, ["day_of_week", "keep_time"])?;
            let step = if method == "next" { 1 } else { -1 };
            neighbour(moment, weekday.int_or(moment.weekday().into())?, step, keep_time.flag_or(false))
        }
        "first_of" | "last_of" => {
            let [unit, weekday] = bind(args, ["unit", "day_of_week"])?;
            nth_of(moment, unit.text()?, if method == "first_of" { 1 } else { -1 }, weekday.optional(Arg::int)?)
        }
        "nth_of" => {
            let [unit, nth, weekday] = bind(args, ["unit", "nth", "day_of_week"])?;
            nth_of(moment, unit.text()?, nth.int()?, Some(weekday.int()?))
        }
        _ => Err(ErrorKind::UnknownMethod.into()),
    }
}

/// As in pendulum, days and longer units change the local time, while hours and shorter units alone are elapsed time.
fn add(moment: Moment, sign: f64, args: &[Value]) -> Result<Moment> {
    let [years, months, weeks, days, hours, minutes, seconds, micros] =
        bind(args, ["years", "months", "weeks", "days", "hours", "minutes", "seconds", "microseconds"])?;
    let months = years.int_or(0)?.saturating_mul(12).saturating_add(months.int_or(0)?).saturating_mul(sign as i64);
    let days = weeks.number_or_zero()? * 7.0 + days.number_or_zero()?;
    let minutes = (days * 24.0 + hours.number_or_zero()?) * 60.0 + minutes.number_or_zero()?;
    let seconds = minutes * 60.0 + seconds.number_or_zero()?;
    let span = Span::from_micros(sign * (seconds * 1e6 + micros.number_or_zero()?))?;
    if months != 0 || days != 0.0 { moment.on_calendar(months, span.micros) } else { moment.after(span.micros) }
}

/// Python's named tuple of ISO year, week and weekday.
#[derive(Debug)]
struct IsoCalendar(Moment);

impl Object for IsoCalendar {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let week = self.0.local.iso_week();
        let index =
            key.as_usize().or_else(|| ["year", "week", "weekday"].iter().position(|name| key.as_str() == Some(name)));
        [week.year() as u32, week.week(), self.0.weekday() + 1].get(index?).map(|field| (*field).into())
    }

    fn enumerate(self: &Arc<Self>) -> minijinja::value::Enumerator {
        minijinja::value::Enumerator::Seq(3)
    }
}
