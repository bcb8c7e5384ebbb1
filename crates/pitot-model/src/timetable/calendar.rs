//! The days that the day of month and day of week fields select together.

use chrono::{Datelike, NaiveDate};

use super::ScheduleError;
use super::field::{DAY, Set, WEEKDAY, number};

const SUNDAY: u32 = 0;
const SATURDAY: u32 = 6;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Days {
    of_month: OfMonth,
    of_week: OfWeek,
}

/// Only a plain `*` or `?` is `Any`. `*/2` and `1-31` count as restrictions, in both fields.
#[derive(Clone, Debug, PartialEq, Eq)]
enum OfMonth {
    Any,
    Listed {
        days: Set,
        last: bool,
    },
    /// `15W`: the Monday to Friday nearest to that day, within its month.
    WorkdayNear(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum OfWeek {
    Any,
    Listed(Set),
    /// `1#2` and `L5`. The members of `nth` are `7 * week + weekday`, where the first week is 0.
    Counted {
        nth: Set,
        last: Set,
    },
}

struct Month {
    length: u32,
    first_weekday: u32,
}

impl Days {
    pub fn new(of_month: &str, of_week: &str) -> Result<Self, ScheduleError> {
        Ok(Self { of_month: OfMonth::new(of_month)?, of_week: OfWeek::new(of_week)? })
    }

    /// The selected days of one month.
    pub fn within(&self, year: i32, month: u32) -> Set {
        let Some(first) = NaiveDate::from_ymd_opt(year, month, 1) else { return Set::default() };
        let month =
            Month { length: first.num_days_in_month().into(), first_weekday: first.weekday().num_days_from_sunday() };
        // Two plain lists are alternatives. With `W`, `#` or `L5`, both fields must hold.
        let either = matches!((&self.of_month, &self.of_week), (OfMonth::Listed { .. }, OfWeek::Listed(_)));
        let selected = |day: &u32| {
            let by_month = self.of_month.selects(*day, &month);
            let by_week = self.of_week.selects(*day, &month);
            if either { by_month || by_week } else { by_month && by_week }
        };
        (1..=month.length).filter(selected).collect()
    }
}

impl OfMonth {
    fn new(text: &str) -> Result<Self, ScheduleError> {
        if text == "?" {
            return Ok(Self::Any);
        }
        if let Some(day) = text.strip_suffix('w').or(text.strip_prefix('w')).filter(|day| number(day).is_some()) {
            return DAY.value(day).map(Self::WorkdayNear);
        }
        let mut days = Set::default();
        let mut last = false;
        for item in text.split(',') {
            match item {
                "l" => last = true,
                _ => days.add(DAY.item(item)?),
            }
        }
        Ok(if lists_a_star(text) { Self::Any } else { Self::Listed { days, last } })
    }

    fn selects(&self, day: u32, month: &Month) -> bool {
        match self {
            Self::Any => true,
            Self::Listed { days, last } => days.contains(day) || (*last && day == month.length),
            Self::WorkdayNear(target) => day == month.workday_near(month.length.min(*target)),
        }
    }
}

impl OfWeek {
    fn new(text: &str) -> Result<Self, ScheduleError> {
        if text == "?" {
            return Ok(Self::Any);
        }
        if !text.split(',').any(|item| item.contains('#') || item.starts_with('l')) {
            return WEEKDAY.list(text).map(|days| if lists_a_star(text) { Self::Any } else { Self::Listed(days) });
        }
        let mut nth = Set::default();
        let mut last = Set::default();
        for item in text.split(',') {
            if let Some((weekdays, count)) = item.split_once('#') {
                let bad_count = || WEEKDAY.error(format!("{count:?} is not valid after #; write 1 to 5"));
                let count = number(count).filter(|count| (1..=5).contains(count)).ok_or_else(bad_count)?;
                let weekdays = WEEKDAY.item(weekdays)?;
                nth.add((0..7).filter(|day| weekdays.contains(*day)).map(|day| 7 * (count - 1) + day).collect());
            } else if let Some(weekday) = item.strip_prefix('l') {
                last.add(Set::from_iter([WEEKDAY.value(weekday)?]));
            } else {
                return Err(WEEKDAY.error(format!("{item:?} cannot be listed beside days with # or L; use one kind")));
            }
        }
        Ok(Self::Counted { nth, last })
    }

    fn selects(&self, day: u32, month: &Month) -> bool {
        let weekday = month.weekday(day);
        match self {
            Self::Any => true,
            Self::Listed(weekdays) => weekdays.contains(weekday),
            Self::Counted { nth, last } => {
                nth.contains((day - 1) / 7 * 7 + weekday) || (last.contains(weekday) && day + 7 > month.length)
            }
        }
    }
}

impl Month {
    fn weekday(&self, day: u32) -> u32 {
        (self.first_weekday + day - 1) % 7
    }

    fn workday_near(&self, day: u32) -> u32 {
        match self.weekday(day) {
            SATURDAY if day == 1 => day + 2,
            SATURDAY => day - 1,
            SUNDAY if day == self.length => day - 2,
            SUNDAY => day + 1,
            _ => day,
        }
    }
}

fn lists_a_star(text: &str) -> bool {
    text.split(',').any(|item| item == "*")
}
