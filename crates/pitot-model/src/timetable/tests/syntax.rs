//! Which schedules are accepted, and how each is read.

use super::*;

/// Compares the first times after New Year 2025 with those that croniter 8 gives.
fn assert_times(format: &str, cases: &[(&str, &str)]) {
    for (schedule, expected) in cases {
        let table = timetable(schedule, Tz::UTC, Semantics::Trigger);
        let times = table.between(at("2025-01-01 00:01"), Time::MAX_UTC).take(4);
        let shown: Vec<String> = times.map(|tick| tick.logical_date.format(format).to_string()).collect();
        assert_eq!(shown.join(" "), *expected, "{schedule}");
    }
}

#[test]
fn ranges_and_steps_follow_croniter() {
    assert_times(
        "%H:%M",
        &[
            ("5/20 * * * *", "00:05 00:25 00:45 01:05"),
            ("59/15 * * * *", "00:59 01:59 02:59 03:59"),
            ("50-10/7 * * * *", "00:04 00:50 00:57 01:04"),
            ("5-5/25 * * * *", "00:25 00:50 01:00 01:25"),
            ("*/90 * * * *", "01:00 02:00 03:00 04:00"),
            ("0 22-2/2 * * *", "02:00 22:00 00:00 02:00"),
        ],
    );
}

#[test]
fn a_sixth_field_holds_the_seconds() {
    assert_times(
        "%H:%M:%S",
        &[
            ("* * * * * */20", "00:01:00 00:01:20 00:01:40 00:02:00"),
            ("30 6 * * * 15,45", "06:30:15 06:30:45 06:30:15 06:30:45"),
            ("*/2 * * * * 58-1", "00:02:00 00:02:01 00:02:58 00:02:59"),
        ],
    );
    let table = timetable("30 6 * * * 15,45", Tz::UTC, Semantics::Trigger);
    assert_eq!(table.before(at("2025-01-02 06:30:15")), Some(at("2025-01-01 06:30:45")));
}

#[test]
fn day_fields_follow_croniter() {
    assert_times(
        "%y-%m-%d",
        &[
            ("0 0 ? * mon", "25-01-06 25-01-13 25-01-20 25-01-27"),
            ("0 0 15 * ?", "25-01-15 25-02-15 25-03-15 25-04-15"),
            ("0 0 1-31 * 1", "25-01-02 25-01-03 25-01-04 25-01-05"),
            ("0 0 */15 * 1", "25-01-06 25-01-13 25-01-16 25-01-20"),
            ("0 0 15 * 0-6", "25-01-02 25-01-03 25-01-04 25-01-05"),
            ("0 0 15 * *,1", "25-01-15 25-02-15 25-03-15 25-04-15"),
            ("0 0 * * 1-7/2", "25-01-03 25-01-05 25-01-06 25-01-08"),
            ("0 0 30-L * *", "25-01-30 25-01-31 25-03-30 25-03-31"),
            ("0 0 31 2 1", "25-02-03 25-02-10 25-02-17 25-02-24"),
            ("0 0 1-10 * 1#2", "25-02-10 25-03-10 25-06-09 25-09-08"),
            ("0 0 * * L7,1#1", "25-01-06 25-01-26 25-02-03 25-02-23"),
            ("0 0 * * mon-tue#3", "25-01-20 25-01-21 25-02-17 25-02-18"),
            ("0 0 * 2 1#5", "44-02-29 72-02-29 12-02-29 40-02-29"),
            ("0 0 1W * *", "25-02-03 25-03-03 25-04-01 25-05-01"),
            ("0 0 31W 5,6,8 *", "25-05-30 25-06-30 25-08-29 26-05-29"),
            ("0 0 1 oct-apr/3 *", "25-04-01 25-10-01 26-01-01 26-04-01"),
        ],
    );
}

#[test]
fn a_faulty_schedule_is_refused_with_its_cause() {
    let cases = [
        ("60 * * * *", "in the minute field, \"60\" is not valid; write 0 to 59"),
        ("*/0 * * * *", "in the minute field, the step \"0\""),
        ("1,,2 * * * *", "in the minute field"),
        ("0 ? * * *", "in the hour field"),
        ("0 0 0 * *", "in the day of month field"),
        ("0 0 1,15W * *", "in the day of month field"),
        ("0 0 1 janvier *", "in the month field"),
        ("0 0 * * 8", "in the day of week field"),
        ("0 0 * * 5L", "L5 for the last Friday"),
        ("0 0 * * 1#6", "write 1 to 5"),
        ("0 0 * * 5,1#2", "cannot be listed beside"),
        ("0 0 30 2 *", "never fires"),
        ("0 0 1 * 1#2", "never fires"),
        ("0 0 * *", "but this has 4"),
        ("0 0 1 * * 0 2030", "but this has 7"),
        ("0 0 1 * * 60", "in the second field"),
        ("@dayly", "is not a preset; use @hourly, @daily"),
        ("daily", "is not a schedule"),
        ("", "is not a schedule"),
        ("500ms", "from 1s to 36500d"),
        ("40000d", "from 1s to 36500d"),
        ("5M", "months and years vary"),
        (&"1,".repeat(600), "at most 1000 bytes"),
    ];
    for (schedule, cause) in cases {
        let error = schedule.parse::<Schedule>().unwrap_err().to_string();
        assert!(error.contains(cause), "{schedule}: {error}");
    }
}
