//! Events: their fields, their identity, their order and their fates.

use std::collections::BTreeMap;

use futures::future::join_all;
use pitot_integration_tests::in_time;
use pitot_model::record::{Event, Fate, NewEvent, Origin, Producer};
use pitot_model::scheduling::Changes;
use pitot_model::time::{Interval, now};
use pitot_store::{DagFate, EventFilter};
use serde_json::json;

use super::place::Place;
use super::samples::{AWKWARD, at, dag, defining, event, ids, object, run};

on_each_store!(
    every_field_round_trips,
    dataset_source_and_id_together_tell_events_apart,
    a_reader_misses_nothing_and_each_id_is_new_once_under_concurrent_publishers,
    a_large_batch_keeps_its_order,
    the_ledger_holds_one_fate_for_each_event_and_dag,
);

async fn every_field_round_trips(place: Place) {
    let store = place.open().await;
    let interval = Interval { start: at(0), end: at(24) };
    let producer =
        Producer { dag: "a".into(), run_id: AWKWARD.into(), task: "b".into(), logical_date: at(0), interval };
    let full = NewEvent {
        dataset: AWKWARD.into(),
        source: AWKWARD.into(),
        id: AWKWARD.into(),
        partition: Some(AWKWARD.into()),
        time: Some(at(-1_000_000)),
        extra: object(json!({"z": [1, -2.5, null, u64::MAX], "a": {AWKWARD: true}})).into(),
        origin: Origin {
            producer: Some(Box::new(producer)),
            ancestor_dags: vec!["a".into()],
            only_for: Some("c".into()),
            through: None,
        },
    };
    let events = [full, event("orders", "007")];
    let before = now();
    store.publish(&events).await.unwrap();

    let stored = store.events_after(0, 10).await.unwrap();
    assert!(stored.iter().map(|event| &event.body).eq(&events), "{stored:#?}");
    assert_eq!(Vec::from_iter(stored[0].body.extra.keys()), ["z", "a"]);
    assert!((before..=now()).contains(&stored[0].stored_at));
    assert_eq!(store.event(stored[1].seq).await.unwrap().as_ref(), Some(&stored[1]));
    assert_eq!(store.event(u64::MAX).await.unwrap(), None);
}

async fn dataset_source_and_id_together_tell_events_apart(place: Place) {
    let store = place.open().await;
    let changed = NewEvent { partition: Some("changed".into()), ..event("orders", "a") };
    let batch = [
        event("orders", "a"),
        changed.clone(),
        event("refunds", "a"),
        NewEvent { source: "other".into(), ..event("orders", "a") },
        event("orders", "A"),
        event("orders", "a "),
    ];
    assert_eq!(store.publish(&batch).await.unwrap(), [true, false, true, true, true, true]);

    let store = place.reopen(store).await;
    assert_eq!(store.publish(&[changed.clone(), event("orders", "b")]).await.unwrap(), [false, true]);
    store.change(Changes { events: vec![changed], ..Changes::default() }).await;
    let stored = store.events_after(0, 10).await.unwrap();
    assert_eq!(ids(&stored), ["a", "a", "a", "A", "a ", "b"]);
    assert_eq!(stored[0].body.partition, None);
}

async fn a_reader_misses_nothing_and_each_id_is_new_once_under_concurrent_publishers(place: Place) {
    const PUBLISHERS: usize = 6;
    const ROUNDS: usize = 40;
    let store = place.open().await;
    let publishers = join_all((0..PUBLISHERS).map(async |publisher| {
        let mut firsts = 0;
        for round in 0..ROUNDS {
            let batch = [event("shared", round), event(&format!("own-{publisher}"), round)];
            firsts += usize::from(store.publish(&batch).await.unwrap()[0]);
        }
        firsts
    }));
    // The reader never looks back, so an event that became visible out of order would be missed.
    let reader = async {
        let mut read = Vec::<Event>::new();
        while read.len() < (PUBLISHERS + 1) * ROUNDS {
            read.extend(store.events_after(read.last().map_or(0, |last| last.seq), 16).await.unwrap());
        }
        read
    };
    let (firsts, read) = tokio::join!(publishers, in_time("the reader to see every event", reader));

    assert_eq!(firsts.iter().sum::<usize>(), ROUNDS);
    assert_eq!(read, store.events_after(0, usize::MAX).await.unwrap());
    assert!(read.is_sorted_by_key(|event| event.stored_at));
    for publisher in 0..PUBLISHERS {
        let own = read.iter().filter(|event| *event.body.dataset == format!("own-{publisher}"));
        assert!(own.map(|event| event.body.id.parse::<usize>().unwrap()).eq(0..ROUNDS));
    }
}

async fn a_large_batch_keeps_its_order(place: Place) {
    let store = place.open().await;
    let batch = Vec::from_iter((0..10_000).map(|number| event("orders", number % 9_001)));

    let new = store.publish(&batch).await.unwrap();

    assert!(new.into_iter().eq((0..10_000).map(|number| number < 9_001)));
    assert!(store.events_after(0, usize::MAX).await.unwrap().iter().map(|event| &event.body).eq(&batch[..9_001]));
    assert!(store.publish(&[]).await.unwrap().is_empty());
}

async fn the_ledger_holds_one_fate_for_each_event_and_dag(place: Place) {
    let store = place.open().await;
    let load = dag("load", Vec::new());
    let dated = NewEvent { partition: Some("2026-01-31".into()), ..event("orders", "b") };
    store.publish(&[event("orders", "a"), dated, event("refunds", "c")]).await.unwrap();
    let fates = |fates: Vec<(u64, &str, Fate)>| {
        BTreeMap::from_iter(fates.into_iter().map(|(seq, dag, fate)| ((seq, dag.into()), fate)))
    };
    let pending = fates(vec![
        (1, "load", Fate::Pending),
        (1, "audit", Fate::Pending),
        (2, "load", Fate::Pending),
        (2, "audit", Fate::Pending),
    ]);
    store.change(Changes { fates: pending, ..defining(&[&load]) }).await;
    let dropped = Fate::Dropped { reason: AWKWARD.into() };
    let decided = fates(vec![(1, "load", Fate::Claimed(7)), (2, "load", Fate::Claimed(7)), (1, "audit", dropped)]);
    store.change(Changes { fates: decided, runs: vec![run(&load, 7, 0)], ..Changes::default() }).await;

    let line = |dag: &str, run_id: Option<&str>, dropped: Option<&str>| DagFate {
        dag: dag.into(),
        run: run_id.map(|run_id| (run_id.into(), pitot_model::record::RunState::Running)),
        failed_tasks: 0,
        dropped: dropped.map(Into::into),
    };
    let ledger = store.fates(&[1, 2, 3]).await.unwrap();
    assert_eq!(ledger[&1], [line("audit", None, Some(AWKWARD)), line("load", Some("run-7"), None)]);
    assert_eq!(ledger[&2], [line("audit", None, None), line("load", Some("run-7"), None)]);
    assert_eq!(ledger.get(&3), None);
    assert_eq!(ids(&store.claimed_events(&[7, 8]).await.unwrap()[&7]), ["a", "b"]);

    let all = EventFilter::default;
    let filters = [
        (all(), &["c", "b", "a"][..]),
        (EventFilter { dataset: Some("orders".into()), ..all() }, &["b", "a"]),
        (EventFilter { dataset: Some("orders".into()), before: Some(2), ..all() }, &["a"]),
        (EventFilter { id: Some("c".into()), ..all() }, &["c"]),
        (EventFilter { partition: Some("2026-01-31".into()), ..all() }, &["b"]),
        (EventFilter { pending_for: Some("audit".into()), ..all() }, &["b"]),
        (EventFilter { pending_for: Some("load".into()), ..all() }, &[]),
    ];
    for (filter, expected) in filters {
        assert_eq!(ids(&store.events(&filter, 10).await.unwrap()), expected, "{filter:?}");
    }
}
