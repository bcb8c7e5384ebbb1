//! Runs recorded from Airflow.

use super::*;

#[derive(Debug, Deserialize)]
struct Row {
    schedule: String,
    timezone: Tz,
    start: Time,
    semantics: Semantics,
    runs: Vec<Run>,
}

#[derive(Debug, Deserialize)]
struct Run {
    logical_date: Time,
    data_interval_start: Time,
    data_interval_end: Time,
    run_after: Time,
}

/// The right scheduled times, as UTC clock times, where Airflow drops an interval or fires on the wrong minute.
fn correction(row: &Row) -> Option<&'static str> {
    let dropped_interval = row.schedule == "*/30 0-3,23 * * *" && row.semantics == Semantics::Interval;
    match time::show(row.start).as_str() {
        "2025-03-29T23:30:00Z" if dropped_interval => Some("23:30 00:00 00:30 01:00 01:30 21:00 21:30"),
        "2025-03-09T05:30:00Z" if dropped_interval => Some("05:30 06:00 06:30 07:00 07:30 03:00 03:30"),
        "2025-09-07T02:30:00Z" if dropped_interval => Some("03:00 03:30 04:00 04:30 05:00 05:30 06:00"),
        "2025-10-04T13:00:00Z" if row.schedule == "30 * * * *" => Some("13:00 14:00 15:00 15:30 16:30 17:30 18:30"),
        _ => None,
    }
}

fn expected(row: &Row) -> Vec<Tick> {
    let tick = |start, end| Tick { logical_date: start, interval: Interval { start, end }, run_after: end };
    let Some(clocks) = correction(row) else {
        let recorded = |run: &Run| Tick {
            logical_date: run.logical_date,
            interval: Interval { start: run.data_interval_start, end: run.data_interval_end },
            run_after: run.run_after,
        };
        return row.runs.iter().map(recorded).collect();
    };
    let instant = |clock: &str| {
        let same_day = row.start.date_naive().and_time(clock.parse().unwrap()).and_utc();
        same_day + chrono::TimeDelta::days((same_day < row.start).into())
    };
    let times: Vec<Time> = clocks.split(' ').map(instant).collect();
    times.windows(2).map(|pair| tick(pair[0], pair[usize::from(row.semantics == Semantics::Interval)])).collect()
}

#[test]
fn runs_match_airflow_except_for_its_defects() {
    let rows = include_str!("../../../testdata/schedules.jsonl").lines();
    let rows: Vec<Row> = rows.map(|line| serde_json::from_str(line).unwrap()).collect();
    for row in &rows {
        let table = Timetable { start: Some(row.start), ..timetable(&row.schedule, row.timezone, row.semantics) };
        let ticks: Vec<Tick> =
            std::iter::successors(table.first(), |tick| table.next_after(tick.run_after)).take(6).collect();
        assert_eq!(ticks, expected(row), "{row:?}");
    }
    assert_eq!(rows.iter().filter_map(correction).count(), 5);
}
