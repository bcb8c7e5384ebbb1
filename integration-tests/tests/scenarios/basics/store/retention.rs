//! Sweeping old history away, on chosen days of the future.

use std::collections::BTreeMap;
use std::time::Duration;

use pitot_model::definition::{Dag, Task};
use pitot_model::record::{AuditAction, Author, FeedItem, Outcome, Run, RunState, Success};
use pitot_model::scheduling::{Changes, Recall, Resting};
use pitot_model::time::{later, now};
use pitot_store::{Commit, Retention, RunFilter, Sweep};
use serde_json::json;

use super::leader::Leader;
use super::place::{Place, Writer};
use super::samples::{bash, chunk, dag, dead_letter, defining, event, ids, keys, listener, log_of, run, sensor};
use super::scheduling::checked_counts;

const RETENTION: u64 = 10;

on_each_store!(
    finished_runs_go_with_all_that_they_left_but_the_newest_stays,
    an_unfinished_run_and_a_pending_or_unread_event_stay_for_ever,
    an_id_is_remembered_for_thirty_days_whatever_the_retention,
    the_feed_and_dead_letters_go_without_moving_positions,
    the_audit_trail_has_a_retention_of_its_own,
    a_run_that_a_command_has_read_is_spared_until_the_commit,
    a_version_that_comes_back_during_a_pass_stays,
    a_run_from_the_future_holds_up_no_pruning,
    a_long_log_goes_in_steps_and_a_deleted_run_takes_no_more,
);

fn days(count: u64) -> Duration {
    Duration::from_secs(count * 86_400)
}

async fn sweep_on_day(store: &Writer, day: u64) {
    let mut step = Some(Sweep::START);
    while let Some(next) = step {
        step = store
            .sweep(
                store.term,
                next,
                Retention { runs: days(RETENTION), event_ids: days(30), audit: days(400) },
                later(now(), days(day)),
            )
            .await
            .unwrap();
    }
    tidy(store).await;
}

/// Gives how many steps it took.
async fn tidy(store: &Writer) -> usize {
    let mut steps = 0;
    while store.tidy(store.term).await.unwrap() {
        steps += 1;
    }
    steps
}

async fn delete_run(store: &Writer, key: u64) {
    store.change(Changes { deleted_runs: vec![key], ..Changes::default() }).await;
}

async fn run_keys(store: &Writer) -> Vec<u64> {
    keys(&store.runs(&RunFilter::default(), usize::MAX).await.unwrap())
}

fn noop() -> Vec<Task> {
    vec![Task { id: "noop".into(), ..Task::default() }]
}

async fn finished_runs_go_with_all_that_they_left_but_the_newest_stays(place: Place) {
    let old = listener("load", &["orders"], vec![bash("work")]);
    let mut leader = Leader::start(&place, vec![old.clone()]).await;
    let attempt = leader.publish(&[event("orders", 0)]).await.assignments[0].attempt;
    leader.store.append_logs(&[chunk(1, 0, "printed")]).await.unwrap();
    leader.finish_task(attempt, Outcome::Success(Success::of(json!(1)))).await;
    leader.define(vec![Dag { tasks: noop(), ..old.clone() }]).await;
    leader.publish(&Vec::from_iter((1..600).map(|number| event("orders", number)))).await;

    sweep_on_day(&leader.store, RETENTION - 1).await;
    let store = place.reopen(leader.store).await;
    assert_eq!(run_keys(&store).await.len(), 600);
    assert_eq!(store.outputs_of_task(1, "work").await.unwrap(), [1]);

    sweep_on_day(&store, RETENTION + 1).await;
    let store = place.reopen(store).await;
    assert_eq!(run_keys(&store).await, [600]);
    assert_eq!(checked_counts(&store).await, BTreeMap::from([(RunState::Success, 1)]));
    assert_eq!(log_of(&store, 1, None, 1).await, "");
    assert!(store.outputs(1).await.unwrap().is_empty());
    assert!(store.version(&old.version()).await.is_err(), "nothing uses the old version any more");
    assert!(store.snapshot().await.unwrap().pending.is_empty(), "the events of swept runs must not run again");

    sweep_on_day(&store, 31).await;
    assert_eq!(ids(&store.events_after(0, usize::MAX).await.unwrap()), ["599"]);
}

async fn an_unfinished_run_and_a_pending_or_unread_event_stay_for_ever(place: Place) {
    let load = listener("load", &["orders"], vec![sensor("wait")]);
    let join = listener("join", &["a", "b"], noop());
    let mut leader = Leader::start(&place, vec![load.clone(), join.clone()]).await;
    leader.publish(&[event("orders", "waiting"), event("a", "pending"), event("a", "pending too")]).await;
    leader.define(vec![Dag { tasks: noop(), ..load.clone() }, join]).await;
    leader.publish(&[event("orders", "swept"), event("orders", "newest")]).await;
    leader.store.publish(&[event("orders", "unread"), event("orders", "unread too")]).await.unwrap();

    sweep_on_day(&leader.store, 10_000).await;

    let leader = leader.restart(&place).await;
    assert_eq!(run_keys(&leader.store).await, [3, 1]);
    let events = leader.store.events_after(0, 99).await.unwrap();
    assert_eq!(ids(&events), ["waiting", "pending", "pending too", "newest", "unread", "unread too"]);
    let snapshot = leader.store.snapshot().await.unwrap();
    let waiting = leader.store.resting_runs(Resting::Among(&[1, 3])).await.unwrap();
    assert_eq!((&*waiting[0].dag, snapshot.pending.len()), (&load, 2));
}

async fn an_id_is_remembered_for_thirty_days_whatever_the_retention(place: Place) {
    let mut leader = Leader::start(&place, vec![listener("load", &["orders"], noop())]).await;
    let repeated = [event("orders", "old"), event("unheard", "old")];
    leader.publish(&repeated).await;
    leader.publish(&[event("orders", "newest"), event("unheard", "newest")]).await;

    sweep_on_day(&leader.store, 29).await;
    assert_eq!(run_keys(&leader.store).await, [2]);
    assert_eq!(leader.store.publish(&repeated).await.unwrap(), [false, false]);

    sweep_on_day(&leader.store, 31).await;
    assert!(leader.store.fates(&[1]).await.unwrap().is_empty());
    assert_eq!(leader.store.publish(&repeated).await.unwrap(), [true, true]);
    assert_eq!(ids(&leader.store.events_after(4, 9).await.unwrap()), ["old", "old"], "no place is used twice");
}

async fn the_audit_trail_has_a_retention_of_its_own(place: Place) {
    let store = place.open().await;
    let on_day = |day| Author::named("ada").entry(AuditAction::SetPool, format!("day {day}"), later(now(), days(day)));
    store.change(Changes { audit: vec![on_day(0), on_day(5)], ..Changes::default() }).await;
    let kept_on_day = async |day| {
        sweep_on_day(&store, day).await;
        Vec::from_iter(store.audit(Default::default(), 9).await.unwrap().into_iter().map(|(_, entry)| entry.target))
    };
    assert_eq!(kept_on_day(399).await, ["day 5", "day 0"]);
    assert_eq!(kept_on_day(401).await, ["day 5"]);
}

async fn the_feed_and_dead_letters_go_without_moving_positions(place: Place) {
    let store = place.open().await;
    let tell_on_day = async |day| {
        let time = later(now(), days(day));
        let changes =
            Changes { feed: vec![FeedItem::DeadLetter(Box::new(dead_letter(time, "poison")))], ..Changes::default() };
        store.commit(Commit { changes, ..Commit::default() }, time).await;
    };
    let kept_on_day = async |day| {
        sweep_on_day(&store, day).await;
        let positions = Vec::from_iter(store.feed_after(0).await.unwrap().iter().map(|entry| entry.position));
        (positions, store.dead_letters(u64::MAX, 9).await.unwrap().len())
    };
    tell_on_day(0).await;
    tell_on_day(5).await;

    assert_eq!(kept_on_day(6).await, (vec![1, 2], 2));
    assert_eq!(kept_on_day(8).await, (vec![2], 2));
    assert_eq!(kept_on_day(11).await, (vec![2], 1));
    assert_eq!(kept_on_day(99).await, (vec![], 0));
    tell_on_day(99).await;
    assert_eq!(kept_on_day(99).await, (vec![3], 1));
}

/// Runs 1 to 3 of one DAG, which have just ended.
fn finished_runs() -> Changes {
    let load = dag("load", noop());
    let finished =
        |key| Run { state: RunState::Success, created_at: now(), ended_at: Some(now()), ..run(&load, key, 0) };
    Changes { runs: (1..=3).map(finished).collect(), ..defining(&[&load]) }
}

async fn a_run_that_a_command_has_read_is_spared_until_the_commit(place: Place) {
    let store = place.open().await;
    store.change(finished_runs()).await;

    assert_eq!(store.recall(Recall::Run { dag: "load", run_id: "run-1" }).await.unwrap().len(), 1);
    sweep_on_day(&store, RETENTION + 1).await;
    assert_eq!(run_keys(&store).await, [3, 1]);

    store.change(Changes::default()).await;
    sweep_on_day(&store, RETENTION + 1).await;
    assert_eq!(run_keys(&store).await, [3]);
}

async fn a_version_that_comes_back_during_a_pass_stays(place: Place) {
    let store = place.open().await;
    let first = dag("load", noop());
    let second = dag("load", vec![bash("work")]);
    store.change(defining(&[&first])).await;
    store.change(defining(&[&second])).await;

    let take = async |step| store.sweep(store.term, step, Retention::default(), now()).await.unwrap();
    let mut next = take(Sweep::SupersededVersions).await;
    store.change(defining(&[&first])).await;
    while let Some(step) = next {
        next = take(step).await;
    }

    let store = place.reopen(store).await;
    assert_eq!(*store.version(&first.version()).await.unwrap(), first);
}

async fn a_run_from_the_future_holds_up_no_pruning(place: Place) {
    let store = place.open().await;
    let mut changes = finished_runs();
    changes.runs[0].created_at = later(now(), days(365));
    changes.runs[0].ended_at = Some(later(now(), days(365)));
    store.change(changes).await;

    sweep_on_day(&store, RETENTION + 1).await;
    assert_eq!(run_keys(&store).await, [3, 1]);
}

async fn a_long_log_goes_in_steps_and_a_deleted_run_takes_no_more(place: Place) {
    let store = place.open().await;
    store.change(finished_runs()).await;
    store.append_logs(&Vec::from_iter((0..1_000).map(|number| chunk(1, number, "x")))).await.unwrap();

    delete_run(&store, 1).await;
    store.append_logs(&[chunk(1, 1_000, "late"), chunk(2, 0, "kept")]).await.unwrap();
    assert!(!log_of(&store, 1, None, 1).await.contains("late"));

    assert!(tidy(&store).await > 1);
    assert_eq!(log_of(&store, 1, None, 1).await, "");
    assert_eq!(log_of(&store, 2, None, 1).await, "kept");
}

#[tokio::test]
async fn a_sqlite_store_of_format_1_gives_space_back() {
    let place = Place::sqlite();
    place.execute(include_str!("../../../../fixtures/store-1/sqlite.sql")).await;
    let file = place.url().replace("sqlite://", "");
    let file_bytes = || std::fs::metadata(&file).unwrap().len();
    let store = place.open().await;
    let text = "x".repeat(64 * 1024);
    store.append_logs(&Vec::from_iter((0..100).map(|number| chunk(1, number, &text)))).await.unwrap();
    let is_large = async || if file_bytes() > 4_000_000 { Ok(()) } else { Err(file_bytes().to_string()) };
    pitot_integration_tests::eventually_ok("the checkpoint", is_large).await;

    delete_run(&store, 1).await;
    tidy(&store).await;

    assert!(file_bytes() < 1_000_000);
}
