//! Reads PostgreSQL's intervals exactly. The server cuts an interval to the column's fields without a warning.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::Fitted;
use crate::sql::statement::Param;

const NOT_AN_INTERVAL: &str = "is not an interval; write one as 3 days 04:05:06, or as P3DT4H5M6S";
/// Amounts are fixed-point numbers with this many decimal places.
const PLACES: usize = 12;
const ONE: i128 = 10_i128.pow(PLACES as u32);
/// Together, these two limits keep every sum within an `i128`.
const MAX_WHOLE_DIGITS: usize = 14;
const MAX_TEXT_BYTES: usize = 256;

const MICROS_PER_SECOND: i128 = 1_000_000;
const MICROS_PER_MINUTE: i128 = 60 * MICROS_PER_SECOND;
const MICROS_PER_HOUR: i128 = 60 * MICROS_PER_MINUTE;
const MICROS_PER_DAY: i128 = 24 * MICROS_PER_HOUR;

/// One term of an interval: `1-2` for years and months, `04:05:06`, or an amount with or without a unit.
static TERM: LazyLock<Regex> = LazyLock::new(|| {
    let source = r"(?x) ^ \s* (?<sign>[+-])? \s*
        (?: (?<years>[0-9]+) - (?<months>1[01]|0?[0-9]) \b
          | (?<hours>[0-9]+) : (?<minutes>[0-5]?[0-9]) (?: : (?<seconds>[0-5]?[0-9] (?:\.[0-9]+)?) )? \b
          | (?<amount>[0-9.]+) (?: \s* (?<unit>[a-z]+) ,? )? )";
    Regex::new(source).expect("a valid pattern")
});
static ISO_8601: LazyLock<Regex> = LazyLock::new(|| {
    let source = r"(?x) ^ p (?:(-?[0-9.]+)y)? (?:(-?[0-9.]+)m)? (?:(-?[0-9.]+)w)? (?:(-?[0-9.]+)d)?
        (?: t (?:(-?[0-9.]+)h)? (?:(-?[0-9.]+)m)? (?:(-?[0-9.]+)s)? )? $";
    Regex::new(source).expect("a valid pattern")
});

/// The fields that an interval column keeps, as in `interval day to second(3)`.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::sql) struct Fields {
    /// The name of the smallest unit, such as `day`.
    pub smallest: String,
    /// The decimal places of a second.
    pub digits: usize,
    /// Whether the type is `minute to second`, in which `2:03` means minutes and seconds.
    pub is_minute_to_second: bool,
}

/// The three counts that PostgreSQL keeps apart, each multiplied by [`ONE`].
#[derive(Default)]
struct Interval {
    months: i128,
    days: i128,
    micros: i128,
}

/// Writes the interval with a sign on each field, so that the session's `IntervalStyle` cannot change its meaning.
pub(super) fn fit(text: &str, fields: &Fields) -> Fitted {
    let text = text.to_ascii_lowercase();
    if matches!(text.as_str(), "infinity" | "-infinity") {
        return Ok(Param::Text(text));
    }
    let interval = Interval::parse(&text, fields).ok_or(NOT_AN_INTERVAL)?;
    if has_ambiguous_sign(&text) {
        return Err("has a minus sign that may or may not apply to every field; give each field a sign".into());
    }
    interval.check_fits(fields)?;
    let months = interval.months / ONE;
    let days = interval.days / ONE;
    let sign = if interval.micros < 0 { '-' } else { '+' };
    let micros = interval.micros.abs() / ONE;
    let hours = micros / MICROS_PER_HOUR;
    let minutes = micros / MICROS_PER_MINUTE % 60;
    let seconds = micros / MICROS_PER_SECOND % 60;
    let fraction = micros % MICROS_PER_SECOND;
    Ok(Param::Text(format!("{months:+} mons {days:+} days {sign}{hours}:{minutes:02}:{seconds:02}.{fraction:06}")))
}

/// In `-1 2:00:00` the SQL standard applies the sign to the hours too, and PostgreSQL by default does not.
fn has_ambiguous_sign(text: &str) -> bool {
    let Some(rest) = text.strip_prefix('-') else { return false };
    let later_terms = Vec::from_iter(rest.split_whitespace().skip(1));
    let has_units = text.contains(char::is_alphabetic);
    !has_units && !later_terms.is_empty() && !later_terms.iter().any(|term| term.starts_with(['+', '-']))
}

impl Interval {
    /// `text` must be in lower case.
    fn parse(text: &str, fields: &Fields) -> Option<Self> {
        if text.len() > MAX_TEXT_BYTES {
            return None;
        }
        let spelt_out = ISO_8601.captures(text).map(|found| spell_out(&found));
        let text = spelt_out.as_deref().unwrap_or(text).trim_start_matches('@');
        let is_ago = text.ends_with(" ago");
        let mut rest = text.strip_suffix(" ago").unwrap_or(text).trim();
        let mut terms = Vec::new();
        while terms.is_empty() || !rest.is_empty() {
            let term = TERM.captures(rest)?;
            rest = &rest[term[0].len()..];
            terms.push(term);
        }

        let mut interval = Self::default();
        for (index, term) in terms.iter().enumerate() {
            let precedes_clock = terms.get(index + 1).is_some_and(|next| next.name("hours").is_some());
            let implied_unit = match terms.len() {
                1 => fields.smallest.as_str(),
                _ if precedes_clock => "day",
                _ => "",
            };
            let is_negative = term.name("sign").is_some_and(|sign| sign.as_str() == "-");
            let sign: i128 = if is_negative == is_ago { 1 } else { -1 };
            let is_minutes_and_seconds = fields.is_minute_to_second && term.name("seconds").is_none();
            let units = [
                ("years", "year"),
                ("months", "month"),
                ("hours", if is_minutes_and_seconds { "minute" } else { "hour" }),
                ("minutes", if is_minutes_and_seconds { "second" } else { "minute" }),
                ("seconds", "second"),
                ("amount", term.name("unit").map_or(implied_unit, |unit| unit.as_str())),
            ];
            for (group, unit) in units {
                if let Some(amount) = term.name(group) {
                    interval.add(sign * fixed_point(amount.as_str())?, unit)?;
                }
            }
        }
        Some(interval)
    }

    /// Returns `None` for an unknown unit. As in PostgreSQL, a fraction of a month or a day goes to the next count.
    fn add(&mut self, amount: i128, unit: &str) -> Option<()> {
        match unit {
            "millennium" | "millennia" | "mil" | "mils" => self.months += amount * 12_000,
            "century" | "centuries" | "cent" | "c" => self.months += amount * 1_200,
            "decade" | "decades" | "dec" | "decs" => self.months += amount * 120,
            "year" | "years" | "yr" | "yrs" | "y" => self.months += amount * 12,
            "month" | "months" | "mon" | "mons" => {
                self.months += amount - amount % ONE;
                self.add_days(amount % ONE * 30);
            }
            "week" | "weeks" | "w" => self.add_days(amount * 7),
            "day" | "days" | "d" => self.add_days(amount),
            "hour" | "hours" | "hr" | "hrs" | "h" => self.micros += amount * MICROS_PER_HOUR,
            "minute" | "minutes" | "min" | "mins" | "m" => self.micros += amount * MICROS_PER_MINUTE,
            "second" | "seconds" | "sec" | "secs" | "s" => self.micros += amount * MICROS_PER_SECOND,
            "millisecond" | "milliseconds" | "msec" | "msecs" | "ms" => self.micros += amount * 1_000,
            "microsecond" | "microseconds" | "usec" | "usecs" | "us" => self.micros += amount,
            _ => return None,
        }
        Some(())
    }

    fn add_days(&mut self, amount: i128) {
        self.days += amount - amount % ONE;
        self.micros += amount % ONE * MICROS_PER_DAY;
    }

    fn check_fits(&self, fields: &Fields) -> Result<(), String> {
        if self.months % ONE != 0 {
            return Err("would be rounded to whole months".into());
        }
        let Fields { smallest, digits, .. } = fields;
        let is_kept = match smallest.as_str() {
            "year" => self.months % (12 * ONE) == 0 && self.days == 0 && self.micros == 0,
            "month" => self.days == 0 && self.micros == 0,
            "day" => self.micros == 0,
            "hour" => self.micros % (MICROS_PER_HOUR * ONE) == 0,
            "minute" => self.micros % (MICROS_PER_MINUTE * ONE) == 0,
            _ => true,
        };
        if !is_kept {
            return Err(format!("would be cut, since the column keeps no field below the {smallest}"));
        }
        let smallest_step = MICROS_PER_SECOND * ONE / 10_i128.pow(*digits as u32);
        if self.micros % smallest_step != 0 {
            return Err(format!("would be rounded to the column's {digits} decimal places of a second"));
        }
        Ok(())
    }
}

/// Rewrites a match of [`ISO_8601`] with units as words.
fn spell_out(found: &Captures<'_>) -> String {
    let mut text = String::new();
    for (index, unit) in ["years", "months", "weeks", "days", "hours", "minutes", "seconds"].iter().enumerate() {
        if let Some(amount) = found.get(index + 1) {
            text += &format!("{} {unit} ", amount.as_str());
        }
    }
    text
}

/// Reads digits with an optional point, and multiplies the number by [`ONE`].
fn fixed_point(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.trim_end_matches('0');
    if text == "." || whole.len() > MAX_WHOLE_DIGITS || fraction.len() > PLACES {
        return None;
    }
    format!("{whole}{fraction:0<PLACES$}").parse().ok()
}
