//! Time zones.

use std::fmt;
use std::sync::Arc;

use chrono::{FixedOffset, MappedLocalTime, NaiveDateTime, Offset, TimeZone};
use chrono_tz::{OffsetComponents, Tz};
use minijinja::Value;
use minijinja::value::{Object, ObjectRepr};

use crate::python::args::Arg;
use crate::python::{Result, excerpt, fail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone {
    Named(Tz),
    /// A fixed offset, in seconds east of UTC.
    Fixed(i32),
}

impl Zone {
    pub const UTC: Self = Self::Named(Tz::UTC);

    /// Reads a zone, its IANA name, or an offset as `+02:00` or in hours.
    pub fn from_arg(arg: &Arg) -> Result<Self> {
        let Some(name) = arg.value()?.as_str() else {
            let hours = arg.number().ok().filter(|hours| hours.abs() < 24.0);
            let fixed = hours.map(|hours| Self::Fixed((hours * 3600.0) as i32));
            return arg.read("a time zone", |value| value.downcast_object_ref().copied().or(fixed));
        };
        let named = chrono_tz::TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
        let fixed = || name.parse::<FixedOffset>().ok().map(|offset| Self::Fixed(offset.local_minus_utc()));
        let unknown =
            || fail(format!("{} is not a time zone; write an IANA name such as Europe/Berlin", excerpt(name)));
        named.copied().map(Self::Named).or_else(fixed).ok_or_else(unknown)
    }

    pub fn offset_at(self, utc: NaiveDateTime) -> i32 {
        match self {
            Self::Named(zone) => zone.offset_from_utc_datetime(&utc).fix().local_minus_utc(),
            Self::Fixed(offset) => offset,
        }
    }

    /// Returns the offsets under which the zone's clocks show `local`: none in a gap, and two in a repeated hour.
    pub fn offsets_for(self, local: NaiveDateTime) -> MappedLocalTime<i32> {
        match self {
            Self::Named(zone) => zone.offset_from_local_datetime(&local).map(|offset| offset.fix().local_minus_utc()),
            Self::Fixed(offset) => MappedLocalTime::Single(offset),
        }
    }

    /// Returns the seconds by which summer time is ahead.
    pub fn summer_shift(self, utc: NaiveDateTime) -> i64 {
        match self {
            Self::Named(zone) => zone.offset_from_utc_datetime(&utc).dst_offset().num_seconds(),
            Self::Fixed(_) => 0,
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Named(zone) => zone.name().to_owned(),
            Self::Fixed(offset) => show_offset(offset, ":"),
        }
    }

    /// Returns the zone's abbreviation, such as `CEST`.
    pub fn abbreviation(self, utc: NaiveDateTime) -> String {
        match self {
            Self::Named(zone) => zone.offset_from_utc_datetime(&utc).to_string(),
            Self::Fixed(_) => self.name(),
        }
    }
}

impl From<pitot_model::time::Zone> for Zone {
    fn from(zone: pitot_model::time::Zone) -> Self {
        match zone {
            pitot_model::time::Zone::Named(zone) => Self::Named(zone),
            pitot_model::time::Zone::Fixed(offset) => Self::Fixed(offset.local_minus_utc()),
        }
    }
}

pub fn show_offset(seconds: i32, separator: &str) -> String {
    let sign = if seconds < 0 { '-' } else { '+' };
    let minutes = seconds.abs() / 60;
    format!("{sign}{:02}{separator}{:02}", minutes / 60, minutes % 60)
}

impl Object for Zone {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        matches!(key.as_str()?, "name" | "key").then(|| self.name().into())
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name())
    }
}
