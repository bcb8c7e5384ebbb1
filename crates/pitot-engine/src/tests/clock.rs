//! A scheduler that starts under a wrong clock. While it runs, `time::now` keeps jumps away from the engine.

use super::*;

const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// Runs for a few seconds in which the clock is a year ahead, and then starts again with the right time.
fn visit_next_year(world: &mut World, meanwhile: impl Fn(&mut World)) {
    let right = world.now;
    world.now += YEAR;
    world.restart();
    world.advance(seconds(4));
    meanwhile(world);
    world.now = right + seconds(4);
    world.restart();
}

#[test]
fn a_schedule_goes_on_once_the_clock_is_right() {
    let mut world = World::new([Dag { timetable: timetable("@hourly", None, None), ..dag("d", [job("a")]) }]);
    visit_next_year(&mut world, |world| {
        world.work();
    });
    world.advance(hours(1));
    assert_eq!(world.runs("d"), "success running");
}

#[test]
fn a_pending_event_outlasts_a_start_in_the_future() {
    let mut world = World::new([Dag { triggered_by: on("a & b"), ..dag("d", [job("a")]) }]);
    world.publish("a");
    visit_next_year(&mut world, |_| {});
    world.publish("b");
    assert_eq!(world.claims("d"), [[1, 2]]);
}

#[test]
fn a_retry_that_was_set_in_the_future_comes_after_its_delay() {
    let mut world = World::new([dag("d", [job("a").retries(1, minutes(5))])]);
    let run = world.trigger("d");
    visit_next_year(&mut world, |world| world.fail(run, "a"));
    world.advance(minutes(5));
    assert_eq!(world.tasks(run), "a:running");
}
