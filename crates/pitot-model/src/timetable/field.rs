//! One field of a cron expression, in croniter's dialect.

use super::{Direction, ScheduleError};

/// A set of numbers below 64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Set(u64);

impl Set {
    pub fn contains(self, value: u32) -> bool {
        self.0 >> value & 1 == 1
    }

    pub fn len(self) -> u32 {
        self.0.count_ones()
    }

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    /// The members from `from` on, inclusive, nearest first.
    pub fn onward(self, from: u32, direction: Direction) -> impl Iterator<Item = u32> {
        let mut rest = match direction {
            Direction::Forward => self.0 & (u64::MAX << from),
            Direction::Backward => self.0 & (u64::MAX >> (63 - from)),
        };
        std::iter::from_fn(move || {
            let highest = rest.checked_ilog2()?;
            let nearest = direction.nearer(rest.trailing_zeros(), highest);
            rest ^= 1 << nearest;
            Some(nearest)
        })
    }
}

impl FromIterator<u32> for Set {
    fn from_iter<I: IntoIterator<Item = u32>>(values: I) -> Self {
        Self(values.into_iter().fold(0, |bits, value| bits | (1 << value)))
    }
}

pub(super) struct Field {
    name: &'static str,
    min: u32,
    max: u32,
    /// The names of the values from `min` on.
    names: &'static [&'static str],
    /// Another number for `min`.
    alias: Option<u32>,
    expected: &'static str,
}

pub(super) const SECOND: Field =
    Field { name: "second", min: 0, max: 59, names: &[], alias: None, expected: "0 to 59" };
pub(super) const MINUTE: Field =
    Field { name: "minute", min: 0, max: 59, names: &[], alias: None, expected: "0 to 59" };
pub(super) const HOUR: Field = Field { name: "hour", min: 0, max: 23, names: &[], alias: None, expected: "0 to 23" };
pub(super) const DAY: Field = Field {
    name: "day of month",
    min: 1,
    max: 31,
    names: &[],
    alias: None,
    expected: "1 to 31, or L for the last day",
};
pub(super) const MONTH: Field = Field {
    name: "month",
    min: 1,
    max: 12,
    names: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
    alias: None,
    expected: "1 to 12, or JAN to DEC",
};
pub(super) const WEEKDAY: Field = Field {
    name: "day of week",
    min: 0,
    max: 6,
    names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"],
    alias: Some(7),
    expected: "0 to 7, SUN to SAT, L5 for the last Friday or 1#2 for the second Monday",
};

impl Field {
    /// Reads items separated by commas.
    pub fn list(&self, text: &str) -> Result<Set, ScheduleError> {
        let mut values = Set::default();
        for item in text.split(',') {
            values.add(self.item(item)?);
        }
        Ok(values)
    }

    /// Reads `*`, a value or a range, each with an optional step.
    pub fn item(&self, text: &str) -> Result<Set, ScheduleError> {
        let (range, step) = match text.split_once('/') {
            Some((range, step)) => (range, Some(self.step(step)?)),
            None => (text, None),
        };
        let (first, last) = match range.split_once('-') {
            None if range == "*" => (self.min, self.max),
            None if step.is_some() => (self.value(range)?, self.max),
            None => self.value(range).map(|value| (value, value))?,
            Some((first, "l")) if self.name == DAY.name => (self.value(first)?, self.max),
            Some((first, last)) => match (self.value(first)?, self.value(last)?) {
                // Equal ends mean the whole cycle, which is what makes `0-7` every day of the week.
                (first, last) if first == last => (self.min, self.max),
                ends => ends,
            },
        };
        let cycle = self.max - self.min + 1;
        let unwrapped = first..=if last < first { last + cycle } else { last };
        Ok(unwrapped.step_by(step.unwrap_or(1)).map(|value| self.min + (value - self.min) % cycle).collect())
    }

    pub fn value(&self, text: &str) -> Result<u32, ScheduleError> {
        let named = || (self.min..).zip(self.names).find(|(_, name)| **name == text).map(|(value, _)| value);
        number(text)
            .map(|value| if self.alias == Some(value) { self.min } else { value })
            .or_else(named)
            .filter(|value| (self.min..=self.max).contains(value))
            .ok_or_else(|| self.error(format!("{text:?} is not valid; write {}", self.expected)))
    }

    fn step(&self, text: &str) -> Result<usize, ScheduleError> {
        let step = number(text).filter(|step| *step > 0).map(|step| step as usize);
        step.ok_or_else(|| self.error(format!("the step {text:?} is not valid; write a whole number from 1 up")))
    }

    pub fn error(&self, problem: impl Into<String>) -> ScheduleError {
        ScheduleError::Field { field: self.name, problem: problem.into() }
    }
}

pub(super) fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}
