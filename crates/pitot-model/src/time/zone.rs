//! The time zone of a DAG.

use std::fmt;

use chrono::{FixedOffset, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeZone};
use chrono_tz::{Tz, TzOffset};
use serde::{Deserialize, Serialize};

/// A time zone. It is stored as its name, or as an offset such as `+05:30`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Zone {
    /// A zone of the IANA database.
    Named(Tz),
    /// An offset from UTC that never changes, which an Airflow file may give.
    Fixed(FixedOffset),
}

/// Text that names no time zone.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a time zone; give an IANA name such as Europe/Berlin, or an offset in whole minutes")]
pub struct BadZone(String);

/// The offset that a [`Zone`] has at one instant.
#[derive(Clone, Copy, Debug)]
pub enum ZoneOffset {
    /// It is shown as an abbreviation, such as `CEST`.
    Named(TzOffset),
    /// It is shown as hours and minutes.
    Fixed(FixedOffset),
}

impl Zone {
    /// The zone of a DAG that names none.
    pub const UTC: Self = Self::Named(Tz::UTC);
}

impl From<Tz> for Zone {
    fn from(zone: Tz) -> Self {
        Self::Named(zone)
    }
}

impl TryFrom<String> for Zone {
    type Error = BadZone;

    fn try_from(text: String) -> Result<Self, BadZone> {
        if let Ok(named) = text.parse::<Tz>() {
            return Ok(Self::Named(named));
        }
        // The parser of offsets ignores whatever follows the minutes.
        let fixed = text.parse::<FixedOffset>().ok().filter(|offset| offset.to_string() == text);
        fixed.map(Self::Fixed).ok_or(BadZone(text))
    }
}

impl From<Zone> for String {
    fn from(zone: Zone) -> Self {
        zone.to_string()
    }
}

impl fmt::Display for Zone {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(zone) => out.write_str(zone.name()),
            Self::Fixed(offset) => write!(out, "{offset}"),
        }
    }
}

impl TimeZone for Zone {
    type Offset = ZoneOffset;

    fn from_offset(offset: &ZoneOffset) -> Self {
        match offset {
            ZoneOffset::Named(offset) => Self::Named(Tz::from_offset(offset)),
            ZoneOffset::Fixed(offset) => Self::Fixed(*offset),
        }
    }

    fn offset_from_local_date(&self, local: &NaiveDate) -> MappedLocalTime<ZoneOffset> {
        self.offset_from_local_datetime(&local.and_time(NaiveTime::MIN))
    }

    fn offset_from_local_datetime(&self, local: &NaiveDateTime) -> MappedLocalTime<ZoneOffset> {
        match self {
            Self::Named(zone) => zone.offset_from_local_datetime(local).map(ZoneOffset::Named),
            Self::Fixed(offset) => MappedLocalTime::Single(ZoneOffset::Fixed(*offset)),
        }
    }

    fn offset_from_utc_date(&self, utc: &NaiveDate) -> ZoneOffset {
        self.offset_from_utc_datetime(&utc.and_time(NaiveTime::MIN))
    }

    fn offset_from_utc_datetime(&self, utc: &NaiveDateTime) -> ZoneOffset {
        match self {
            Self::Named(zone) => ZoneOffset::Named(zone.offset_from_utc_datetime(utc)),
            Self::Fixed(offset) => ZoneOffset::Fixed(*offset),
        }
    }
}

impl Offset for ZoneOffset {
    fn fix(&self) -> FixedOffset {
        match self {
            Self::Named(offset) => offset.fix(),
            Self::Fixed(offset) => *offset,
        }
    }
}

impl fmt::Display for ZoneOffset {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(offset) => write!(out, "{offset}"),
            Self::Fixed(offset) => write!(out, "{offset}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::{parse, show};

    #[test]
    fn a_zone_is_a_name_or_an_offset_and_is_stored_as_written() {
        for (name, midnight) in [
            ("Asia/Tokyo", "2025-12-31T15:00:00Z"),
            ("+05:30", "2025-12-31T18:30:00Z"),
            ("-03:30", "2026-01-01T03:30:00Z"),
        ] {
            let zone = Zone::try_from(name.to_owned()).unwrap();
            assert_eq!(show(parse("2026-01-01", zone).unwrap()), midnight);
            assert_eq!(serde_json::to_value(zone).unwrap(), name);
        }
        assert!(Zone::try_from("+05:30:15".to_owned()).is_err());
    }
}
