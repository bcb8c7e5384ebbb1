//! Durations, dates, times of day and time zones.

use std::time::Duration;

use chrono::{NaiveTime, Weekday};
use chrono_tz::{TZ_VARIANTS, Tz};
use pitot_core::limits::DURATION;
use pitot_core::text::Template;
use pitot_core::time::{self, Time};

use super::Field;
use crate::limits::MIN_POKE_INTERVAL;
use crate::report::{Fault, quote};

impl Field<'_> {
    /// A duration that may be zero.
    pub fn delay(self) -> Option<Duration> {
        self.check(parse_duration(self.node.text().or_else(|| self.expected("a duration"))?))
    }

    pub fn duration(self) -> Option<Duration> {
        match self.delay()? {
            Duration::ZERO => self.fail(format!("{} must be longer than zero", self.name())),
            duration => Some(duration),
        }
    }

    pub fn poke_interval(self) -> Option<Duration> {
        match self.delay()? {
            interval if interval >= MIN_POKE_INTERVAL => Some(interval),
            _ => self.expected(&format!("at least {}", time::show_duration(MIN_POKE_INTERVAL))),
        }
    }

    pub fn signed_microseconds(self) -> Option<i64> {
        let text = self.node.text().or_else(|| self.expected("a duration"))?.trim();
        let (sign, magnitude) = text.strip_prefix('-').map_or((1, text.trim_start_matches('+')), |rest| (-1, rest));
        self.check(parse_duration(magnitude)).map(|duration| sign * duration.as_micros() as i64)
    }

    pub fn instant(self) -> Option<Time> {
        self.check(time::parse(self.written()?, self.zone).map_err(|error| error.to_string()))
    }

    /// A template that gives an instant. One that is written out is checked.
    pub fn instant_template(self) -> Option<Template> {
        self.template().filter(|template| !template.is_plain() || self.instant().is_some())
    }

    /// As `instant_template`, or a duration, which gets the one spelling that every reader of durations knows.
    pub fn instant_or_age(self) -> Option<Template> {
        let template = self.template()?;
        if !template.is_plain() || time::parse(&template.0, self.zone).is_ok() {
            return Some(template);
        }
        let neither = |_| self.mismatch("an instant or a duration").help("write it as 2026-01-31 06:30, or as 26h");
        self.check(parse_duration(&template.0).map_err(neither)).map(|age| Template(time::show_duration(age)))
    }

    /// As `instant_template`, or a time of day, which is spelled `06:30` or `06:30:15`.
    pub fn instant_or_clock(self) -> Option<Template> {
        let template = self.template()?;
        if !template.is_plain() || time::parse(&template.0, self.zone).is_ok() {
            return Some(template);
        }
        let clock = self.parsed("a time of day such as 06:30, or an instant", parse_clock)?.to_string();
        Some(clock.strip_suffix(":00").unwrap_or(&clock).into())
    }

    pub fn clock(self) -> Option<NaiveTime> {
        self.parsed("a time of day such as 06:30", parse_clock)
    }

    pub fn weekdays(self) -> Option<Vec<Weekday>> {
        self.at_least_one(|day| day.parsed("a day such as `mon` or `monday`", |text| text.parse().ok()))
    }

    pub fn time_zone(self) -> Option<Tz> {
        let text = self.written()?.trim();
        let zones = || TZ_VARIANTS.iter().copied();
        text.parse().ok().or_else(|| zones().find(|zone| zone.name().eq_ignore_ascii_case(text))).or_else(|| {
            let is_city = |name: &&str| name.rsplit('/').next().is_some_and(|city| city.eq_ignore_ascii_case(text));
            let names = || zones().map(Tz::name);
            let nearest = names().find(is_city).or_else(|| self.reader.speller.nearest(text, names()));
            let fault = Fault::new(format!("unknown time zone {}", quote(text)));
            self.fail(fault.help("use an IANA name, such as Europe/Berlin").meant(nearest))
        })
    }
}

fn parse_clock(text: &str) -> Option<NaiveTime> {
    ["%H:%M", "%H:%M:%S", "%I:%M %p"].iter().find_map(|format| NaiveTime::parse_from_str(text.trim(), format).ok())
}

fn parse_duration(text: &str) -> Result<Duration, Fault> {
    let text = text.trim();
    let is_ambiguous = |unit: &str| {
        unit == "M" || matches!(unit.to_ascii_lowercase().trim_end_matches('s'), "mo" | "month" | "y" | "yr" | "year")
    };
    if text.split(|character: char| !character.is_alphabetic()).any(is_ambiguous) {
        let help = "write minutes as `5m`, and months or years in days, as `30d`";
        return Err(Fault::new(format!("the duration {} is ambiguous", quote(text))).help(help));
    }
    let too_long = || Fault::new(format!("the duration {} is longer than 100 years", quote(text)));
    let unreadable =
        || Fault::new(format!("{} is not a duration", quote(text))).help("write it as 500ms, 30s, 5m, 1h30m or 7d");
    // humantime panics on some sums close to 2^64 seconds, which take a long number or many terms.
    if text.len() > 64 {
        return Err(unreadable());
    }
    if text
        .split(char::is_alphabetic)
        .any(|term| term.bytes().take_while(|byte| *byte != b'.').filter(u8::is_ascii_digit).count() > 12)
    {
        return Err(too_long());
    }
    let is_bare_number = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    match humantime::parse_duration(&if is_bare_number { format!("{text}s") } else { text.to_lowercase() }) {
        Ok(duration) if duration <= DURATION => Ok(duration),
        Ok(_) => Err(too_long()),
        Err(_) => Err(unreadable()),
    }
}
