//! The store under a real engine: its snapshot is all that a restart needs.

use std::collections::BTreeMap;

use pitot_model::definition::{Dag, Outlet, Task};
use pitot_model::record::{Outcome, Run, RunState, Success, TaskState};
use pitot_model::scheduling::{Command, Counts, Resting};
use pitot_store::{RunFilter, Store};
use serde_json::json;

use super::leader::Leader;
use super::place::Place;
use super::samples::{bash, event, ids, keys, listener, sensor};

on_each_store!(
    an_engine_goes_on_from_a_snapshot,
    a_snapshot_holds_the_queued_runs_and_counts_those_that_only_wait,
    deleting_a_run_or_a_dag_leaves_no_trace_but_the_ledger,
);

fn success() -> Outcome {
    Outcome::Success(Success::of(json!("done")))
}

/// Checks the counters against a count of the rows, and gives the number of runs in each state.
pub async fn checked_counts(store: &Store) -> BTreeMap<RunState, i64> {
    let mut counted = Counts::default();
    for stored in store.with_tasks(store.runs(&RunFilter::default(), usize::MAX).await.unwrap()).await.unwrap() {
        *counted.runs.entry(stored.run.state).or_default() += 1;
        for (_, instance) in stored.tasks.iter().filter(|(_, instance)| instance.state != TaskState::None) {
            *counted.tasks.entry(instance.state).or_default() += 1;
        }
    }
    let mut kept = store.counts().await.unwrap();
    kept.runs.retain(|_, count| *count != 0);
    kept.tasks.retain(|_, count| *count != 0);
    assert_eq!(kept, counted);
    kept.runs
}

async fn an_engine_goes_on_from_a_snapshot(place: Place) {
    let outlets = vec![Outlet { dataset: "loaded".into(), partition: None, extra: None }];
    let load = listener("load", &["orders"], vec![sensor("wait"), Task { upstream: vec![0], outlets, ..bash("work") }]);
    let report = listener("report", &["loaded", "rates"], vec![Task { id: "noop".into(), ..Task::default() }]);
    let mut leader = Leader::start(&place, vec![load.clone(), report.clone()]).await;
    let wait = leader.publish(&[event("orders", "o"), event("rates", "r")]).await.waits_begun[0];
    leader.define(vec![Dag { tasks: vec![bash("replaced")], ..load.clone() }, report]).await;

    let mut leader = leader.restart(&place).await;
    let snapshot = leader.store.snapshot().await.unwrap();
    assert_eq!((snapshot.cursor.folded, snapshot.cursor.last_run, snapshot.dags.len()), (2, 1, 2));
    assert!(snapshot.runs.is_empty(), "the run only waits");
    let resting = leader.store.resting_runs(Resting::Among(&[1, 2])).await.unwrap();
    assert_eq!(Vec::from_iter(resting.iter().map(|stored| &*stored.dag)), [&load]);
    assert_eq!(
        Vec::from_iter(snapshot.pending.iter().map(|pending| (&*pending.dag, &*pending.event.body.id))),
        [("report", "r")]
    );
    let (waits, _) = leader.store.deferred(0, 9).await.unwrap();
    assert_eq!((waits[0].0, ids(&waits[0].1.run.events)), (wait, vec!["o"]));
    let handed_out = leader.finish_wait(wait, success()).await.assignments;

    let mut leader = leader.restart(&place).await;
    assert_eq!(leader.settle().await.assignments, handed_out, "a queued task goes out again");
    leader.finish_task(handed_out[0].attempt, success()).await;

    assert_eq!(checked_counts(&leader.store).await, BTreeMap::from([(RunState::Success, 2)]));
    let claimed = leader.store.claimed_events(&[2]).await.unwrap();
    assert_eq!(Vec::from_iter(claimed[&2].iter().map(|event| &*event.body.dataset)), ["rates", "loaded"]);
    let snapshot = leader.store.snapshot().await.unwrap();
    assert!(snapshot.runs.is_empty() && snapshot.pending.is_empty());
}

async fn a_snapshot_holds_the_queued_runs_and_counts_those_that_only_wait(place: Place) {
    const RUNS: u64 = 3_001;
    let load = listener("load", &["orders"], vec![sensor("a"), sensor("b")]);
    let mut leader = Leader::start(&place, vec![Dag { max_active_runs: Some(2_000), ..load }]).await;
    leader.publish(&Vec::from_iter((1..=RUNS).map(|number| event("orders", number)))).await;

    let snapshot = leader.store.snapshot().await.unwrap();
    assert!(snapshot.runs.iter().map(|stored| stored.run.key).eq(2_001..=RUNS));
    assert_eq!(Vec::from_iter(snapshot.resting.iter().map(|count| (count.runs, count.scheduled))), [(2_000, 0)]);
    assert_eq!(leader.store.first_ends_of_rest(1).await.unwrap(), [(Run::NO_DEADLINE, 1)]);
    let runs = leader.store.resting_runs(Resting::OfDag { dag: "load", after: 1, limit: 5_000 }).await.unwrap();
    assert!(runs.iter().map(|stored| stored.run.key).eq(2..=2_000));
    assert!(runs.iter().all(|stored| stored.tasks.iter().map(|(_, task)| task.state).eq([TaskState::Deferred; 2])));
    let claimed = leader.store.claimed_events(&Vec::from_iter(1..=RUNS)).await.unwrap();
    assert!((1..=RUNS).all(|key| ids(&claimed[&key]) == [key.to_string()]));
    assert_eq!(
        checked_counts(&leader.store).await,
        BTreeMap::from([(RunState::Queued, 1_001), (RunState::Running, 2_000)])
    );
}

async fn deleting_a_run_or_a_dag_leaves_no_trace_but_the_ledger(place: Place) {
    let [load, audit] = ["load", "audit"].map(|id| listener(id, &[id], vec![bash("work")]));
    let mut leader = Leader::start(&place, vec![load, audit.clone()]).await;
    for event in [event("load", 1), event("load", 2), event("audit", 3)] {
        let attempt = leader.publish(&[event]).await.assignments[0].attempt;
        leader.finish_task(attempt, success()).await;
    }
    let remaining = async |store: &Store| store.runs(&RunFilter::default(), 9).await.unwrap();
    let run_id = remaining(&leader.store).await.pop().unwrap().run_id;

    leader.command(Command::DeleteRun { dag: "load".into(), run_id: run_id.clone(), dry_run: false }).await;
    assert_eq!(keys(&remaining(&leader.store).await), [3, 2]);
    assert!(
        leader.store.outputs(1).await.unwrap().is_empty() && leader.store.instances(1, &[0]).await.unwrap().is_empty()
    );
    assert!(leader.store.fates(&[1]).await.unwrap()[&1][0].dropped.as_ref().unwrap().contains(&*run_id));

    leader.define(vec![audit]).await;
    leader.command(Command::DeleteDag { dag: "load".into() }).await;
    let mut leader = leader.restart(&place).await;
    leader.settle().await;
    assert_eq!(leader.store.dag_ids().await.unwrap(), ["audit"]);
    assert_eq!(checked_counts(&leader.store).await, BTreeMap::from([(RunState::Success, 1)]));
}
