//! Stretches of hours, and the record of those that a DAG's runs have claimed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::time::{Interval, Time};
use crate::{DatasetName, limits};

const SECONDS_PER_HOUR: i64 = 3_600;

/// A whole hour of UTC, counted from 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Hour(i64);

impl Hour {
    /// Returns the first hour that begins at `time` or later. In a zone such as +05:30, this gives each local hour one
    /// hour of UTC, which begins on the same local day.
    pub fn at_or_after(time: Time) -> Self {
        Self((time.timestamp() + SECONDS_PER_HOUR - 1).div_euclid(SECONDS_PER_HOUR))
    }

    /// Returns when the hour begins.
    pub fn start(self) -> Time {
        Time::from_timestamp(self.0 * SECONDS_PER_HOUR, 0).unwrap_or_default()
    }
}

/// Consecutive hours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hours {
    /// The first of them.
    pub start: Hour,
    /// The hour after the last.
    pub end: Hour,
}

impl Hours {
    /// Returns the stretch that has only this hour.
    pub fn one(hour: Hour) -> Self {
        Self { start: hour, end: Hour(hour.0 + 1) }
    }

    /// Returns the stretch of no length at `hour`. It sorts before every other stretch that begins there.
    pub fn none_at(hour: Hour) -> Self {
        Self { start: hour, end: hour }
    }

    /// Returns the hours that begin within `interval`.
    pub fn of(interval: Interval) -> Self {
        Self { start: Hour::at_or_after(interval.start), end: Hour::at_or_after(interval.end) }
    }

    /// Whether the stretch has no hour.
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    /// Returns each hour, in order.
    pub fn each(self) -> impl Iterator<Item = Hour> {
        (self.start.0..self.end.0).map(Hour)
    }

    /// Returns the range in which, in their own order, all stretches lie that begin within this one.
    pub fn starting_within(self) -> Range<Self> {
        Self::none_at(self.start)..Self::none_at(self.end)
    }

    pub(super) fn shared_with(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// Returns, in order, the stretches of these hours that none of `covered` has.
    pub(super) fn without(self, mut covered: Vec<Self>) -> Vec<Self> {
        covered.sort_unstable();
        let mut gaps = Vec::new();
        let mut next = self.start;
        for stretch in covered.into_iter().map(|stretch| stretch.shared_with(self)) {
            if stretch.is_empty() {
                continue;
            }
            if next < stretch.start {
                gaps.push(Self { start: next, end: stretch.start });
            }
            next = next.max(stretch.end);
        }
        if next < self.end {
            gaps.push(Self { start: next, end: self.end });
        }
        gaps
    }
}

/// The hours of each input that the runs of one DAG have claimed. It outlasts those runs and their events.
///
/// An input's stretches are in order, and neither overlap nor touch. So data without gaps takes one entry, however long.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ClaimedHours(BTreeMap<DatasetName, Vec<Hours>>);

impl ClaimedHours {
    /// Whether no hour is on record.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the hours that a run has claimed. It then forgets the datasets that are not among `inputs`, and the earliest
    /// stretches beyond [`limits::ROLLUP_STRETCHES`].
    pub fn add(&mut self, claimed: Vec<(DatasetName, Hours)>, inputs: &BTreeSet<DatasetName>) {
        for (dataset, hours) in claimed.into_iter().filter(|(_, hours)| !hours.is_empty()) {
            merge(self.0.entry(dataset).or_default(), hours);
        }
        self.0.retain(|dataset, _| inputs.contains(dataset));
        for stretches in self.0.values_mut() {
            let excess = stretches.len().saturating_sub(limits::ROLLUP_STRETCHES);
            stretches.drain(..excess);
        }
    }

    /// Returns the stretches of `dataset` that overlap or touch `hours`.
    pub(super) fn near(&self, dataset: &DatasetName, hours: Hours) -> &[Hours] {
        let stretches = self.0.get(dataset).map(Vec::as_slice).unwrap_or_default();
        &stretches[positions_near(stretches, hours)]
    }
}

/// Returns the positions of the ordered `stretches` that overlap or touch `hours`.
fn positions_near(stretches: &[Hours], hours: Hours) -> Range<usize> {
    let first = stretches.partition_point(|stretch| stretch.end < hours.start);
    first..stretches.partition_point(|stretch| stretch.start <= hours.end)
}

fn merge(stretches: &mut Vec<Hours>, hours: Hours) {
    let near = positions_near(stretches, hours);
    let first = near.start;
    let join = |all: Hours, one: Hours| Hours { start: all.start.min(one.start), end: all.end.max(one.end) };
    let merged = stretches.drain(near).fold(hours, join);
    stretches.insert(first, merged);
}
