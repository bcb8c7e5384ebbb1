//! Works out what a period still lacks, and names it.

use std::collections::BTreeSet;
use std::fmt;

use super::{ClaimedHours, Hours, Period, Rollup};
use crate::time::Time;
use crate::{DatasetName, partition};

/// How many gaps of one input are named.
const GAPS_NAMED: usize = 8;
/// A gap with more partitions than this is named by its first and its last.
const PARTITIONS_LISTED: usize = 3;

/// The hours of one period that have not come. It is shown as `2026-01-31T05, 2026-01-31T09 of clicks, and all of rates`.
pub struct Missing<'a> {
    rollup: &'a Rollup,
    period: Period,
    /// Each input that lacks something, with its gaps in order.
    gaps: Vec<(DatasetName, Vec<Hours>)>,
}

impl<'a> Missing<'a> {
    /// Compares a period with what has come. `pending` returns the hours that an input's pending events cover in it.
    pub fn of(
        rollup: &'a Rollup,
        period: Period,
        inputs: &BTreeSet<DatasetName>,
        claimed: &ClaimedHours,
        pending: impl Fn(&DatasetName) -> Vec<Hours>,
    ) -> Self {
        let hours = period.hours();
        let mut gaps = Vec::new();
        for dataset in inputs {
            let mut covered = pending(dataset);
            if rollup.remembers_hours() {
                covered.extend_from_slice(claimed.near(dataset, hours));
            }
            let own_gaps = hours.without(covered);
            if !own_gaps.is_empty() {
                gaps.push((dataset.clone(), own_gaps));
            }
        }
        Self { rollup, period, gaps }
    }

    /// Whether the period is whole.
    pub fn is_empty(&self) -> bool {
        self.gaps.is_empty()
    }

    /// Returns the first `limit` partitions that each input lacks, earliest first.
    pub fn first_partitions(&self, limit: usize) -> Vec<(DatasetName, String)> {
        let mut found = Vec::new();
        for (dataset, gaps) in &self.gaps {
            let partitions = gaps.iter().flat_map(|gap| self.partitions_of(*gap));
            found.extend(partitions.take(limit).map(|name| (dataset.clone(), name)));
        }
        found
    }

    /// Returns the fewest partitions that would fill a gap: the period itself, or else whole days and single hours.
    fn partitions_of(&self, gap: Hours) -> Vec<String> {
        if gap == self.period.hours() {
            return vec![self.rollup.partition_of(&self.period)];
        }
        let written = |start: Time, usual: String| match &self.rollup.airflow_keys {
            Some(keys) => keys.input_key(start),
            None => usual,
        };
        let mut names = Vec::new();
        for day in self.period.days() {
            let hours = day.hours().shared_with(gap);
            if hours == day.hours() {
                names.push(written(day.interval.start, day.to_string()));
            } else {
                names.extend(hours.each().map(|hour| written(hour.start(), partition::hour_of(hour.start()))));
            }
        }
        names
    }

    fn describe_gap(&self, gap: Hours) -> String {
        let names = self.partitions_of(gap);
        match names.as_slice() {
            [first, .., last] if names.len() > PARTITIONS_LISTED => format!("{first} to {last}"),
            few => few.join(", "),
        }
    }

    fn describe_input(&self, dataset: &DatasetName, gaps: &[Hours]) -> String {
        if gaps.first() == Some(&self.period.hours()) {
            return format!("all of {dataset}");
        }
        let named = Vec::from_iter(gaps.iter().take(GAPS_NAMED).map(|gap| self.describe_gap(*gap))).join(", ");
        let more = if gaps.len() > GAPS_NAMED { " and more" } else { "" };
        format!("{named}{more} of {dataset}")
    }
}

impl fmt::Display for Missing<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs = self.gaps.iter().map(|(dataset, gaps)| self.describe_input(dataset, gaps));
        out.write_str(&Vec::from_iter(inputs).join(", and "))
    }
}
