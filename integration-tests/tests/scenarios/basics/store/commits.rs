//! A commit is whole or nothing, and only the leader's term may make one.

use std::collections::BTreeMap;

use futures::future::join_all;
use pitot_model::record::{AuditAction, Author, Fate, FeedItem, RunState, TaskState, WatchUpdate};
use pitot_model::scheduling::{Changes, Counts, Cursor};
use pitot_store::{Commit, Committed, Error, RunFilter, Store, Sweep};

use super::place::{LEASE, Place};
use super::samples::{at, bash, dag, dead_letter, defining, delivery, event, row, run};

on_each_store!(
    a_failed_commit_leaves_nothing,
    a_deposed_term_can_write_nothing,
    counts_move_with_each_commit,
    a_commit_says_what_is_new,
);

/// Returns a commit that writes to most tables.
fn wide_commit() -> Commit {
    let dag = dag("load", vec![bash("work")]);
    let changes = Changes {
        cursor: Some(Cursor { folded: 0, last_run: 1 }),
        runs: vec![run(&dag, 1, 0)],
        tasks: vec![row(&dag, 1, 0, TaskState::Running)],
        fates: BTreeMap::from([((1, "load".into()), Fate::Claimed(1))]),
        events: vec![event("orders", 1)],
        deliveries: vec![delivery("failed")],
        audit: vec![Author::named("ada").entry(AuditAction::TriggerRun, "load/1", at(0))],
        feed: vec![FeedItem::DeadLetter(Box::new(dead_letter(at(0), "poison")))],
        counts: Counts { runs: BTreeMap::from([(RunState::Running, 1)]), ..Counts::default() },
        ..defining(&[&dag])
    };
    let watch_update =
        WatchUpdate { dataset: "orders".into(), remember: vec![("key".into(), "1".into())], ..WatchUpdate::default() };
    Commit { changes, watch_updates: vec![watch_update], problems: None }
}

/// How much there is of each thing that [`wide_commit`] writes one of.
async fn traces(store: &Store) -> [usize; 12] {
    [
        store.audit(Default::default(), 9).await.unwrap().len(),
        store.dag_ids().await.unwrap().len(),
        store.snapshot().await.unwrap().cursor.last_run as usize,
        store.runs(&RunFilter::default(), 9).await.unwrap().len(),
        store.instances(1, &[0]).await.unwrap().len(),
        store.fates(&[1]).await.unwrap().len(),
        store.events_after(0, 9).await.unwrap().len(),
        store.next_delivery_due().await.unwrap().iter().len(),
        store.feed_end().await.unwrap() as usize,
        store.dead_letters(u64::MAX, 9).await.unwrap().len(),
        store.counts().await.unwrap().runs.values().sum::<i64>() as usize,
        store.remembered_after("orders", "", 9).await.unwrap().len(),
    ]
}

async fn a_failed_commit_leaves_nothing(place: Place) {
    let writer = place.open().await;
    // Events are written last, so everything else has been written by the time that this fails.
    place.execute("ALTER TABLE events RENAME TO events_away").await;
    let outcome = writer.store.commit(writer.term, wide_commit(), at(0)).await;
    assert!(matches!(outcome, Err(Error::Database(_))), "{outcome:?}");
    place.execute("ALTER TABLE events_away RENAME TO events").await;

    assert_eq!(traces(&writer).await, [0; 12]);
    assert!(writer.version(&wide_commit().changes.versions[0].0).await.is_err());
    writer.commit(wide_commit(), at(0)).await;
    assert_eq!(traces(&writer).await, [1; 12]);
}

async fn a_deposed_term_can_write_nothing(place: Place) {
    let writer = place.open().await;
    let store = &writer.store;
    let old = writer.term;
    let new = store.lead("node", LEASE).await.unwrap().expect("a node may succeed itself");

    assert!(matches!(store.commit(old, wide_commit(), at(0)).await, Err(Error::Deposed)));
    assert!(matches!(store.renew(old, LEASE).await, Err(Error::Deposed)));
    assert!(matches!(store.sweep(old, Sweep::START, Default::default(), at(0)).await, Err(Error::Deposed)));
    assert!(matches!(store.set_relayed(old, 9).await, Err(Error::Deposed)));
    store.resign(old).await.unwrap();
    assert_eq!(traces(store).await, [0; 12]);

    store.renew(new, LEASE).await.unwrap();
    store.commit(new, wide_commit(), at(0)).await.unwrap();
    store.resign(new).await.unwrap();
    assert!(matches!(store.commit(new, wide_commit(), at(0)).await, Err(Error::Deposed)));
}

#[tokio::test]
async fn a_shared_store_has_one_leader_until_it_resigns_or_its_lease_ends() {
    let place = Place::postgres().await;
    let first = place.open().await;
    let other = place.connect().await.unwrap();
    let contest = async || {
        let bids = join_all(["a", "b", "c", "d"].map(|node| other.lead(node, LEASE))).await;
        bids.into_iter().filter_map(Result::unwrap).count()
    };
    assert_eq!(contest().await, 0);

    place.execute("UPDATE lease SET expires_at = 1").await;
    first.renew(first.term, LEASE).await.unwrap();
    assert_eq!(contest().await, 0, "a late renewal counts while nobody has taken over");

    place.execute("UPDATE lease SET expires_at = 1").await;
    let second = other.lead("second", LEASE).await.unwrap().expect("a lease that has ended");
    assert!(matches!(first.store.commit(first.term, wide_commit(), at(0)).await, Err(Error::Deposed)));
    assert!(matches!(first.store.commit(first.term, Commit::default(), at(0)).await, Err(Error::Deposed)));

    other.resign(second).await.unwrap();
    assert_eq!(contest().await, 1);
}

async fn counts_move_with_each_commit(place: Place) {
    let store = place.open().await;
    assert_eq!(store.counts().await.unwrap(), Counts::default());
    let counts = |running, success, deferred| Counts {
        runs: BTreeMap::from([(RunState::Running, running), (RunState::Success, success)]),
        tasks: BTreeMap::from([(TaskState::Deferred, deferred)]),
    };

    for (moves, cursor) in [(counts(3, 0, 5), 7), (counts(-2, 2, -5), 9)] {
        let cursor = Some(Cursor { folded: cursor, last_run: cursor + 1 });
        store.change(Changes { counts: moves, cursor, ..Changes::default() }).await;
    }

    assert_eq!(store.counts().await.unwrap(), counts(1, 2, 0));
    assert_eq!(
        store.snapshot().await.unwrap().cursor,
        Cursor { folded: 9, last_run: 10 },
        "cursors are set, not added"
    );
}

async fn a_commit_says_what_is_new(place: Place) {
    let store = place.open().await;
    let all = Committed { new_events: true, new_feed: true, new_catalog: true, new_deliveries: true };
    assert_eq!(store.commit(wide_commit(), at(0)).await, all);
    assert_eq!(
        store.change(Changes { events: vec![event("orders", 1)], ..Changes::default() }).await,
        Committed::default()
    );
}
