//! Python's `strptime`, and the everyday part of dateutil's `parse`.

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{NaiveDate, NaiveTime, SubsecRound};

use super::{Moment, Zone};
use crate::python::{Result, excerpt, fail};

pub fn strptime(text: &str, format: &str) -> Result<Moment> {
    let in_chrono = format.replace(".%f", "%.f").replace("%f", "%6f").replace("%z", "%#z").replace("%b", "%B");
    let moment = read(&Parsed::new(), text, &in_chrono).filter(|(_, rest)| rest.is_empty());
    let mismatch = || fail(format!("{} does not match the format {}", excerpt(text), excerpt(format)));
    moment.and_then(|(parsed, _)| complete(parsed)).ok_or_else(mismatch)
}

pub fn parse(text: &str, day_first: bool) -> Result<Moment> {
    const YEAR_FIRST: [&str; 4] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d"];
    const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m-%d-%Y", "%m.%d.%Y"];
    const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d-%m-%Y", "%d.%m.%Y"];
    const WORDED: [&str; 6] = ["%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y", "%A, %d %B %Y", "%A, %B %d, %Y"];
    let numeric = if day_first { [DAY_FIRST, MONTH_FIRST] } else { [MONTH_FIRST, DAY_FIRST] };
    let mut formats = YEAR_FIRST.iter().chain(numeric.as_flattened()).chain(&WORDED);
    let moment = formats.find_map(|format| {
        let (date, rest) = read(&Parsed::new(), text.trim(), format)?;
        date.year().filter(|year| *year >= 1000)?;
        complete(if rest.is_empty() { date } else { with_clock(&date, rest.trim_start_matches(['T', ',', ' ']))? })
    });
    moment.ok_or_else(|| fail(format!("{} is not a date; write it as in 2026-01-31T06:30:00Z", excerpt(text))))
}

fn with_clock(date: &Parsed, text: &str) -> Option<Parsed> {
    ["%I:%M:%S %p", "%I:%M %p", "%I %p", "%H:%M:%S%.f", "%H:%M", "%H%M%S%.f", "%H%M", "%H"].iter().find_map(|format| {
        let (parsed, zone) = read(date, text, format)?;
        let zone = match zone.trim_start() {
            "" => return Some(parsed),
            "UTC" | "GMT" => "Z",
            zone => zone,
        };
        read(&parsed, zone, "%#z").filter(|(_, rest)| rest.is_empty()).map(|(parsed, _)| parsed)
    })
}

fn read<'a>(known: &Parsed, text: &'a str, format: &str) -> Option<(Parsed, &'a str)> {
    let mut parsed = known.clone();
    let rest = parse_and_remainder(&mut parsed, text, StrftimeItems::new(format)).ok()?;
    Some((parsed, rest))
}

/// Fills in what the text left out, as Python does.
fn complete(parsed: Parsed) -> Option<Moment> {
    let date = parsed.to_naive_date().ok().or_else(|| {
        let short_year = parsed.year_mod_100().map(|year| year + if year < 69 { 2000 } else { 1900 });
        let year = parsed.year().or(short_year).unwrap_or(1900);
        NaiveDate::from_ymd_opt(year, parsed.month().unwrap_or(1), parsed.day().unwrap_or(1))
    })?;
    let [half, hour, minute, second, nanos] =
        [parsed.hour_div_12(), parsed.hour_mod_12(), parsed.minute(), parsed.second(), parsed.nanosecond()]
            .map(Option::unwrap_or_default);
    let time = NaiveTime::from_hms_nano_opt(half * 12 + hour, minute, second, nanos)?.trunc_subsecs(6);
    let zone = parsed.offset().map(|offset| if offset == 0 { Zone::UTC } else { Zone::Fixed(offset) });
    Moment::new(date.and_time(time), zone, false).ok()
}
