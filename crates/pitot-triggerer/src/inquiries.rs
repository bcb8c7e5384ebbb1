//! Answers what the server asks about waits and watchers.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use pitot_bus::{Findings, Inquiry, Request, WaitSearch};
use pitot_model::record::{Attempt, WaitGroup, WaitStatus};

use crate::poller::Query;
use crate::sensors::Sensors;
use crate::watchers::Watchers;
use crate::{Services, off_runtime};

/// Several inquiries are answered at once, so that a search through a million waits does not hold up small ones.
const AT_ONCE: usize = 32;
/// How long a count or a search waits for the triggerer to read its waits. It must stay below the time of an inquiry.
const LONGEST_WAIT_FOR_READING: Duration = Duration::from_secs(1);

pub async fn answer(
    inquiries: BoxStream<'static, Request<Inquiry, Findings>>,
    services: Arc<Services>,
    sensors: Arc<Sensors>,
    watchers: Arc<Watchers>,
) {
    // Passes over all waits take turns, so that together they use one core.
    let turn = tokio::sync::Mutex::new(());
    let one = async |Request { body, answer }: Request<Inquiry, Findings>| {
        let services = services.clone();
        let sensors = sensors.clone();
        let mut found = Findings::default();
        let needs_all_waits = matches!(body, Inquiry::Groups | Inquiry::Search(_));
        let is_still_reading = needs_all_waits && !has_read_waits_soon(&services).await;
        match body {
            Inquiry::Waits(attempts) => found.waits = statuses(&sensors, &watchers, &attempts).await,
            Inquiry::Watches(datasets) => found.watches = watchers.statuses(&datasets),
            Inquiry::Groups | Inquiry::Search(_) if is_still_reading => found.is_still_reading = true,
            Inquiry::Groups => {
                let _turn = turn.lock().await;
                found.groups = off_runtime(move || groups(&services, &sensors)).await;
            }
            Inquiry::Search(wanted) => {
                let _turn = turn.lock().await;
                found.found = off_runtime(move || search(&services, &sensors, wanted)).await;
            }
        }
        answer.send(found);
    };
    inquiries.for_each_concurrent(AT_ONCE, one).await;
}

async fn has_read_waits_soon(services: &Services) -> bool {
    let mut has_read = services.has_read_waits.subscribe();
    tokio::time::timeout(LONGEST_WAIT_FOR_READING, has_read.wait_for(|has_read| *has_read)).await.is_ok()
}

async fn statuses(sensors: &Sensors, watchers: &Watchers, attempts: &[Attempt]) -> Vec<WaitStatus> {
    let mut waits = sensors.statuses(attempts).await;
    for WaitStatus { attempt, check, .. } in &mut waits {
        let watch = watchers.statuses(sensors.awaited_dataset(*attempt).as_slice()).pop();
        let trouble = watch.and_then(|watch| watch.check.error).map(|error| format!("the dataset's watcher: {error}"));
        check.error = check.error.take().or(trouble);
    }
    waits
}

/// Returns as many groups of waits as an answer may list: first those with errors, and then the largest.
fn groups(services: &Services, sensors: &Sensors) -> Vec<WaitGroup> {
    let mut groups = Vec::from_iter(sensors.all().iter().flat_map(|waits| waits.groups()));
    groups.sort_by_key(|group| Reverse((group.failing, group.waits)));
    groups.truncate(Inquiry::LISTED);
    let texts = groups.iter_mut().flat_map(|group| group.error.iter_mut().chain([&mut group.place]));
    for text in texts {
        services.mask(text);
    }
    groups
}

fn search(services: &Services, sensors: &Sensors, search: WaitSearch) -> Vec<Attempt> {
    let Ok(query) = Query::new(search, services.vault.clone()) else { return Vec::new() };
    let mut found = Vec::from_iter(sensors.all().iter().flat_map(|waits| waits.search(&query)));
    found.sort_unstable();
    found.truncate(query.search.limit);
    found
}
