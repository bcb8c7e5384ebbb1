//! A dataset's partitions, as a calendar.

use pitot_model::time::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The days and hours of one month for which a dataset has an event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PartitionCalendar {
    /// Such as `2026-01`. Null if none was asked for, and none of the dataset's 100 newest events names a day or an hour.
    pub month: Option<String>,
    /// Every day of that month, in order.
    pub days: Vec<CalendarDay>,
    /// Whether the month has more partitions than one answer reads, so that later ones are wrongly shown as absent.
    pub truncated: bool,
}

/// One day of a calendar.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CalendarDay {
    /// Such as `2026-01-31`.
    pub day: String,
    /// When the day ends in the calendar's time zone.
    pub end: Time,
    /// Whether an event has the day itself as its partition.
    pub arrived: bool,
    /// The 23 to 25 hours that begin on the day. It is empty if no event names any of them.
    pub hours: Vec<CalendarHour>,
}

/// One hour of a calendar.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CalendarHour {
    /// The partition that finds the hour's events. For an hour that has not arrived, it is in UTC.
    pub partition: String,
    /// When the hour begins.
    pub start: Time,
    /// Whether an event has the hour as its partition.
    pub arrived: bool,
}
