//! Properties of timetables, checked on random input.

use chrono::TimeDelta;
use fastrand::Rng;

use super::*;

const SCHEDULES: [&str; 12] = [
    "* * * * *",
    "*/30 0-3,23 * * *",
    "30 * * * *",
    "15 2 * * *",
    "0 0 13 * 5",
    "0 22-2 L * *",
    "0 0 * 2 1#5",
    "@weekly",
    "@quarterly",
    "90m",
    "1s500ms",
    "30d",
];

/// A timetable, and a time near one of its zone's clock changes that is often a scheduled time itself.
fn any_case(rng: &mut Rng) -> (Timetable, Time) {
    let changes = [
        (Tz::Europe__Berlin, "2025-03-30 01:00"),
        (Tz::America__New_York, "2025-11-02 06:00"),
        (Tz::Australia__Lord_Howe, "2025-10-04 15:30"),
        (Tz::Australia__Lord_Howe, "2025-04-05 15:00"),
    ];
    let (zone, change) = rng.choice(changes).unwrap();
    let semantics = rng.choice([Semantics::Interval, Semantics::Trigger]).unwrap();
    let table = timetable(rng.choice(SCHEDULES).unwrap(), zone, semantics);
    let [start, end, now] = [(); 3].map(|()| {
        let reach = rng.choice([4 * 3_600, 400 * 86_400]).unwrap() * 1_000_000;
        let time = at(change) + TimeDelta::microseconds(rng.i64(-reach..reach));
        if rng.bool() { table.after(time).unwrap() } else { time }
    });
    (Timetable { start: rng.bool().then_some(start), end: rng.bool().then_some(end), ..table }, now)
}

fn for_all(property: impl Fn(&Timetable, Time) -> bool) {
    let mut rng = Rng::with_seed(1);
    for (table, now) in (0..2_000).map(|_| any_case(&mut rng)) {
        assert!(property(&table, now), "{table:?} at {now}");
    }
}

#[test]
fn before_and_after_are_neighbours() {
    for_all(|table, now| {
        let before = table.before(now).unwrap();
        let after = table.after(now).unwrap();
        let next = table.after(before).unwrap();
        let adjacent = table.before(next) == Some(before) && table.after(table.before(after).unwrap()) == Some(after);
        before < now && now < after && (next == now || next == after) && adjacent
    });
}

#[test]
fn the_latest_due_tick_is_followed_by_the_next_one() {
    for_all(|table, now| {
        let next = table.next_after(now);
        let follows = match table.latest_due(now) {
            Some(due) => due.run_after <= now && table.next_after(due.run_after) == next,
            None => next == table.first(),
        };
        follows && next.is_none_or(|next| now < next.run_after && table.latest_due(next.run_after) == Some(next))
    });
}

#[test]
fn a_range_holds_the_ticks_that_stepping_finds() {
    for_all(|table, from| {
        let to = from + TimeDelta::days(40);
        let stepped = std::iter::successors(table.next_after(from - INSTANT), |tick| table.next_after(tick.run_after));
        let in_range = stepped.skip_while(|tick| tick.logical_date < from).take_while(|tick| tick.logical_date <= to);
        table.between(from, to).take(4).eq(in_range.take(4))
    });
}

#[test]
fn ticks_keep_within_start_and_end_and_are_inferred_from_their_date() {
    for_all(|table, now| {
        let bounds = table.start.unwrap_or(Time::MIN_UTC)..=table.end.unwrap_or(Time::MAX_UTC);
        let mut ticks = [table.first(), table.latest_due(now), table.next_after(now)].into_iter().flatten();
        ticks.all(|tick| bounds.contains(&tick.logical_date) && table.infer(tick.logical_date) == tick.interval)
    });
}
