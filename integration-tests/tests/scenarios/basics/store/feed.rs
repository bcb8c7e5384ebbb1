//! The two outboxes: the feed for subscribers, and deliveries of alerts.

use futures::future::join_all;
use pitot_model::record::{Event, FeedEntry, FeedItem, RunState, StateChange, TaskState};
use pitot_model::scheduling::Changes;
use pitot_store::{Commit, DueDelivery, Store};

use super::place::Place;
use super::samples::{AWKWARD, alert, at, dead_letter, delivery, event};

on_each_store!(
    every_kind_of_feed_item_round_trips_at_its_position,
    a_long_feed_can_be_read_from_any_position,
    a_delivery_stays_until_it_is_deleted,
    each_delivery_goes_to_one_of_several_claimants,
);

fn change<State>(state: State, task: Option<&str>) -> StateChange<State> {
    StateChange {
        dag: "load".into(),
        run_id: AWKWARD.into(),
        state,
        logical_date: at(0),
        partition: Some("eu".into()),
        task: task.map(Into::into),
        map_index: task.map(|_| 0),
        try_number: task.map(|_| 2),
        note: Some(AWKWARD.into()),
        clear_number: 1,
        detour: task.map(|_| pitot_model::record::Detour::Interrupted),
    }
}

fn commit_of_feed(feed: &[FeedItem]) -> Commit {
    Commit { changes: Changes { feed: feed.to_vec(), ..Changes::default() }, ..Commit::default() }
}

async fn all_after(store: &Store, start: u64) -> Vec<FeedEntry> {
    let mut entries = Vec::<FeedEntry>::new();
    loop {
        match store.feed_after(entries.last().map_or(start, |last| last.position)).await.unwrap() {
            page if page.is_empty() => return entries,
            page => entries.extend(page),
        }
    }
}

async fn every_kind_of_feed_item_round_trips_at_its_position(place: Place) {
    let store = place.open().await;
    assert_eq!((store.feed_end().await.unwrap(), store.relayed().await.unwrap()), (0, 0));
    let letters = [dead_letter(at(0), "first"), dead_letter(at(0), "second")];
    let news = [
        FeedItem::Dataset(Box::new(Event { seq: 1, stored_at: at(0), body: event(AWKWARD, 1) })),
        FeedItem::Run(change(RunState::Failed, None)),
        FeedItem::DeadLetter(Box::new(letters[0].clone())),
        FeedItem::Task(change(TaskState::UpForRetry, Some("work"))),
        FeedItem::Alert(Box::new(alert("failed"))),
        FeedItem::DeadLetter(Box::new(letters[1].clone())),
    ];
    store.commit(commit_of_feed(&news[..3]), at(1)).await;
    let store = place.reopen(store).await;
    store.commit(commit_of_feed(&news[3..]), at(2)).await;

    let entries = (1..).zip(news).map(|(position, news)| FeedEntry {
        position,
        time: at(1 + i64::from(position > 3)),
        item: news,
    });
    assert_eq!(all_after(&store, 0).await, Vec::from_iter(entries));
    assert_eq!(store.feed_end().await.unwrap(), 6);

    let (id, newest) = store.dead_letters(u64::MAX, 1).await.unwrap().remove(0);
    let older = store.dead_letters(id, 9).await.unwrap().into_iter().map(|(_, letter)| letter);
    assert_eq!(Vec::from_iter(older.chain([newest])), letters);

    store.set_relayed(store.term, 5).await.unwrap();
    store.set_relayed(store.term, 2).await.unwrap();
    assert_eq!(store.relayed().await.unwrap(), 5, "a late relay cannot move it back");
}

async fn a_long_feed_can_be_read_from_any_position(place: Place) {
    let store = place.open().await;
    let news = Vec::from_iter((0..3_000).map(|number| FeedItem::Alert(Box::new(alert(&format!("{number:1000}"))))));
    store.commit(commit_of_feed(&news), at(0)).await;

    for start in [0, 1_234, 2_999, 3_000] {
        let entries = all_after(&store, start).await;
        assert!(entries.iter().map(|entry| entry.position).eq(start + 1..=3_000), "{start}");
        assert!(entries.iter().map(|entry| &entry.item).eq(&news[start as usize..]), "{start}");
    }
}

async fn a_delivery_stays_until_it_is_deleted(place: Place) {
    let store = place.open().await;
    store.change(Changes { deliveries: ["a", "b", "c"].map(delivery).into(), ..Changes::default() }).await;
    let claim = async |hour, limit| store.claim_deliveries(at(hour), at(hour + 10), limit).await.unwrap();
    let summary = |due: &[DueDelivery]| Vec::from_iter(due.iter().map(|due| (due.delivery.clone(), due.tries)));

    assert_eq!(claim(-1, 9).await, []);
    let first = claim(0, 2).await;
    assert_eq!(summary(&first), [(delivery("a"), 1), (delivery("b"), 1)]);
    assert_eq!(summary(&claim(1, 9).await), [(delivery("c"), 1)]);
    store.delete_delivery(first[0].id).await.unwrap();
    store.postpone_delivery(first[1].id, at(50)).await.unwrap();

    // The process that claimed the third delivery has died.
    assert_eq!(store.next_delivery_due().await.unwrap(), Some(at(11)));
    assert_eq!(summary(&claim(11, 9).await), [(delivery("c"), 2)]);
    let last = claim(50, 9).await;
    assert_eq!(summary(&last), [(delivery("b"), 2), (delivery("c"), 3)]);
    for due in last {
        store.delete_delivery(due.id).await.unwrap();
    }
    assert_eq!(store.next_delivery_due().await.unwrap(), None);
}

async fn each_delivery_goes_to_one_of_several_claimants(place: Place) {
    let store = place.open().await;
    let deliveries = Vec::from_iter((0..100).map(|number| delivery(&format!("{number:03}"))));
    store.change(Changes { deliveries: deliveries.clone(), ..Changes::default() }).await;

    let claimants = (0..5).map(async |_| {
        let mut claimed = Vec::new();
        while store.next_delivery_due().await.unwrap() == Some(at(0)) {
            claimed.extend(store.claim_deliveries(at(0), at(1), 7).await.unwrap());
        }
        claimed
    });
    let mut claimed = Vec::from_iter(join_all(claimants).await.into_iter().flatten().map(|due| due.delivery));
    claimed.sort_by_key(|delivery| delivery.alert.title.clone());
    assert_eq!(claimed, deliveries);
}
