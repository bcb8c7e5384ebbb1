//! Whole days from hours, and whole weeks and months from days or hours.
//!
//! Each event covers some hours: one, or all those of a day, week or month. A period is whole when the events of every
//! input cover all its hours. So no DAG has to say whether an input comes by the hour or by the day.

mod airflow_keys;
mod hours;
mod missing;
mod period;
#[cfg(test)]
mod tests;

pub use airflow_keys::AirflowKeys;
pub use hours::{ClaimedHours, Hour, Hours};
pub use missing::Missing;
pub use period::{Period, PeriodKind, Span};
use serde::{Deserialize, Serialize};

use crate::DatasetName;
use crate::definition::Cutoff;
use crate::time::Zone;

/// Says that a DAG runs once for each whole day, week or month of its inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rollup {
    /// What one run is for.
    pub period: PeriodKind,
    /// The zone in which a period begins and ends.
    pub timezone: Zone,
    /// When to stop waiting for the rest of a period. It counts from the period's end, or from the first of its
    /// pending events if that came later.
    pub cutoff: Option<Cutoff>,
    /// Set for an Airflow file, whose partitions follow the formats of its mapper.
    pub airflow_keys: Option<AirflowKeys>,
}

/// The place of one event in a rollup.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    /// The period whose run will claim the event.
    pub period: Period,
    /// The hours of that period that the event covers. Under Airflow's rules there may be none.
    pub hours: Hours,
}

/// Why an event has no place in a rollup. The text is stored with the dropped event.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Misfit {
    /// The event has no partition.
    #[error("it has no partition, so it is no part of a {0} (rollup)")]
    NoPartition(PeriodKind),
    /// The partition is free text.
    #[error("its partition names no hour or day, so it is no part of a {0} (rollup)")]
    NoTime(PeriodKind),
    /// The partition is a week or a month, and the DAG's period is another.
    #[error("its partition is a {0}, which is no part of a {1} (rollup)")]
    OtherPeriod(PeriodKind, PeriodKind),
    /// The partition is not written as the mapper of an Airflow file demands.
    #[error("its partition does not fit the format {0} of the DAG's partition mapper")]
    OtherFormat(String),
}

impl Rollup {
    /// Works out the period to which an event belongs, and the hours that it covers.
    pub fn part(&self, dataset: &DatasetName, partition: Option<&str>) -> Result<Part, Misfit> {
        let partition = partition.ok_or(Misfit::NoPartition(self.period))?.trim();
        if let Some(keys) = &self.airflow_keys {
            return keys.part(self.period, dataset, partition);
        }
        match Span::read(partition, self.timezone).ok_or(Misfit::NoTime(self.period))? {
            Span::Hour(hour) => {
                Ok(Part { period: Period::of_hour(self.period, hour, self.timezone), hours: Hours::one(hour) })
            }
            Span::Period(named) if named.kind == PeriodKind::Day || named.kind == self.period => {
                Ok(Part { period: Period::of_day(self.period, named.first_day, self.timezone), hours: named.hours() })
            }
            Span::Period(named) => Err(Misfit::OtherPeriod(named.kind, self.period)),
        }
    }

    /// Returns the partition of the run for `period`.
    pub fn partition_of(&self, period: &Period) -> String {
        self.airflow_keys.as_ref().map_or_else(|| period.to_string(), |keys| keys.output_key(period))
    }

    /// Returns the period of which `partition` names the whole.
    pub fn period_named(&self, partition: &str) -> Option<Period> {
        if let Some(keys) = &self.airflow_keys {
            return keys.period_named(self.period, partition);
        }
        match Span::read(partition, self.timezone)? {
            Span::Period(period) if period.kind == self.period => Some(period),
            Span::Period(_) | Span::Hour(_) => None,
        }
    }

    /// Whether an hour still counts after a run has claimed it, so that one repeated hour starts a new run.
    /// Airflow waits for the whole period again.
    pub fn remembers_hours(&self) -> bool {
        self.airflow_keys.is_none()
    }
}
