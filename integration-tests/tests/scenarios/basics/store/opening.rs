//! Making a store, and refusing one that cannot be used.

use std::collections::BTreeSet;

use futures::future::join_all;
use pitot_integration_tests::eventually;
use pitot_store::Store;

use super::place::Place;
use super::samples::{event, ids};

on_each_store!(
    concurrent_first_opens_make_one_store,
    a_store_keeps_its_identity_and_its_records,
    a_newer_format_is_refused
);

async fn concurrent_first_opens_make_one_store(place: Place) {
    let (opened, refused): (Vec<_>, Vec<_>) =
        join_all((0..6).map(|_| place.connect())).await.into_iter().partition(Result::is_ok);
    let stores = Vec::from_iter(opened.into_iter().flatten());

    // SQLite is for one process at a time.
    assert_eq!(stores.len(), if stores[0].is_shared() { 6 } else { 1 });
    assert!(refused.into_iter().filter_map(Result::err).all(|error| error.to_string().contains("already using")));
    assert_eq!(BTreeSet::from_iter(stores.iter().map(Store::installation)).len(), 1);
    assert_eq!(stores[0].publish(&[event("orders", 1)]).await.unwrap(), [true]);
}

async fn a_store_keeps_its_identity_and_its_records(place: Place) {
    let store = place.open().await;
    let installation = store.installation().to_owned();
    store.publish(&[event("orders", "kept")]).await.unwrap();

    let store = place.reopen(store).await;
    assert_eq!(store.installation(), installation);
    assert_eq!(ids(&store.events_after(0, 10).await.unwrap()), ["kept"]);
    assert_ne!(Place::sqlite().open().await.installation(), installation);
}

async fn a_newer_format_is_refused(place: Place) {
    place.open().await.close().await;
    place.execute("INSERT INTO pitot_migrations SELECT max(version) + 1 FROM pitot_migrations").await;

    let refusal = eventually("the first handle's lock to go", async || {
        let error = place.connect().await.err().expect("a refusal").to_string();
        (!error.contains("already using")).then_some(error)
    });
    let refusal = refusal.await;
    assert!(refusal.contains("a newer Pitot"), "{refusal}");
}
