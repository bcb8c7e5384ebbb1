//! What watchers remember.

use std::collections::HashMap;

use pitot_model::record::WatchUpdate;
use pitot_store::Commit;

use super::place::{Place, Writer};
use super::samples::{AWKWARD, at};

on_each_store!(keys_come_back_in_byte_order, the_last_write_of_a_key_wins, a_large_watch_update_is_kept_whole);

fn watch_update(dataset: &str, remember: &[(&str, &str)], forget: &[&str]) -> WatchUpdate {
    WatchUpdate {
        dataset: dataset.into(),
        remember: remember.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
        forget: forget.iter().map(|&key| key.into()).collect(),
        ..WatchUpdate::default()
    }
}

async fn record(store: &Writer, watch_updates: Vec<WatchUpdate>) {
    store.commit(Commit { watch_updates, ..Commit::default() }, at(0)).await;
}

async fn keys_come_back_in_byte_order(place: Place) {
    let store = place.open().await;
    let mut keys = ["b", "a/b", "a-b", "a b", "ab", "a", "B", "10", "9", "_", "é", "z", "\u{FFFD}", "🦀", AWKWARD];
    record(
        &store,
        vec![watch_update("orders", &keys.map(|key| (key, "1")), &[]), watch_update("other", &[("c", "1")], &[])],
    )
    .await;

    let mut read = Vec::<String>::new();
    while read.len() < keys.len() {
        let page = store.remembered_after("orders", read.last().map_or("", |last| last), 4).await.unwrap();
        assert_eq!(page.len(), 4.min(keys.len() - read.len()));
        read.extend(page.into_iter().map(|(key, _)| key));
    }
    keys.sort_by_key(|key| key.as_bytes());
    assert_eq!(read, keys);
}

async fn the_last_write_of_a_key_wins(place: Place) {
    let store = place.open().await;
    let old = [("kept", "1"), ("changed", "1"), ("forgotten", "1"), ("back", "1")];
    record(&store, vec![watch_update("orders", &old, &[]), watch_update("other", &old, &[])]).await;
    let later = vec![
        watch_update("orders", &[("changed", "2"), ("brief", "2")], &["forgotten", "back", "unknown"]),
        watch_update("orders", &[("changed", "3"), ("back", "3")], &["brief"]),
    ];
    record(&store, later).await;

    let asked = ["kept", "changed", "forgotten", "back", "brief"].map(String::from);
    let expected = [("kept", "1"), ("changed", "3"), ("back", "3")].map(|(key, value)| (key.into(), value.into()));
    assert_eq!(store.remembered("orders", asked.to_vec()).await.unwrap(), HashMap::from(expected));
    assert_eq!(store.remembered("other", asked.to_vec()).await.unwrap().len(), old.len());
}

async fn a_large_watch_update_is_kept_whole(place: Place) {
    let store = place.open().await;
    let longest = |length| String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(length));
    let dataset = longest(pitot_model::limits::EVENT_FIELD_BYTES);
    let keys = Vec::from_iter((0..3_001).map(|number| format!("key-{number}")).chain([longest(1_505)]));
    let remember = Vec::from_iter(keys.iter().map(|key| (key.clone(), key.to_uppercase())));
    record(&store, vec![WatchUpdate { remember: remember.clone(), ..watch_update(&dataset, &[], &[]) }]).await;
    assert!(store.remembered(&dataset, keys.clone()).await.unwrap() == HashMap::from_iter(remember));

    record(&store, vec![WatchUpdate { forget: keys, ..watch_update(&dataset, &[], &[]) }]).await;
    assert_eq!(store.remembered_after(&dataset, "", 1).await.unwrap(), []);
}
