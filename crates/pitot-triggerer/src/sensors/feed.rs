//! Follows the scheduler's feed, and prompts the waits for the tasks, runs and datasets that it names.

use std::sync::Arc;

use pitot_bus::{Notice, Outage};
use pitot_model::record::FeedItem;

use super::{dataset, task};
use crate::Services;
use crate::poller::Poller;

const READING: &str = "read the feed for waits";

pub async fn follow(
    services: Arc<Services>,
    tasks: Arc<Poller<task::Tasks>>,
    datasets: Arc<Poller<dataset::Datasets>>,
) {
    let store = &services.store;
    let mut notices = services.bus.notices();
    let mut position = None;
    loop {
        notices.until(|notice| *notice == Notice::FeedGrew).await;
        // The feed is read only while something waits on it.
        if tasks.is_empty() && datasets.is_empty() {
            position = None;
            continue;
        }
        let Some(read) = &mut position else {
            position = Some(Outage::retry_forever(READING, || store.feed_end()).await);
            // This covers whatever came between those waits' first checks and the position just taken.
            tasks.prompt_all();
            datasets.prompt_all();
            continue;
        };
        loop {
            notices.skip_arrived();
            let entries = Outage::retry_forever(READING, || store.feed_after(*read)).await;
            let Some(last) = entries.last() else { break };
            *read = last.position;
            for entry in entries {
                match entry.item {
                    FeedItem::Dataset(event) => datasets.prompt(&dataset::topics_of(&event), |_| true),
                    FeedItem::Run(change) => {
                        tasks.prompt(&task::topics_of(&change), |target| target.is_moved_by(&change))
                    }
                    FeedItem::Task(change) => {
                        tasks.prompt(&task::topics_of(&change), |target| target.is_moved_by(&change))
                    }
                    FeedItem::Alert(_) | FeedItem::DeadLetter(_) => {}
                }
            }
        }
    }
}
