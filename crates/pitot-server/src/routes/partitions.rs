//! Shows a dataset's partitions as a calendar.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use axum::Json;
use pitot_client::api::{CalendarDay, CalendarHour, PartitionCalendar};
use pitot_model::partition::{day_of, hour_of};
use pitot_model::rollup::{Hour, Period, PeriodKind, Span};
use pitot_model::time::{Time, Zone, earlier, later};
use schemars::JsonSchema;
use serde::Deserialize;

use super::State;
use crate::extract::Query;
use crate::problem::{Answer, Problem};

/// The month that is shown unasked is sought among this many of the newest events.
const NEWEST_EVENTS: usize = 100;
const MOST_PARTITIONS: usize = 5_000;
/// The date that an hour is written with is less than this far from the hour itself, whatever its offset.
const MARGIN: Duration = Duration::from_secs(2 * 86_400);

#[derive(Deserialize, JsonSchema)]
pub struct Wanted {
    dataset: String,
    /// Such as `2026-01`. Unless given, it is the month of the newest event that names a day or an hour.
    month: Option<String>,
    /// The zone in which days begin and end, such as `Europe/Berlin`. It is UTC unless given.
    timezone: Option<String>,
}

pub async fn calendar(server: State, Query(wanted): Query<Wanted>) -> Answer<PartitionCalendar> {
    let dataset = wanted.dataset.trim();
    let zone = wanted.timezone.map_or(Ok(Zone::UTC), Zone::try_from);
    let zone = zone.map_err(|error| Problem::invalid(format!("timezone: {error}")))?;
    let month = match wanted.month {
        Some(name) => Some(month_named(&name, zone)?),
        None => {
            let newest = server.store.newest_partitions(dataset, NEWEST_EVENTS).await?;
            newest.iter().find_map(|name| month_around(name, zone))
        }
    };
    let Some(month) = month else { return Ok(Json(PartitionCalendar::default())) };
    let range = day_of(earlier(month.interval.start, MARGIN))..day_of(later(month.interval.end, MARGIN));
    let partitions = server.store.partitions_in(dataset, range, MOST_PARTITIONS).await?;
    let truncated = partitions.len() == MOST_PARTITIONS;
    let arrivals = Arrivals::of(partitions, zone);
    let days = month.days().iter().map(|day| arrivals.on(day)).collect();
    Ok(Json(PartitionCalendar { month: Some(month.to_string()), days, truncated }))
}

fn month_named(name: &str, zone: Zone) -> Result<Period, Problem> {
    match Span::read(name, zone) {
        Some(Span::Period(month)) if month.kind == PeriodKind::Month => Ok(month),
        _ => Err(Problem::invalid(format!("month: {name:?} is not a month; write it as 2026-01"))),
    }
}

/// Returns the month of a partition that names a day or an hour.
fn month_around(partition: &str, zone: Zone) -> Option<Period> {
    match Span::read(partition, zone)? {
        Span::Hour(hour) => Some(Period::of_hour(PeriodKind::Month, hour, zone)),
        Span::Period(day) if day.kind == PeriodKind::Day => {
            Some(Period::of_day(PeriodKind::Month, day.first_day, zone))
        }
        Span::Period(_) => None,
    }
}

/// The days and hours that some partitions name.
#[derive(Default)]
struct Arrivals {
    /// When each day begins.
    days: BTreeSet<Time>,
    /// Each hour, with a partition that names it.
    hours: BTreeMap<Hour, String>,
}

impl Arrivals {
    fn of(partitions: Vec<String>, zone: Zone) -> Self {
        let mut arrivals = Self::default();
        for partition in partitions {
            match Span::read(&partition, zone) {
                Some(Span::Hour(hour)) => _ = arrivals.hours.insert(hour, partition),
                Some(Span::Period(day)) if day.kind == PeriodKind::Day => _ = arrivals.days.insert(day.interval.start),
                Some(Span::Period(_)) | None => {}
            }
        }
        arrivals
    }

    fn on(&self, day: &Period) -> CalendarDay {
        let view = |hour: Hour| {
            let stored = self.hours.get(&hour);
            let partition = stored.cloned().unwrap_or_else(|| hour_of(hour.start()));
            CalendarHour { partition, start: hour.start(), arrived: stored.is_some() }
        };
        let has_hours = day.hours().each().any(|hour| self.hours.contains_key(&hour));
        CalendarDay {
            day: day.to_string(),
            end: day.interval.end,
            arrived: self.days.contains(&day.interval.start),
            hours: if has_hours { day.hours().each().map(view).collect() } else { Vec::new() },
        }
    }
}
