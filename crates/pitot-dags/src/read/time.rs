//! Reads durations, dates, times of day and time zones.

use std::time::Duration;

use chrono::{NaiveTime, Weekday};
use chrono_tz::{TZ_VARIANTS, Tz};
use pitot_model::text::Template;
use pitot_model::time::{self, BadDuration, Time};

use super::Field;
use crate::limits::MIN_POKE_INTERVAL;
use crate::report::{Diagnostic, quote};

impl Field<'_> {
    /// Reads a duration that may be zero.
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

    /// Reads a template that renders to an instant. An instant that is written out is checked now.
    pub fn instant_template(self) -> Option<Template> {
        self.template().filter(|template| !template.is_plain() || self.instant().is_some())
    }

    /// Reads an instant as `instant_template` does, or a duration. A duration is rewritten in the one spelling that
    /// every reader of durations knows.
    pub fn instant_or_age(self) -> Option<Template> {
        let template = self.template()?;
        if !template.is_plain() || time::parse(&template.0, self.zone).is_ok() {
            return Some(template);
        }
        let neither = |_| self.mismatch("an instant or a duration").help("write it as 2026-01-31 06:30, or as 26h");
        self.check(parse_duration(&template.0).map_err(neither)).map(|age| Template(time::show_duration(age)))
    }

    /// Reads an instant as `instant_template` does, or a time of day, which is rewritten as `06:30` or `06:30:15`.
    pub fn instant_or_clock(self) -> Option<Template> {
        let template = self.template()?;
        if !template.is_plain() || time::parse(&template.0, self.zone).is_ok() {
            return Some(template);
        }
        let clock = self.parsed("a time of day such as 06:30, or an instant", time::parse_time_of_day)?.to_string();
        Some(clock.strip_suffix(":00").unwrap_or(&clock).into())
    }

    pub fn clock(self) -> Option<NaiveTime> {
        self.parsed("a time of day such as 06:30", time::parse_time_of_day)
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
            let diagnostic = Diagnostic::new(format!("unknown time zone {}", quote(text)));
            self.fail(diagnostic.help("use an IANA name, such as Europe/Berlin").suggest(nearest))
        })
    }
}

fn parse_duration(text: &str) -> Result<Duration, Diagnostic> {
    let shown = quote(text.trim());
    time::parse_duration(text).map_err(|error| match error {
        BadDuration::Ambiguous => Diagnostic::new(format!("the duration {shown} is ambiguous"))
            .help("write minutes as `5m`, and months or years in days, as `30d`"),
        BadDuration::TooLong => Diagnostic::new(format!("the duration {shown} is longer than 100 years")),
        BadDuration::Unreadable => Diagnostic::new(format!("{shown} is not a duration")).help(error.to_string()),
    })
}
