//! Compares the runs of a rollup with those of an oracle, which shares no code with the engine or the model.
//! The oracle asks the zone for the date of each single hour, and keeps every hour that has come in a plain set.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{FixedOffset, NaiveDate, SecondsFormat, TimeDelta};
use chrono_tz::Tz;
use fastrand::Rng;
use pitot_model::rollup::{PeriodKind, Rollup};

use super::chaos;
use super::generate::{one_in, pick};
use super::properties::for_each_seed;
use crate::tests::*;

/// Days on which clocks change, by an hour or by half of one, at midnight or later. The last two end a year.
const ODD_DAYS: [(Tz, &str); 10] = [
    (Tz::Europe__Berlin, "2025-03-30"),
    (Tz::Europe__Berlin, "2025-10-26"),
    (Tz::America__Havana, "2025-03-09"),
    (Tz::America__Havana, "2025-11-02"),
    (Tz::America__Santiago, "2025-04-05"),
    (Tz::America__Santiago, "2025-09-07"),
    (Tz::Australia__Lord_Howe, "2025-04-06"),
    (Tz::Australia__Lord_Howe, "2025-10-05"),
    (Tz::Asia__Kolkata, "2025-12-31"),
    (Tz::UTC, "2024-12-31"),
];
const PERIODS: [(PeriodKind, &str); 4] = [
    (PeriodKind::Day, "%Y-%m-%d"),
    (PeriodKind::Day, "%Y-%m-%d"),
    (PeriodKind::Week, "%G-W%V"),
    (PeriodKind::Month, "%Y-%m"),
];
const CUTOFF: Duration = minutes(1);

/// The days of each period, each with the hours that begin on it.
type Calendar = BTreeMap<String, BTreeMap<NaiveDate, Vec<Time>>>;

/// An event, with what its generator knows of it.
#[derive(Clone)]
struct Sent {
    dataset: &'static str,
    partition: String,
    /// It is `None` for a partition that is no time.
    period: Option<String>,
    hours: Vec<Time>,
}

/// A period's events that no run has claimed.
struct Waiting {
    period: String,
    since: Time,
    events: Vec<EventSeq>,
}

#[derive(Default)]
struct Oracle {
    calendar: Calendar,
    datasets: Vec<&'static str>,
    has_cutoff: bool,
    arrived: BTreeSet<(&'static str, Time)>,
    /// The period that has waited longest comes first.
    waiting: Vec<Waiting>,
    /// The period and the events of each run, and whether the cut-off made it.
    runs: Vec<(String, Vec<EventSeq>, bool)>,
    dropped: Vec<EventSeq>,
}

impl Oracle {
    /// All periods lie before the world's start, so a cut-off counts from a period's first waiting event.
    fn pass_time(&mut self, now: Time) {
        while self.has_cutoff && self.waiting.first().is_some_and(|first| first.since + CUTOFF <= now) {
            let Waiting { period, events, .. } = self.waiting.remove(0);
            self.runs.push((period, events, true));
        }
    }

    fn take(&mut self, seq: EventSeq, sent: &Sent, now: Time) {
        self.pass_time(now);
        let Some(period) = &sent.period else { return self.dropped.push(seq) };
        self.arrived.extend(sent.hours.iter().map(|hour| (sent.dataset, *hour)));
        if self.waiting.iter().all(|waiting| waiting.period != *period) {
            self.waiting.push(Waiting { period: period.clone(), since: now, events: Vec::new() });
        }
        let index = self.waiting.iter().position(|waiting| waiting.period == *period).unwrap();
        self.waiting[index].events.push(seq);
        let has_come = |hour: &Time| self.datasets.iter().all(|dataset| self.arrived.contains(&(*dataset, *hour)));
        if self.calendar[period].values().flatten().all(has_come) {
            let Waiting { period, events, .. } = self.waiting.remove(index);
            self.runs.push((period, events, false));
        }
    }
}

/// Returns the periods of `day` and of the day after it.
fn calendar(zone: Tz, day: &str, format: &str) -> Calendar {
    let midnight = at(day);
    let mut days = BTreeMap::<NaiveDate, Vec<Time>>::new();
    for hour in (-33 * 24..34 * 24).map(|count| midnight + TimeDelta::hours(count)) {
        days.entry(hour.with_timezone(&zone).date_naive()).or_default().push(hour);
    }
    let wanted = [midnight, midnight + TimeDelta::days(1)].map(|time| time.format(format).to_string());
    let mut calendar = Calendar::new();
    for (date, hours) in days {
        let period = date.format(format).to_string();
        if wanted.contains(&period) {
            calendar.entry(period).or_default().insert(date, hours);
        }
    }
    calendar
}

fn spell(rng: &mut Rng, hour: Time) -> String {
    let with_offset = |time: Time, minutes: i32| {
        time.with_timezone(&FixedOffset::east_opt(60 * minutes).unwrap()).to_rfc3339_opts(SecondsFormat::Secs, false)
    };
    match rng.u8(..5) {
        0 => hour.format("%Y/%m/%d/%H").to_string(),
        1 => with_offset(hour, pick(rng, &[120, -240])),
        2 => with_offset(hour - TimeDelta::minutes(30), 330),
        _ => hour.format("%Y-%m-%dT%H").to_string(),
    }
}

/// Returns events for the whole calendar in any order. A few are left out, a few come again, and one is no time.
fn events(rng: &mut Rng, calendar: &Calendar, datasets: &[&'static str]) -> Vec<Sent> {
    let days = calendar.values().map(BTreeMap::len).sum::<usize>() as u32;
    let mut events = Vec::new();
    for (period, dates) in calendar {
        for (date, hours) in dates {
            for &dataset in datasets {
                let event = |partition, hours| Sent { dataset, partition, period: Some(period.clone()), hours };
                if one_in(rng, days) || (hours.len() != 24 && dataset == datasets[0]) {
                    events.extend(hours.iter().map(|&hour| event(spell(rng, hour), vec![hour])));
                } else {
                    events.push(event(date.to_string(), hours.clone()));
                }
            }
        }
    }
    rng.shuffle(&mut events);
    events.truncate(events.len() - rng.usize(..2));
    events.push(Sent { dataset: datasets[0], partition: "eu".into(), period: None, hours: Vec::new() });
    for _ in 0..6 {
        let repeat = pick(rng, &events);
        let position = if rng.bool() { events.len() } else { rng.usize(..events.len()) };
        events.insert(position, repeat);
    }
    events
}

#[test]
fn a_rollup_makes_the_runs_that_counting_single_hours_gives() {
    for_each_seed(30, |mut rng| {
        let (zone, day) = pick(&mut rng, &ODD_DAYS);
        let (period, format) = pick(&mut rng, &PERIODS);
        let datasets = if rng.bool() { vec!["a"] } else { vec!["a", "b"] };
        let then = pick(&mut rng, &[AtCutoff::Run, AtCutoff::Fail, AtCutoff::Skip]);
        let cutoff = rng.bool().then_some(Cutoff { after: CUTOFF, then });
        let rollup = Some(Rollup { period, timezone: zone.into(), cutoff, airflow_keys: None });
        let mut world = World::new([Dag { triggered_by: on(&datasets.join(" & ")), rollup, ..dag("d", [empty("t")]) }]);
        let calendar = calendar(zone, day, format);
        let events = events(&mut rng, &calendar, &datasets);
        let mut oracle = Oracle { calendar, datasets, has_cutoff: cutoff.is_some(), ..Oracle::default() };

        let rarity = pick(&mut rng, &[2, 6, 100]);
        for (seq, sent) in (1..).zip(&events) {
            world.now += seconds(if one_in(&mut rng, 20) { 30 } else { 0 });
            while one_in(&mut rng, rarity) {
                world.events_per_read = rng.usize(1..9);
                if one_in(&mut rng, 4) {
                    chaos::crash(&mut rng, &mut world);
                } else {
                    world.turn();
                }
            }
            chaos::publish_unreliably(&mut rng, &mut world, &format!("{}@{}", sent.dataset, sent.partition));
            oracle.take(seq, sent, world.now);
        }
        world.settle();
        world.advance(CUTOFF);
        oracle.pass_time(world.now);

        world.assert_idle();
        let describe = |(run, claims): (&Run, Vec<EventSeq>)| {
            (run.partition.as_deref().unwrap().to_owned(), claims, run.detail.note.is_some())
        };
        assert_eq!(Vec::from_iter(world.store.runs_of("d").zip(world.claims("d")).map(describe)), oracle.runs);
        assert_eq!(world.dropped("d", ""), oracle.dropped);
        assert_eq!(world.pending("d").len(), oracle.waiting.iter().map(|waiting| waiting.events.len()).sum::<usize>());
    });
}
