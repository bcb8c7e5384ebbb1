//! Workers that are lost, slow or restarted, and messages that are lost or late.

use super::*;

/// Run 1, whose one task is running on the first worker.
fn busy() -> World {
    let mut world = World::new([dag("d", [job("a").retries(1, seconds(0)).outlet("out")])]);
    world.add_worker("spare", 1, &["*"]);
    world.trigger("d");
    world
}

impl World {
    fn try_and_node(&self) -> (u32, &str) {
        let instance = self.task(1, "a");
        (instance.try_number, instance.worker.as_deref().and_then(|id| id.split('/').next()).unwrap_or_default())
    }
}

#[test]
fn the_task_of_a_lost_worker_is_retried_once_elsewhere() {
    let mut world = busy();
    world.runners.workers[0].frozen = true;
    world.advance(minutes(5));
    assert_eq!(world.try_and_node(), (2, "spare"));
    let first = &world.store.past_tries[&(1, "a".into(), 1)];
    assert_eq!(first.note.as_deref(), Some("its worker stopped answering while it ran"));
    assert_eq!(first.ended_at, Some(START + seconds(11)));
}

#[test]
fn the_pods_of_a_silent_executor_keep_their_tasks_for_ten_minutes() {
    let mut world = World::new([dag("d", [job("a").retries(1, seconds(0))])]);
    world.runners.workers[0].frozen = true;
    world.advance(minutes(1));
    world.runners.workers[0].id = pitot_model::scheduling::executor_id("cluster");
    world.runners.workers[0].frozen = false;
    world.add_worker("spare", 1, &["*"]);
    world.trigger("d");

    for _ in 0..2 {
        world.runners.workers[0].frozen = true;
        world.advance(minutes(4));
        world.restart();
        world.advance(minutes(9));
        world.runners.workers[0].frozen = false;
        world.advance(seconds(2));
        assert_eq!(world.try_and_node(), (1, "cluster-pods"));
    }

    world.runners.workers[0].frozen = true;
    world.advance(minutes(11));
    assert_eq!(world.try_and_node(), (2, "spare"));
}

#[test]
fn a_worker_that_pauses_briefly_is_left_alone() {
    let mut world = busy();
    for frozen in [true, false, true, false] {
        world.runners.workers[0].frozen = frozen;
        world.advance(seconds(10));
    }
    assert_eq!(world.try_and_node(), (1, "main"));
}

#[test]
fn a_scheduler_that_stood_still_blames_no_worker() {
    let mut world = busy();
    world.now += hours(1);
    world.settle();
    world.advance(minutes(1));
    assert_eq!(world.try_and_node(), (1, "main"));
}

#[test]
fn a_result_that_arrives_as_the_lease_ends_is_kept() {
    let mut world = busy();
    world.runners.end(world.attempt(1, "a"), Outcome::Success(Success::default()));
    let result = world.runners.reports.remove(0);
    world.runners.workers[0].frozen = true;
    world.advance(seconds(10));
    world.now += seconds(1);
    world.runners.reports.push(result);
    world.settle();
    assert_eq!((world.try_and_node(), world.runs("d")), ((1, "main"), "success".into()));
}

#[test]
fn a_lost_worker_that_returns_is_told_to_stop_and_its_result_does_nothing() {
    let mut world = busy();
    let attempt = world.attempt(1, "a");
    let worker = Some(world.runners.workers[0].id.clone());
    world.runners.workers[0].frozen = true;
    world.advance(minutes(1));
    world.runners.workers[0].frozen = false;
    world.runners.reports.push(Report::Finished { attempt, worker, outcome: Outcome::Success(Success::default()) });
    world.advance(seconds(2));
    assert_eq!((world.tasks(1), world.store.events.len()), ("a:running".into(), 0));
    assert_eq!(world.runners.held_attempts(), [world.attempt(1, "a")]);
}

#[test]
fn a_restarted_worker_gives_up_its_old_tasks_at_once() {
    let mut world = busy();
    world.runners.beat();
    let old_heartbeats = std::mem::take(&mut world.runners.reports);
    world.now += seconds(1);
    world.runners.workers[0].reboot(world.now);
    world.restart();
    assert_eq!(
        world.store.past_tries[&(1, "a".into(), 1)].note.as_deref(),
        Some("its worker was restarted while it ran")
    );
    world.runners.reports = old_heartbeats;
    world.advance(minutes(1));
    assert_eq!((world.try_and_node(), world.tasks(1)), ((2, "main"), "a:running".into()));
}

#[test]
fn a_task_whose_worker_died_with_the_scheduler_does_not_hang() {
    let mut world = busy();
    world.runners.workers[0].frozen = true;
    world.restart();
    world.advance(minutes(1));
    assert_eq!(world.try_and_node(), (2, "spare"));
}

#[test]
fn cancelling_needs_no_worker() {
    let mut world = busy();
    world.runners.workers[0].frozen = true;
    world.cancel(1);
    assert_eq!(world.runs("d"), "failed");
    world.runners.workers[0].frozen = false;
    world.advance(seconds(2));
    world.assert_idle();
}

/// Run 1, whose one task has been committed as queued. Returns its assignment, which no worker has got.
fn handed_over() -> (World, Assignment) {
    let mut world = World::new([dag("d", [job("a").outlet("out")])]);
    world.send_command(Command::Trigger { dag: "d".into(), run: Trigger::default() });
    world.turn();
    let assignment = world.runners.assignments.remove(0);
    (world, assignment)
}

#[test]
fn a_lost_assignment_is_sent_again_at_the_cost_of_no_try() {
    let (mut world, _lost) = handed_over();
    world.advance(seconds(9));
    assert_eq!(world.tasks(1), "a:queued");
    world.advance(seconds(1));
    assert_eq!((world.tasks(1), world.try_and_node()), ("a:running".into(), (1, "main")));
}

#[test]
fn a_crash_between_a_commit_and_its_effects_loses_no_assignment() {
    let (mut world, _lost) = handed_over();
    world.restart();
    assert_eq!((world.tasks(1), world.try_and_node()), ("a:running".into(), (1, "main")));
}

#[test]
fn of_two_workers_that_take_one_assignment_the_second_is_stopped() {
    let (mut world, assignment) = handed_over();
    world.add_worker("spare", 1, &["*"]);
    for _ in 0..2 {
        world.runners.workers.reverse();
        world.runners.offer(assignment.clone(), &world.store);
    }
    world.settle();
    assert_eq!(
        (world.tasks(1), world.try_and_node(), world.runners.held_attempts().len()),
        ("a:running".into(), (1, "spare"), 1)
    );
}

#[test]
fn reports_count_once_in_whatever_order_they_come() {
    let (mut world, assignment) = handed_over();
    world.runners.offer(assignment.clone(), &world.store);
    world.runners.end(world.attempt(1, "a"), Outcome::Success(Success::default()));
    world.runners.reports.reverse();
    world.runners.reports.extend_from_within(..);
    world.settle();
    assert_eq!((world.runs("d"), world.try_and_node(), world.store.events.len()), ("success".into(), (1, "main"), 1));
    world.assert_idle();
}
