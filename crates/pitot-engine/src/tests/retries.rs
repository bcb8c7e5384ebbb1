//! Tries, and the pauses between them.

use super::*;
use crate::tasks::retry::retry_delay;

#[test]
fn a_task_is_tried_again_after_its_delay_until_its_retries_are_spent() {
    let mut world = World::new([dag("d", [job("a").retries(2, minutes(5)).alerting()])]);
    let run = world.trigger("d");
    for next_try in [2, 3] {
        world.fail(run, "a");
        world.advance(seconds(299));
        world.restart();
        assert_eq!(world.tasks(run), "a:up_for_retry");
        world.advance(seconds(1));
        assert_eq!((world.tasks(run), world.task(run, "a").try_number), ("a:running".into(), next_try));
    }
    world.fail(run, "a");
    assert_eq!((world.runs("d"), world.note(run, "a")), ("failed".into(), "exit code 1"));
    let retried = "Task a of d failed and will be retried";
    assert_eq!(world.alerts(), [retried, retried, "Task a of d failed"]);
    let history = Vec::from_iter(world.store.past_tries.values().map(|old| (old.try_number, old.state)));
    assert_eq!(history, [(1, TaskState::Failed), (2, TaskState::Failed)]);
    world.assert_idle();
}

#[test]
fn a_skip_is_not_retried() {
    let mut world = World::new([dag("d", [job("a").retries(2, seconds(0))])]);
    let run = world.trigger("d");
    world.end(run, "a", Outcome::Skipped { reason: "exit code 99".into() });
    assert_eq!((world.runs("d"), world.tasks(run)), ("success".into(), "a:skipped".into()));
}

#[test]
fn a_retry_that_falls_due_in_a_pause_waits_for_its_end() {
    let mut world = World::new([dag("d", [job("a").retries(1, minutes(5))])]);
    let run = world.trigger("d");
    world.fail(run, "a");
    world.pause("d");
    world.advance(hours(1));
    assert_eq!(world.tasks(run), "a:up_for_retry");
    world.unpause("d");
    assert_eq!(world.tasks(run), "a:running");
}

#[test]
fn backing_off_waits_from_the_base_to_just_under_twice_that() {
    let retry = Retry { retries: 9, delay: seconds(10), backoff: Some(1.5), max_delay: None };
    for (tries, base) in [(1, 10), (2, 15), (3, 23), (4, 34)] {
        assert_eq!(retry_delay(&retry, tries, 0), seconds(base));
        assert_eq!(retry_delay(&retry, tries, u32::MAX).as_secs(), 2 * base - 1);
    }
}

#[test]
fn only_backing_off_is_capped() {
    let retry = Retry { retries: u32::MAX, delay: days(2), backoff: Some(2.0), max_delay: None };
    assert_eq!([1, 5_000].map(|tries| retry_delay(&retry, tries, 7)), [days(1); 2]);
    let capped = Retry { max_delay: Some(hours(1)), ..retry };
    assert_eq!(retry_delay(&capped, 3, 7), hours(1));
    assert_eq!(retry_delay(&Retry { backoff: None, ..capped }, 3, 7), days(2));
}

#[test]
fn tasks_that_fail_together_back_off_to_different_times() {
    let backing_off = |id| job(id).retries(1, minutes(1)).with(|task| task.retry.backoff = Some(2.0));
    let mut world = World::new([dag("d", ["a", "b"].map(backing_off))]);
    let run = world.trigger("d");
    let [a, b] = ["a", "b"].map(|id| {
        world.fail(run, id);
        world.task(run, id).due_at.unwrap()
    });
    assert_ne!(a, b);
    assert!([a, b].iter().all(|due| (START + minutes(1)..START + minutes(2)).contains(due)));
}
